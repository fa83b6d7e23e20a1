"""The options that say where history comes from, shared by every command that reads it."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from foresail.sources.source import Source


@dataclass(frozen=True)
class SourceOptions:
    file: Annotated[
        Path | None,
        typer.Argument(
            metavar="[SOURCE]", help="A file of history.", show_default="a generated sample cluster"
        ),
    ] = None

    def open(self) -> Source:
        from foresail.sources.opening import open_source

        return open_source(self.file)


def reads_history(command: Callable[..., None]) -> Callable[..., None]:
    """Offer each field of `SourceOptions` as an option, and pass them together as the first argument."""
    shared = inspect.signature(SourceOptions, eval_str=True).parameters
    _, *own = inspect.signature(command, eval_str=True).parameters.values()

    @functools.wraps(command)
    def run(**options: Any) -> None:
        command(SourceOptions(**{name: options.pop(name) for name in shared}), **options)

    parameters = [one.replace(kind=one.KEYWORD_ONLY) for one in (*own, *shared.values())]
    run.__dict__["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {one.name: one.annotation for one in parameters}
    return run
