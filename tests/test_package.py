"""The layout, what importing does, and the manual's examples."""

import ast
import graphlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = [
    {"core"},
    {"kernels", "losses", "convex"},
    {"operators"},
    {"linalg"},
    {"problems"},
    {"derivatives"},
    {"solvers"},
    {"checks"},
    {"plot"},
    {"cli"},
]


def layer(module):
    return next(i for i, names in enumerate(LAYERS) if module.split(".")[1] in names)


def test_imports_point_down_and_form_no_cycle():
    graph = {}
    for path in (ROOT / "kernax").glob("*/[!_]*.py"):
        module = f"kernax.{path.parent.name}.{path.stem}"
        nodes = ast.parse(path.read_text(encoding="utf-8")).body
        names = (node.module for node in nodes if isinstance(node, ast.ImportFrom))
        graph[module] = {name for name in names if name.startswith("kernax.")}
        assert all(layer(name) <= layer(module) for name in graph[module]), module
    graphlib.TopologicalSorter(graph).prepare()


def test_importing_is_lazy_changes_no_setting_and_makes_no_array():
    script = """
import sys, kernax as kx, kernax.cli.main
assert "jax" not in sys.modules
before = set(sys.modules)
import jax
settings = dict(jax.config.values)
for name in set(kx.__all__) - {"plot"}:
    getattr(kx, name)
assert not {"sklearn", "pandas", "matplotlib", "rich"} & set(sys.modules) - before
assert all(jax.config.values[name] == value for name, value in settings.items())
assert not jax.live_arrays()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_manuals_examples_run_and_its_links_lead_somewhere(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": __name__}
    for block in re.findall(r"^```python\n(.*?)^```", text, re.S | re.M):
        exec(compile(block, page.name, "exec"), namespace)
    for link in re.findall(r"\]\(([\w./-]+\.(?:md|png))", text):
        assert (page.parent / link).exists(), link
