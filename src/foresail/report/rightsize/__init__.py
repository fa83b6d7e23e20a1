"""Right-sizing, for people."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial

from foresail.commands.rightsize import Rightsizing, WorkloadSizes
from foresail.model.pods import CPU, DISK, MEMORY, Ref
from foresail.model.resources import RESOURCES
from foresail.model.units import GIB, MONTH, format_duration, format_share
from foresail.model.wording import counted, some
from foresail.report.document import Block, Cell, Detail, Document, Figure, Figures, Note, Table, Tone
from foresail.report.last_review import last_review_tables, take_back_tables
from foresail.report.rightsize.detail import Traces, change_cell, detail, policy_table, reason_rows, risk_cell
from foresail.report.rightsize.swarm import for_platform
from foresail.size.recommendation import Status

EXPLAINED = 12
"""The terminal gives the reasons for this many workloads."""
_PRICED = "at your nodes' prices, or else the usual; plan says which nodes go"
_TITLES = {CPU: "CPU", MEMORY: "memory", DISK: "disk"}
_TONES: dict[Status, Tone] = {
    "under-provisioned": "bad",
    "unschedulable": "bad",
    "withheld": "warn",
    "insufficient data": "warn",
    "no requests": "warn",
    "over-provisioned": "good",
}


def document(result: Rightsizing, traces: Mapping[Ref, Traces] | None = None) -> Document:
    blocks: list[Block] = [
        Figures([*request_figures(result), _count_figure(result), *risk_figures(result)]),
        *take_back_tables(result.workloads, result.titles),
        _sizes(result),
        _reasons(result),
        *last_review_tables(result.workloads, result.titles),
    ]
    if policies := result.policies:
        blocks.append(policy_table(policies))
    details = [
        Detail(result.titles[workload.ref], partial(detail, workload, (traces or {}).get(workload.ref, {})))
        for workload in result.workloads
    ]
    subtitle = f"{counted(len(result.workloads), 'workload')} from {result.source}"
    whole = Document("foresail rightsize", subtitle, [*blocks, *notes(result)], details)
    return for_platform(whole, result.platform)


def notes(result: Rightsizing) -> list[Note]:
    def those(names: Sequence[str], text: str, tone: Tone = "warn") -> list[Note]:
        return [Note(text.replace("{}", some(names)), tone)] if names else []

    workloads = result.workloads
    findings = [
        (workload.name, found)
        for workload in workloads
        for found in workload.recommendation.findings.values()
    ]
    undeclared = [workload.name for workload in workloads if not workload.declared]
    return [
        *those([name for name, found in findings if found.leak], "Memory grows like a leak in {}."),
        *those(
            [name for name, found in findings if found.borrowed_from],
            "The sizes of {} are borrowed, not measured.",
        ),
        *those(
            [workload.name for workload in workloads if workload.recommendation.retargets],
            "Change the HPA target of {} together with the requests, or it will scale at another load.",
        ),
        *those(
            [workload.name for workload in workloads if workload.recommendation.waits],
            "The sizes of {} wait for more history. Their reasons say what is likely and until when.",
        ),
        *those(
            [
                workload.name
                for workload in workloads
                if workload.recommendation.left_alone and workload.recommendation.blocked
            ],
            "{}: described and not changed. Their reasons say where to set the sizes.",
            "plain",
        ),
        *(
            Note(f"{result.titles[skipped.ref]} is left as it is: {skipped.cause}", "bad")
            for skipped in result.skipped
        ),
        *those(
            undeclared,
            "No manifest describes {}, so quotas, nodes and JVM heaps were not checked. Add --cluster FILE.",
            "plain",
        ),
        *map(Note, result.notes),
    ]


def request_figures(result: Rightsizing, priced: str = _PRICED) -> Iterator[Figure]:
    advice = [workload.recommendation for workload in result.workloads]
    for resource, label, unit, name in ((CPU, "CPU", 1, "cores"), (MEMORY, "Memory", GIB, "GiB")):
        sizes = (
            (recommendation.pods, size)
            for recommendation in advice
            for _, key, size in recommendation.each()
            if key == resource
        )
        if before := sum(pods * (size.old_request or 0) for pods, size in sizes):
            after = before - result.saving(resource)
            remark = f"{before / unit:,.1f} → {after / unit:,.1f} {name}"
            yield Figure(
                f"{label} requests",
                f"{after / before - 1:+z.0%}",
                remark,
                "good" if after < before else "plain",
            )
    if round(value := result.monthly_value):
        label = "Requests freed" if value > 0 else "Requests added"
        yield Figure(
            label,
            f"${abs(value):,.0f} a month",
            priced,
        )


def _count_figure(result: Rightsizing) -> Figure:
    advice = [workload.recommendation for workload in result.workloads]
    statuses = ", ".join(
        f"{status}: {count:,}"
        for status, count in Counter(recommendation.status for recommendation in advice).items()
    )
    return Figure(
        "To change",
        f"{sum(recommendation.changed for recommendation in advice):,} of {len(advice):,}",
        statuses,
    )


def risk_figures(result: Rightsizing, resources: Collection[str] = RESOURCES) -> Iterator[Figure]:
    risks = {workload.goal.risk for workload in result.workloads}
    reviews = {workload.goal.settings.review for workload in result.workloads}
    if len(risks) == len(reviews) == 1:
        remark = (
            f"{format_duration(max(risks) * MONTH)} a month, for the next {format_duration(max(reviews))}"
        )
        yield Figure("Risk allowed", format_share(max(risks)), remark)
    for resource, fit in result.backtest.items():
        if fit.chances and resource in resources:
            label, counts = ("CPU", "of the time") if resource == CPU else ("Memory", "of days")
            remark = f"{counts} short, when sized from the earlier history; {format_share(fit.slack)} unused"
            yield Figure(
                f"{label} backtest",
                format_share(fit.risk),
                remark,
                "warn" if fit.risk > max(risks) else "plain",
            )


def _sizes(result: Rightsizing) -> Table:
    named = any(workload.containers_named for workload in result.workloads)
    sizes = [(key, size) for workload in result.workloads for _, key, size in workload.recommendation.each()]
    shown = [(key, "request") for key in RESOURCES]
    shown += [(DISK, "request")] * any(key == DISK for key, _ in sizes)
    shown += [
        (key, "limit") for key in RESOURCES if any(resource == key and size.limit for resource, size in sizes)
    ]
    present = any(size.old_request for _, size in sizes)
    titles = [f"{_TITLES[key]} {side}" for key, side in shown]
    before = ["CPU risk now", "memory risk now", "cores freed", "GiB freed"] * present
    rows = [
        row
        for workload in result.workloads
        for row in _rows(workload, result.titles[workload.ref], shown, named, present)
    ]
    return Table("Recommended sizes", ["workload", *["container"] * named, "status", *titles, *before], rows)


def _rows(
    workload: WorkloadSizes, title: str, shown: Sequence[tuple[str, str]], named: bool, present: bool
) -> Iterator[list[Cell | str]]:
    advice, status = workload.recommendation, workload.recommendation.status
    for place, (container, sizes) in enumerate(advice.sizes.items()):
        row: list[Cell | str] = [
            title,
            *[container] * named,
            Cell(status, tone=_TONES.get(status, "plain")),
        ]
        row += [change_cell(key, sizes.get(key), side) for key, side in shown]
        if present:
            risks = workload.proofs[container].present_risk if container in workload.proofs else {}
            row += [risk_cell(risks.get(key), workload.goal.risk) for key in RESOURCES]
            freed = advice.saving(CPU), advice.saving(MEMORY) / GIB
            row += ["" if place else Cell(f"{amount:z,.2f}", amount) for amount in freed]
        yield row


def _reasons(result: Rightsizing) -> Table:
    first = result.workloads[:EXPLAINED]
    rows = [[result.titles[workload.ref], *row] for workload in first for row in reason_rows(workload)]
    title = (
        "Why"
        if len(first) == len(result.workloads)
        else f"Why, for the first {len(first)} (--json and --report have all)"
    )
    return Table(title, ["workload", "what", "reason"], rows, terminal_rows=len(rows))
