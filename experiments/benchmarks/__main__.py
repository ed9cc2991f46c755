"""Run the benchmarks, and print their results as Markdown."""

import argparse
import importlib
import os
import platform
from importlib.metadata import version
from pathlib import Path

MODULES = ["kernel_machines", "gradients", "linear", "passes"]  # each lists its jobs in JOBS


def main() -> None:
    modules = (importlib.import_module(f"experiments.benchmarks.{name}") for name in MODULES)
    jobs = {job.__name__: job for module in modules for job in module.JOBS}
    parser = argparse.ArgumentParser("python -m experiments.benchmarks", description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="without it, data are generated")
    parser.add_argument("--only", nargs="+", choices=jobs, default=jobs, help="the jobs to run")
    arguments = parser.parse_args()
    if arguments.folder and not arguments.folder.is_dir():
        parser.error(f"{arguments.folder} is not a folder")
    libraries = ", ".join(f"{name} {version(name)}" for name in ("jax", "scikit-learn"))
    print(f"Python {platform.python_version()}, {libraries}, {os.cpu_count()} cores.")
    for name in arguments.only:
        jobs[name](arguments.folder)


if __name__ == "__main__":
    main()
