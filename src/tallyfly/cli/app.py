"""The `tallyfly` command. Commands import what they need when they run, so that `--help` is quick."""

import sys

import typer

from tallyfly.errors import TallyflyError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.callback()
def tallyfly() -> None:
    """Classification among parties that cannot pool their data."""


@app.command()
def demo() -> None:
    """Federate scikit-learn's digits among four parties."""
    from tallyfly.cli.demo import run

    run()


def main() -> None:
    try:
        app()
    except TallyflyError as error:
        sys.exit(f"error: {error}")
