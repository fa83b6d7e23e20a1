"""`foresail rightsize`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from foresail.cli.options import (
    ClusterFiles,
    Config,
    CpuLimits,
    EditFolder,
    Json,
    PatchFolder,
    PatchFormat,
    Report,
    Scheduler,
    load_settings,
    present,
    progress_bar,
)
from foresail.cli.options.source import SourceOptions, reads_history


@reads_history
def rightsize(
    source: SourceOptions,
    cluster: ClusterFiles = None,
    policy: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="auto, sigma, percentile, vpa or krr.", show_default="auto"),
    ] = None,
    risk: Annotated[
        str | None,
        typer.Option(
            metavar="SHARE",
            help="Share of time that CPU, and of days that memory, may pass the request.",
            show_default="1%, or today's if lower",
        ),
    ] = None,
    review: Annotated[
        str | None, typer.Option(metavar="TIME", help="How long the sizes must hold.", show_default="7d")
    ] = None,
    lower_memory_limit: Annotated[
        bool, typer.Option("--lower-memory-limit", help="Let memory limits go down with their requests.")
    ] = False,
    cpu_limits: CpuLimits = None,
    compare: Annotated[bool, typer.Option("--compare", help="Replay every policy, resizing live.")] = False,
    output: Annotated[Path | None, typer.Option(metavar="OUT", help="Write the sizes as a table.")] = None,
    decisions: Annotated[
        Path | None, typer.Option(metavar="OUT", help="Write the requests it would have set after each row.")
    ] = None,
    edit: EditFolder = None,
    patch: PatchFolder = None,
    patch_format: PatchFormat = None,
    config: Config = None,
    scheduler: Scheduler = None,
    json: Json = False,
    report: Report = None,
) -> None:
    """Say what each container's requests and limits should be."""
    from foresail.cli.options.patching import Patching
    from foresail.commands import rightsize as job
    from foresail.commands.known_cluster import as_cluster, joined
    from foresail.commands.parallel import on_dask
    from foresail.commands.rightsize.workload import SizingTimeline
    from foresail.model.pods import Ref
    from foresail.report.outputs import Outputs
    from foresail.report.patches.sizes import patches
    from foresail.report.rightsize import data, document
    from foresail.report.rightsize.detail import Traces, plot

    patching = Patching(patch, patch_format, edit)
    settings = load_settings(config)
    traces: dict[Ref, Traces] = {}
    with Outputs(source.file, config, *(cluster or ())) as outputs:
        outputs.claim(report)
        outputs.claim(output, table=True)
        with ExitStack() as stack:
            write = stack.enter_context(outputs.growing_table(decisions)) if decisions else None

            def keep(timeline: SizingTimeline) -> None:
                if write:
                    write(data.decision_rows(timeline))
                if report:
                    traces.setdefault(timeline.ref, {}).update(plot(timeline))

            stack.enter_context(on_dask(scheduler))
            opened, given = source.open(), as_cluster(cluster)
            result = job.rightsize(
                opened,
                cluster=given,
                policy=policy and policy.lower(),
                risk=risk,
                review=review,
                lower_memory_limit=lower_memory_limit or None,
                cpu_limits=cpu_limits,
                settings=settings,
                compare=compare,
                unmeasured=not (source.namespace or source.selector or source.exclude),
                each=keep if decisions or report else None,
                progress=stack.enter_context(progress_bar("Sizing")),
            )
        if output:
            outputs.table(output, data.size_rows(result))
        if patching.wanted:
            known = joined(given, opened.cluster)
            patching.write(outputs, patches(result, known), result.platform, known, settings)
        present(document(result, traces), data.as_model(result) if json else None, report, outputs)
