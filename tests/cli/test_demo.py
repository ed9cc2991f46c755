import re

from matplotlib.image import imread
from typer.testing import CliRunner

from kernax.cli.main import app


def test_demo_certifies_two_models_and_saves_a_plot(tmp_path):
    result = CliRunner().invoke(app, ["demo", "--plot", str(tmp_path / "gap.png")])
    assert result.exit_code == 0 and result.output.count("converged") == 2
    assert all(word in result.output for word in ("primal", "dual", "gap"))
    assert float(re.search(r"accuracy ([\d.]+)", result.output)[1]) > 0.95
    assert float(re.search(r"R² ([\d.]+)", result.output)[1]) > 0.3
    assert imread(tmp_path / "gap.png").std() > 0

    nowhere = CliRunner().invoke(app, ["demo", "--plot", str(tmp_path / "missing" / "gap.png")])
    assert nowhere.exit_code == 1 and "No such file" in nowhere.output
