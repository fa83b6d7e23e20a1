"""The stages of a plan: each workload's pod and counts today, once merged, and scaled."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from foresail.core.plan.setup import Setup
from foresail.core.plan.workload import WorkloadPlan
from foresail.model.history import Floats
from foresail.model.pods import PodSpec, Ref, Resources, largest
from foresail.model.resources import RESOURCES
from foresail.place.needs import Requests


@dataclass(frozen=True, eq=False)
class PlanStage:
    workloads: Sequence[WorkloadPlan]
    setups: Sequence[Setup]
    """In the same order."""
    counts: Sequence[Setup]
    """Those whose counts would really run. `setups` may also keep room for counts that come later."""

    @cached_property
    def refs(self) -> list[Ref]:
        """The workloads in the cluster. One manifest may describe a workload in several namespaces."""
        return [workload.advice.workload.ref for workload in self.workloads]

    @cached_property
    def requests(self) -> Requests:
        """Those that differ from the template's. Namespaces that share a manifest all get the largest."""
        asked: defaultdict[Ref, dict[str, Resources]] = defaultdict(dict)
        differing = set()
        for plan, setup in zip(self.workloads, self.setups, strict=True):
            workload = plan.advice.workload
            for container in setup.pod.containers:
                before = asked[workload.ref].get(container.name, {})
                asked[workload.ref][container.name] = largest([before, container.requests])
            if setup.pod.containers != workload.template.containers:
                differing.add(workload.ref)
        return {ref: asked[ref] for ref in differing}

    def through_the_week(self, *, highest: bool = False) -> dict[Ref, Floats]:
        """Return each workload's count in each hour: the highest, or else scaled down to the mean."""
        counts: dict[Ref, Floats] = {}
        for ref, setup in zip(self.refs, self.setups if highest else self.counts, strict=True):
            scale = 1 if highest or not setup.hourly.any() else setup.replicas / setup.hourly.mean()
            counts[ref] = counts.get(ref, 0) + scale * setup.hourly.ravel()
        return counts


class PlanStages(NamedTuple):
    today: PlanStage
    merged: PlanStage
    """What the patch alone gives."""
    scaled: PlanStage
    """With the controller, and the changes by hand."""

    @classmethod
    def of(cls, workloads: Sequence[WorkloadPlan], *, running: bool) -> Self:
        """Work out the stages. `running` says that the workloads' pods are known."""
        today = [replace(plan.today, pod=_with_usage(plan.today.pod, plan)) for plan in workloads]
        scaled = [replace(plan.planned, pod=_with_usage(plan.planned.pod, plan)) for plan in workloads]
        merged = [
            _once_merged(plan, old.pod, new, by_hand=bool(plan.advice.manual) and running)
            for plan, old, new in zip(workloads, today, scaled, strict=True)
        ]
        observed = [plan.once_merged for plan in workloads]
        return cls(
            PlanStage(workloads, today, today),
            PlanStage(workloads, merged, observed),
            PlanStage(workloads, scaled, scaled),
        )


def _once_merged(plan: WorkloadPlan, today: PodSpec, planned: Setup, *, by_hand: bool) -> Setup:
    """The room that a workload takes both before and after the steps that merging the patch does not take.

    Its Autoscaler only observes at first, and a size or an HPA that is set by hand may never be set.
    """
    pod = planned.pod
    if by_hand:
        pairs = zip(today.containers, pod.containers, strict=True)
        pod = pod.resized({new.name: largest([old.requests, new.requests]) for old, new in pairs})
    before = plan.once_merged if plan.rescaled else plan.today
    hourly = np.maximum(before.hourly, planned.hourly)
    return replace(planned, pod=pod, replicas=plan.once_merged.replicas, hourly=hourly)


def _with_usage(pod: PodSpec, plan: WorkloadPlan) -> PodSpec:
    """Return the pod with what a container needs in place of each request that it lacks, or it would count as
    nothing.
    """
    needs: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for name, resource, size in plan.advice.each():
        container = pod.container(name)
        lacking = container and resource in RESOURCES and not container.requests.get(resource)
        if lacking and (amount := size.request or size.likely or size.need.amount):
            needs[name][resource] = amount
    return pod.resized(needs) if needs else pod
