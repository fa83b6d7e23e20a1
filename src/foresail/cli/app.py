"""The `foresail` command."""

import sys
from typing import Annotated

import typer

from foresail.model.errors import InputError

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"foresail {version('foresail')}")
        raise typer.Exit


@app.callback()
def foresail(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """The fewest containers, at the smallest size, on the fewest servers that keep the SLO."""


def main(arguments: list[str] | None = None) -> None:
    try:
        app(arguments, prog_name="foresail")
    except InputError as error:
        from foresail.report.terminal import printable

        print(f"foresail: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)
