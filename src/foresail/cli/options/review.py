"""The options that shape a review's pull request."""

from pathlib import Path
from typing import Annotated, Literal

import typer

Summary = Annotated[Path | None, typer.Option(metavar="OUT.md", help="Write the text for the pull request.")]
Only = Annotated[
    Literal["cpu", "memory", "sizes"] | None,
    typer.Option(
        metavar="PART", help="Change only cpu, memory or sizes, and no replicas.", show_default="everything"
    ),
]
MaxCut = Annotated[
    str | None,
    typer.Option(
        metavar="SHARE", help="Take no more than this from a request or limit.", show_default="no bound"
    ),
]
