"""The commands and their options. Each imports its work when it runs, so `--help` is quick."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


@app.callback()
def main() -> None:
    """Kernel methods and Fenchel duality in JAX, with a certificate for every answer."""


@app.command()
def demo(
    plot: Annotated[
        Path, typer.Option(dir_okay=False, help="Where to save the plot of the gap closing.")
    ] = Path("gap.png"),
) -> None:
    """Fit and certify an SVM with a custom kernel, and a kernel ridge model."""
    from kernax.cli.demo import run_demo

    try:
        run_demo(plot)
    except (OSError, ValueError) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(1) from None
