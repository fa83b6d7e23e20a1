"""The sizes that a workload should have now, from its usage and from what has gone wrong before."""

import math
from dataclasses import dataclass, replace

from foresail.config.settings import WorkloadSettings
from foresail.core.resizing.state import ResizeState, Sizes, cut_from, lacking, sizes_of, with_sizes
from foresail.core.resizing.target import ResizeTarget
from foresail.core.resizing.usage import UsageModel
from foresail.core.sizing import Counting, settle_live, triggers
from foresail.model.pods import Container, PodSpec
from foresail.model.resources import RESOURCES
from foresail.size.needs import UNMEASURED, Goal
from foresail.size.present import injected_containers
from foresail.size.recommend import Study
from foresail.size.recommendation import Need, Recommendation

REVERSALS = 3
"""A target that had to be written this often within an hour is someone else's to decide."""
LONGEST_REASON = 2000


@dataclass(frozen=True)
class Proposal:
    sizes: Sizes
    reason: str = ""
    withheld: str = ""
    """Why it is not what usage calls for, if it is not."""
    known: bool = True
    """False if there is too little usage to say anything."""
    lacks: str = ""
    """The evidence that a cut is waiting for, if one is."""


def goal_of(settings: WorkloadSettings) -> Goal:
    return Goal(settings.size, settings.risk)


def propose(
    resize_target: ResizeTarget,
    state: ResizeState,
    settings: WorkloadSettings,
    usage_model: UsageModel,
    fresh: float,
) -> Proposal:
    """Propose sizes from the usage so far. Usage from before `fresh` is too old to shrink on."""
    declared = declared_pod(resize_target, state)
    pod = with_sizes(declared, state.sizes)
    sized = {size.container for size in state.sizes}
    findings = {
        container.name: replace(
            usage_model.runs.findings.get(container.name, UNMEASURED),
            needs={key: _need(container, key, state, usage_model, fresh) for key in RESOURCES},
        )
        for container in pod.containers
        if container.name in sized
    }
    workload = replace(resize_target.workload, template=pod)
    if (workload.batch or workload.daemon) and not resize_target.rolls:
        # Nothing replaces a pod that a lower limit kills, and a job would use up its retries.
        size = settings.size.model_copy(update={"lower_memory_limit": False})
        settings = settings.model_copy(update={"size": size})
    studied = Study(workload, findings, resize_target.constraints, goal_of(settings), None, declared=True)
    fixed = is_reverted(state) or resize_target.spec.steering == "metric"
    advice = settle_live(studied, declared, _counting(resize_target, settings), hpa_reverts=fixed)
    return Proposal(
        tuple(size for size in sizes_of(advice.template) if size.container in sized),
        _reason(advice),
        "; ".join(advice.notes) if advice.blocked else "",
        any(size.need.amount is not None for _, _, size in advice.each()),
        next((size.need.hold for _, _, size in advice.each() if size.waits), ""),
    )


def declared_pod(resize_target: ResizeTarget, state: ResizeState) -> PodSpec:
    """Return the pod as declared, with any injected sidecars, which are not sized but count for the node, the
    quota and the HPA.
    """
    pod = with_sizes(resize_target.workload.template, state.declared)
    newest = max(resize_target.living, key=lambda pod: pod.created, default=None)
    injected = injected_containers(pod, [newest] if newest else [])
    return replace(pod, containers=(*pod.containers, *injected))


def is_reverted(state: ResizeState) -> bool:
    return len(state.retargeted) >= REVERSALS


def needed_triggers(resize_target: ResizeTarget, state: ResizeState) -> dict[int, float]:
    """Those of the HPA's targets that are a share of a request which is not, or will not be, as declared."""
    if not (hpa := resize_target.constraints.hpa) or resize_target.spec.steering == "metric":
        return {}
    declared = declared_pod(resize_target, state)
    pods = [
        with_sizes(declared, sizes) for sizes in (state.sizes, state.canary.sizes if state.canary else ())
    ]
    if state.touched:
        pods += [pod.spec for pod in resize_target.living]
    # Once sizing is off, a size that was raised stays, and must not keep the HPA from its percentage.
    differing = cut_from if resize_target.spec.sizing.mode == "Off" else lacking
    moved = {size.resource for pod in pods for size in differing(pod, state.declared)}
    found = triggers(hpa, declared).items()
    return {place: amount for place, amount in found if amount and hpa.metrics[place].name in moved}


def _need(
    container: Container, resource: str, state: ResizeState, usage_model: UsageModel, fresh: float
) -> Need:
    estimator, key = usage_model.estimators.get(container.name), (container.name, resource)
    of_runs = usage_model.runs.findings.get(container.name, UNMEASURED).needs[resource]
    need = estimator.need(container, resource, fresh) if estimator else of_runs
    for floor in (floor for floor in state.floors if (floor.container, floor.resource) == key):
        present = container.requests.get(resource, 0)
        if floor.amount > (present if need.amount is None else need.amount):
            need = replace(
                need, amount=floor.amount, reasons=(floor.reason,), peak=max(need.peak, floor.amount)
            )
        need = replace(need, floor=max(need.floor, floor.amount)) if floor.firm else need
    declared = next(size for size in state.declared if size.key == key)
    return replace(need, ratio=declared.limit / declared.request if declared.request else None)


def _counting(resize_target: ResizeTarget, settings: WorkloadSettings) -> Counting | None:
    signals, capacity = resize_target.spec.signals, settings.scale.capacity
    if resize_target.spec.stage == "observe":
        return None
    return Counting(capacity if capacity and not signals.load else math.inf, signals.container, not capacity)


def _reason(advice: Recommendation) -> str:
    parts = (
        f"{key} of {name}: {'; '.join(filter(None, size.reasons))}." for name, key, size in advice.each()
    )
    return " ".join(parts)[:LONGEST_REASON]
