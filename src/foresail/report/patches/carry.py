"""A review's patch, joined with the one that an earlier review wrote.

Whatever was patched stays patched, or the next deploy would bring back the size in the base. Its value is
this review's, so that a patch which was never applied, or was overtaken by hand, leaves no stale cut.
But a review that was given the base, without the patches, takes back no rise, nor a cut that works.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

from foresail.model.cluster import Workload
from foresail.model.pods import Container, PodSpec
from foresail.model.policies import HpaMetric
from foresail.model.units import HOUR
from foresail.report.patches.hpa_fields import window_of
from foresail.report.patches.patch import (
    HPA_MIN,
    HPA_WINDOW,
    TUNED,
    Patch,
    ResourceField,
    target_change,
    target_name,
    target_text,
)

OVERRULED = "the earlier patch differed from what this review found in force"


def carried(earlier: Patch, patch: Patch) -> Patch:
    """The patch, with all that the earlier one set and that still has a place."""
    said = {_subject(reason): reason for reason in earlier.reasons}
    workload = patch.workload if patch.declared else _with_containers(patch.workload, earlier.workload)
    sizes = dict(_sizes(earlier, patch, workload))
    planned, patch = patch, _yielding(patch, sizes)
    for key, amount in sizes.items():
        if key not in patch.sizes and amount != earlier.sizes.get(key):
            said[str(key)] = key.change(earlier.sizes.get(key), amount, OVERRULED)
    replicas = _replicas(earlier, patch)
    if replicas not in (None, earlier.replicas):
        said["replicas"] = f"replicas: {earlier.replicas} -> {replicas}; {OVERRULED}"
    joined = replace(
        patch, workload=workload, sizes=sizes, replicas=replicas, affinity=patch.affinity or earlier.affinity
    )
    joined = _with_triggers_of(planned, _with_targets(joined, earlier, said), said)
    lower = _lower_targets(joined, earlier, said)
    joined = replace(joined, hpa_targets={**joined.hpa_targets, **lower})
    joined = _with_minimum_and_window(joined, earlier, said)
    subjects = {
        *map(str, sizes),
        *(target_name(joined.hpa.metrics[place]) for place in joined.hpa_targets if joined.hpa),
        *["replicas"] * (replicas is not None),
        *[HPA_MIN] * (joined.hpa_min is not None),
        *[HPA_WINDOW] * (joined.hpa_window is not None),
        *["affinity"] * bool(joined.affinity),
    }
    kept = {subject: reason for subject, reason in said.items() if subject in subjects}
    own = {_subject(reason): reason for reason in patch.reasons}
    moved = {target_name(joined.hpa.metrics[at]) for at in _moved(planned, joined) | lower if joined.hpa}
    return replace(joined, reasons=sorted((kept | own | {name: said[name] for name in moved}).values()))


def revisions(earlier: Patch, patch: Patch, joined: Patch) -> list[str]:
    """Say what the joined patch changes beyond the review's own, and which of those it does not hold."""
    added = sorted({*joined.reasons} - {*earlier.reasons, *patch.reasons})
    yielded = {*map(_subject, {*patch.reasons} - {*joined.reasons})} - {*map(_subject, added)}
    return [*added, *(f"{subject}: stays as the earlier patch has it" for subject in sorted(yielded))]


def unseen(earlier: Patch, patch: Patch) -> bool:
    """Whether the review found other sizes in force than the earlier patch's."""
    containers = {
        container.name: container for container in patch.workload.written if patch.reviewed and patch.declared
    }
    return any(
        not _same(key.of(containers[key.container]), amount)
        for key, amount in earlier.sizes.items()
        if key.container in containers
    )


def _same(amount: float | None, other: float | None) -> bool:
    return math.isclose(amount or 0, other or 0, rel_tol=1e-3)


