"""The options that say which cluster a command talks to."""

from pathlib import Path
from typing import Annotated

import typer

Kubeconfig = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The cluster.", show_default="kubectl's, or the pod's own")
]
Context = Annotated[
    str | None, typer.Option(metavar="NAME", help="The kubeconfig's context.", show_default="its current one")
]
Namespaces = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="Only this namespace. May be repeated.", show_default="all"),
]
