"""Right-sizing, for programs: JSON, tables and patches."""

from typing import Any

import polars as pl
from pydantic import Field

from foresail.commands.rightsize import Rightsizing, WorkloadSizes
from foresail.commands.rightsize.workload import SizingTimeline
from foresail.model.pods import MEMORY, Resources
from foresail.model.resources import RESOURCES, TABLE
from foresail.report.last_review import LastReviewResult, last_review_models
from foresail.report.model import ResultModel, is_none
from foresail.report.outputs import timed_rows
from foresail.report.rightsize import notes
from foresail.simulate.sizing import SizingOutcomes
from foresail.size.recommendation import Retarget, Status


class SizingScore(ResultModel):
    days: float
    risk: float
    slack: float
    slack_p95: float | None = Field(None, exclude_if=is_none)
    changes_a_day: float | None = Field(None, exclude_if=is_none)
    oom_kills: int | float | None = Field(None, exclude_if=is_none)


class SizeResult(ResultModel):
    request: float | None
    limit: float | None
    old_request: float | None
    old_limit: float | None
    need: float | None
    likely: float | None
    known_at: float | None
    peak: float | None
    risk_aimed_at: float | None
    present_risk: float | None
    reasons: list[str]


class LeakResult(ResultModel):
    bytes_a_day: float
    seconds_to_limit: float | None


class ContainerResult(ResultModel):
    container: str
    cpu: SizeResult
    memory: SizeResult
    disk: SizeResult | None = Field(None, exclude_if=is_none)
    oom_kills: int
    leak: LeakResult | None
    borrowed_from: str | None
    backtest: dict[str, SizingScore]


class OwnerResult(ResultModel):
    kind: str
    name: str


class WorkloadSizesResult(ResultModel):
    workload: str
    kind: str
    status: Status
    policy: str
    risk: float
    pods: float
    replicas: int | None
    freed: Resources
    monthly_value: float
    containers: list[ContainerResult]
    owner: OwnerResult | None
    hpa_targets: list[Retarget]
    shortfalls: list[str]
    notes: list[str]


class RightsizeResult(ResultModel):
    source: str
    freed: Resources
    monthly_value: float
    backtest: dict[str, SizingScore]
    policies: dict[str, dict[str, SizingScore]]
    workloads: list[WorkloadSizesResult]
    last_review: list[LastReviewResult]
    skipped: dict[str, str]
    notes: list[str]


def as_model(result: Rightsizing) -> RightsizeResult:
    return RightsizeResult(
        source=result.source,
        freed={key: result.saving(key) for key in RESOURCES},
        monthly_value=result.monthly_value,
        backtest=_scores(result.backtest),
        policies={name: _scores(outcomes) for name, outcomes in result.policies.items()},
        workloads=[_workload(workload) for workload in result.workloads],
        last_review=last_review_models(result.workloads),
        skipped={result.titles[skipped.ref]: skipped.cause for skipped in result.skipped},
        notes=[note.text for note in notes(result)],
    )


def size_rows(result: Rightsizing) -> pl.DataFrame:
    """A row for each container, in cores and bytes. What is not set is empty."""
    named = any(workload.containers_named for workload in result.workloads)
    rows = []
    for workload in result.workloads:
        for container, sizes in workload.recommendation.sizes.items():
            row: dict[str, object] = {**workload.keys, **({"container": container} if named else {})}
            for key, size in sizes.items():
                row |= {TABLE[key].column: size.request, f"{TABLE[key].column}_limit": size.limit}
            rows.append(row)
    found = {key for row in rows for key in row}
    schema: dict[str, Any] = {
        key: pl.String for key in ("workload", "namespace", "container") if key in found
    }
    numbers = ("cpu", "memory", "cpu_limit", "memory_limit", "disk", "disk_limit")
    return pl.DataFrame(rows, schema | {key: pl.Float64 for key in numbers if key in found})


def decision_rows(timeline: SizingTimeline) -> pl.DataFrame:
    """The requests that the policy would have set after each row."""
    assert timeline.resizes
    history = timeline.history
    names = history.keys | ({"container": timeline.container} if "container" in history.labels else {})
    return timed_rows(
        history.times, names, cpu=timeline.resizes.cpu, memory=timeline.resizes.memory
    ).fill_nan(None)


def _workload(workload: WorkloadSizes) -> WorkloadSizesResult:
    advice = workload.recommendation
    return WorkloadSizesResult.of(
        advice,
        workload=workload.name,
        kind=advice.workload.kind,
        policy=workload.goal.settings.policy,
        risk=workload.goal.risk,
        freed={key: advice.saving(key) for key in RESOURCES},
        containers=[_container(workload, name) for name in advice.sizes],
        owner=advice.workload.owner,
        monthly_value=workload.monthly_value,
        hpa_targets=advice.retargets,
        shortfalls=workload.shortfalls,
    )


def _container(workload: WorkloadSizes, name: str) -> ContainerResult:
    found, sizes = workload.recommendation.findings[name], workload.recommendation.sizes[name]
    proof, limit, leak = workload.proofs.get(name), sizes[MEMORY].old_limit, found.leak
    results = {
        TABLE[key].column: SizeResult.of(
            size,
            need=size.need.amount,
            known_at=size.need.known_at if size.waits else None,
            peak=size.need.peak or None,
            risk_aimed_at=found.risks.get(key),
            present_risk=proof.present_risk.get(key) if proof else None,
        )
        for key, size in sizes.items()
    }
    return ContainerResult.of(
        found,
        container=name,
        **{"disk": None} | results,
        leak=leak and LeakResult(bytes_a_day=leak.per_day, seconds_to_limit=limit and leak.time_to(limit)),
        backtest=_scores(proof.backtest) if proof else {},
    )


def _scores(outcomes: SizingOutcomes) -> dict[str, SizingScore]:
    return {
        resource: SizingScore(days=outcome.days, risk=outcome.risk, slack=outcome.slack)
        if isinstance(outcome.slacks, int)  # of one size, which never changes
        else SizingScore.of(outcome, oom_kills=outcome.overruns if resource == MEMORY else None)
        for resource, outcome in outcomes.items()
    }