def _yielding(patch: Patch, sizes: Mapping[ResourceField, float | None]) -> Patch:
    """Return the patch without the changes, and their reasons, that give way to the earlier patch."""
    own = {key: amount for key, amount in patch.sizes.items() if sizes.get(key) == amount}
    lost = {str(key) for key in patch.sizes.keys() - own.keys()}
    reasons = [reason for reason in patch.reasons if _subject(reason) not in lost]
    return replace(patch, sizes=own, reasons=reasons)


def _stands(key: ResourceField, earlier: Patch, patch: Patch, container: Container) -> bool:
    """Whether an earlier size stays, though the review found another in force."""
    amount, present = earlier.sizes[key], key.of(container)
    if _same(amount, present):
        return False
    limit = key._replace(side="limits")
    ceiling = earlier.sizes.get(limit, patch.sizes.get(limit, limit.of(container)))
    if amount and ceiling and amount > ceiling:
        return False  # someone has lowered the limit, and the API server refuses a request above it
    unset = math.inf if key.side == "limits" else 0
    if (amount or unset) > max(present or unset, patch.sizes.get(key, present) or unset):
        # The kills that called for a rise end with it, so later usage never argues for it again.
        return True
    request = key._replace(side="requests")
    changes = any(field._replace(side="requests") == request for field in patch.sizes)
    return (
        not changes and request in patch.enough and _same(patch.enough[request], earlier.sizes.get(request))
    )


def _subject(reason: str) -> str:
    return reason.partition(": ")[0]


def _with_containers(workload: Workload, earlier: Workload) -> Workload:
    """Give a workload the containers that an earlier patch names.

    A history may lack containers, and shows neither their order nor which are init containers.
    """
    known = {container.name: container for container in workload.template.containers}
    containers = [
        replace(known.pop(container.name, container), role=container.role)
        for container in earlier.template.containers
    ]
    return replace(workload, template=replace(workload.template, containers=(*containers, *known.values())))


def _sizes(earlier: Patch, patch: Patch, workload: Workload) -> Iterator[tuple[ResourceField, float | None]]:
    containers, sizes, standing = {container.name: container for container in workload.written}, {}, {}
    for key, amount in earlier.sizes.items():
        if container := containers.get(key.container):
            present = key.of(container)
            known = patch.reviewed and (patch.declared or present is not None)
            sizes[key] = present if known else amount
            if known and _stands(key, earlier, patch, container):
                standing[key] = amount
    sizes |= {**patch.sizes, **standing}
    for key, amount in sizes.items():
        if key.side == "limits":
            # The API server refuses a limit under its request.
            yield key, amount and max(amount, sizes.get(key._replace(side="requests")) or 0)
        elif amount is not None:
            yield key, amount


def _replicas(earlier: Patch, patch: Patch) -> int | None:
    if patch.replicas is not None or earlier.replicas is None:
        return patch.replicas
    if patch.hpa:
        return None
    return patch.workload.replicas if patch.reviewed and patch.declared else earlier.replicas


def _with_targets(patch: Patch, earlier: Patch, said: dict[str, str]) -> Patch:
    """Return the patch with the HPA targets that were patched before, and a comment in `said` for each that
    moves.
    """
    if not earlier.hpa or (patch.hpa and patch.hpa.scaled_object):
        return patch
    before = {_kind(earlier.hpa.metrics[place]): old for place, old in earlier.hpa_targets.items()}
    hpa = patch.hpa if patch.hpa and patch.hpa.patchable else earlier.hpa
    targets, present = (
        {},
        {_kind(metric): metric.target for metric in (patch.hpa.metrics if patch.hpa else ())},
    )
    for place, metric in enumerate(hpa.metrics):
        if (kind := _kind(metric)) in before:
            old, pod = before[kind], patch.workload.template
            if kind in present or metric.target_type != "Utilization":
                new, why = present.get(kind, old), OVERRULED
            else:
                was, now = (_requested(pod, other.sizes, metric) for other in (earlier, patch))
                new, why = round(old * was / now, 2) if was and now else old, "it keeps its trigger"
            targets[place] = new
            if target_text(metric, new) != target_text(metric, old):
                said[target_name(metric)] = target_change(metric, old, new, why)
    return replace(patch, hpa=hpa, hpa_targets=targets | dict(patch.hpa_targets))


