"""`foresail pack`."""

from __future__ import annotations

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from foresail.cli.options import Json, Report, Risk, present
from foresail.cli.source import SourceOptions, reads_history

if TYPE_CHECKING:
    from foresail.jobs.pack import Improved


@reads_history
def pack(
    source: SourceOptions,
    file: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[FILE...]",
            help="Orders, manifests, cluster dumps, stack files or folders; with --usage, a history.",
            show_default="a generated sample",
        ),
    ] = None,
    server: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SIZES",
            help="A server type. Repeat it for more.",
            show_default="the nodes in the files, or else cpu=48,memory=120G,disk=1T",
        ),
    ] = None,
    catalogue: Annotated[
        Path | None,
        typer.Option("--catalogue", "--catalog", metavar="FILE", help="Priced server types, for least cost."),
    ] = None,
    time_limit: Annotated[
        str, typer.Option(metavar="TIME", help="How long to improve the plan. Ctrl-C takes the best so far.")
    ] = "10s",
    spare: Annotated[int, typer.Option(metavar="N", help="Survive the loss of any N servers.")] = 0,
    max_fill: Annotated[
        str | None,
        typer.Option(metavar="SHARE", help="Fill no server's CPU or memory past this.", show_default="100%"),
    ] = None,
    allow_downtime: Annotated[
        bool, typer.Option("--allow-downtime", help="Let a workload's only replica stop in order to move.")
    ] = False,
    output: Annotated[Path | None, typer.Option(metavar="OUT", help="Write server, name and count.")] = None,
    steps: Annotated[
        Path | None, typer.Option(metavar="OUT", help="Write a running cluster's moves.")
    ] = None,
    usage: Annotated[
        bool, typer.Option("--usage", help="Place by usage over time, not by requests.")
    ] = False,
    risk: Risk = None,
    json: Json = False,
    report: Report = None,
) -> None:
    """Find the fewest servers that hold your orders or your cluster, and what goes where."""
    from foresail.jobs import pack as job
    from foresail.report.outputs import Outputs
    from foresail.report.pack import document
    from foresail.report.pack_data import as_json, placement_table, steps_table

    with Outputs(*file or (), catalogue) as outputs:
        outputs.claim(report)
        outputs.claim(output, table=True)
        outputs.claim(steps, table=True)
        with _searching() as (improved, stop):
            result = job.pack(
                file,
                server=server or (),
                catalogue=catalogue,
                time_limit=time_limit,
                spare=spare,
                max_fill=max_fill or "100%",
                allow_downtime=allow_downtime,
                improved=improved,
                stop=stop,
            )
        if output:
            outputs.table(output, placement_table(result))
        if steps:
            outputs.table(steps, steps_table(result))
        present(document(result), as_json(result) if json else None, report, outputs)
    if missing := sum(one.count for one in result.plan.unplaced):
        first = result.plan.unplaced[0]
        _fail(f"{missing:,} cannot be placed, such as {first.pod.family}: {first.reason}.")
    if result.plan.exposed:
        _fail(f"too few nodes can be emptied to keep {spare} on standby for every other.")


@contextmanager
def _searching() -> Iterator[tuple[Improved, threading.Event]]:
    """Shows the best plan so far. A first Ctrl-C ends the search, and a second the command."""
    from rich.console import Console

    stop, console = threading.Event(), Console(stderr=True)

    def interrupt(*_: object) -> None:
        stop.set()
        signal.signal(signal.SIGINT, previous)

    def improved(servers: int, cost: float, bound: float) -> None:
        price = f" costing {cost:,.6g}" if cost != servers else ""
        status.update(f"{servers:,} servers{price}, lower bound {bound:,.6g}. Ctrl-C takes this plan.")

    previous = signal.signal(signal.SIGINT, interrupt)
    try:
        with console.status("Packing") as status:
            yield improved, stop
    finally:
        signal.signal(signal.SIGINT, previous)


def _fail(message: str) -> None:
    from foresail.report.terminal import printable

    print(f"foresail: {printable(message)}", file=sys.stderr)
    raise typer.Exit(1)
