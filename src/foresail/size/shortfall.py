"""Whether manifests that are not yet deployed would leave a workload short."""

from collections.abc import Iterator
from dataclasses import replace

from foresail.model.pods import CPU
from foresail.model.resources import RESOURCES, show
from foresail.size.evidence.changes import Allocation
from foresail.size.joint import SCALABLE_KINDS
from foresail.size.recommendation import Findings, Need, Recommendation

MARGIN = 1.1
"""A need has headroom in it and drifts from day to day, so a request may be this many times too small."""


def shortfalls(advice: Recommendation) -> Iterator[str]:
    """Yield each way in which the manifest gives less than runs now, and too little.

    A shortage that it only inherits is left out, or that would fail every pull request. Where the history
    recorded no size, any size may be new.
    """
    workload = advice.workload
    counted = workload.kind in SCALABLE_KINDS and not (advice.hpa or workload.scaling)
    for container in workload.written:
        if not (found := advice.findings.get(container.name)):
            continue
        fewest, most = found.ran_on
        steady, request = most if fewest == most else 0, container.requests.get(CPU)
        for resource in RESOURCES:
            need, ran = found.needs[resource], _recorded(found, resource)
            if resource == CPU and counted and need.amount and 0 < steady < workload.replicas:
                # More pods share the load, as when a need above the cap has become replicas.
                need = replace(need, amount=need.amount * steady / workload.replicas)
            size = Allocation(container.requests.get(resource), container.limits.get(resource))
            capped = bool(size.limit and not ran.limit and need.peak > size.limit)
            if capped or ((size.below(ran) or not any(ran)) and _too_little(need, size)):
                was = f"{ran.text(resource)} -> " * any(ran)
                needed = [f"it needs {show(resource, need.amount)}"] if need.amount else []
                why = need.reasons[0] if need.takes_back else "; ".join([*needed, *need.reasons])
                yield f"{container.name} {resource}: {was}{size.text(resource)}: {why}"
        if counted and (why := _too_few(found.needs[CPU], steady, workload.replicas, request)):
            yield f"replicas: {steady} -> {workload.replicas}: {container.name} {why}"
        if (hpa := advice.hpa) and (why := _too_few(found.needs[CPU], most, hpa.max, request)):
            yield f"HPA maximum: {hpa.max}, where {most} pods ran on the last day: {container.name} {why}"


def _recorded(found: Findings, resource: str) -> Allocation:
    return Allocation(found.ran_at.get(resource), found.ran_under.get(resource))


def _too_little(need: Need, size: Allocation) -> bool:
    if need.takes_back or (size.limit and size.limit < need.floor):
        return True
    if need.amount is None or not size.request:
        return need.short
    if need.short:
        return need.amount > size.request or need.min_limit > (size.limit or need.min_limit)
    # The margin on a few hours is wide, so with so little history only a shortage that was seen counts.
    return need.amount > MARGIN * size.request and not need.fixed


def _too_few(need: Need, ran_on: int, replicas: int, request: float | None) -> str:
    """Say why fewer pods could not share the load, if they could not. Zero replicas are no accident."""
    if not (need.amount and request and 0 < replicas < ran_on) or need.fixed:
        return ""
    each = need.amount * ran_on / replicas
    return f"would need {show(CPU, each)} of CPU, and requests {show(CPU, request)}" * (
        each > MARGIN * request
    )