def _moved(planned: Patch, joined: Patch) -> dict[int, float]:
    """The targets that keep the review's triggers, where an earlier request stands in place of its own."""
    targets, pod = {}, planned.workload.template
    for place, metric in enumerate(planned.hpa.metrics if planned.hpa and planned.hpa.patchable else ()):
        was, now = (_requested(pod, patch.sizes, metric) for patch in (planned, joined))
        if metric.target_type == "Utilization" and was and now and not _same(was, now):
            targets[place] = round(planned.hpa_targets.get(place, metric.target) * was / now, 2)
    return targets


def _with_triggers_of(planned: Patch, joined: Patch, said: dict[str, str]) -> Patch:
    moved = _moved(planned, joined)
    for place, share in moved.items():
        assert planned.hpa
        metric = planned.hpa.metrics[place]
        said[target_name(metric)] = target_change(metric, metric.target, share, "it keeps its trigger")
    return replace(joined, hpa_targets={**joined.hpa_targets, **moved})


def _lower_targets(patch: Patch, earlier: Patch, said: dict[str, str]) -> dict[int, float]:
    """Return the targets that keep a tuned trigger, where it is lower than the one in force.

    It cured an overload, so it stays like any rise until the HPA is tuned again.
    """
    if patch.tuned or not (earlier.hpa and patch.hpa) or patch.hpa.scaled_object:
        return {}
    before = {_kind(earlier.hpa.metrics[place]): old for place, old in earlier.hpa_targets.items()}
    targets, pod = {}, patch.workload.template
    for place, new in patch.hpa_targets.items():
        metric = patch.hpa.metrics[place]
        old, name = before.get(_kind(metric), metric.target), target_name(metric)
        tuned = any(_subject(reason) == name and TUNED in reason for reason in earlier.reasons)
        if not tuned or _same(old, metric.target):
            continue
        was, now = (_requested(pod, other.sizes, metric) for other in (earlier, patch))
        kept = round(old * was / now, 2) if metric.target_type == "Utilization" and was and now else old
        if kept < new:
            targets[place] = kept
            said[name] = target_change(metric, metric.target, kept, f"{TUNED} it keeps that lower trigger")
    return targets


def _with_minimum_and_window(patch: Patch, earlier: Patch, said: dict[str, str]) -> Patch:
    """Return the patch with the HPA's minimum and window that were patched before.

    Where they are above those in force they stay, like any rise, until the HPA is tuned again.
    """
    if not patch.hpa or patch.hpa.scaled_object:
        return patch
    seen = patch.hpa is not earlier.hpa

    def joined(subject: str, old: int | None, new: int | None, present: int | None, most: int) -> int | None:
        if new is not None or old is None or not seen:
            return old if new is None else new
        value = present if patch.tuned else min(max(old, present or 0), most)
        if value != old:
            said[subject] = f"{subject}: {old} -> {value}; {OVERRULED}"
        return value

    # The API server refuses a minimum above the maximum.
    minimum = joined(HPA_MIN, earlier.hpa_min, patch.hpa_min, patch.hpa.min, patch.hpa.max)
    window = joined(HPA_WINDOW, earlier.hpa_window, patch.hpa_window, window_of(patch.hpa.document), HOUR)
    return replace(patch, hpa_min=minimum, hpa_window=window)


def _kind(metric: HpaMetric) -> tuple[str, str]:
    return target_name(metric), metric.target_type


def _requested(pod: PodSpec, sizes: Mapping[ResourceField, float | None], metric: HpaMetric) -> float:
    """What the metric's utilization is a share of."""
    return sum(
        sizes.get(ResourceField(container.name, "requests", metric.name))
        or container.requests.get(metric.name, 0)
        for container in pod.lasting(metric.container)
    )
