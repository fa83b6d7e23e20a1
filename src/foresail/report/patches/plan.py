"""A cluster's plan as patches."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from foresail.commands.plan import ClusterPlan
from foresail.core.plan.workload import Autoscaling, HpaOffer, WorkloadPlan
from foresail.model.capacity import Basis
from foresail.model.cluster import Cluster
from foresail.report.patches.patch import (
    HPA_MIN,
    HPA_WINDOW,
    NO_CLUSTER,
    TUNED,
    Patch,
    target_change,
    target_name,
)
from foresail.report.patches.sizes import UNKNOWN_KIND, one_for_each_template, patch_of
from foresail.report.plan.data import sizes_of
from foresail.report.plan.tuned_hpas import proof


def patches(plan: ClusterPlan, cluster: Cluster = NO_CLUSTER) -> list[Patch]:
    return one_for_each_template([_patch(plan, workload, cluster) for workload in plan.workloads])


def as_written(plan: ClusterPlan, written: Sequence[Patch]) -> ClusterPlan:
    """Return the plan with each tuned HPA that no file could take marked as not written."""
    left_out = {(patch.workload.ref, patch.namespace): patch.left_out for patch in written}

    def marked(planned: WorkloadPlan) -> WorkloadPlan:
        offer, why = planned.tuned_hpa, left_out.get((planned.advice.workload.ref, planned.ref.namespace))
        if not (offer and offer.written and why):
            return planned
        return replace(planned, tuned_hpa=replace(offer, unwritten=why))

    return replace(plan, workloads=list(map(marked, plan.workloads)))


def _patch(plan: ClusterPlan, planned: WorkloadPlan, cluster: Cluster) -> Patch:
    workload = planned.advice.workload
    if sizes := sizes_of(plan, planned):
        patch = patch_of(sizes, cluster)
    else:
        declared = cluster.workload(workload.id, workload.kind) is not None
        patch = Patch(workload, declared=declared, namespace=planned.ref.namespace)
    # Its count was planned for its new size, so without that it is left alone.
    if patch.left_out:
        return patch
    if planned.tuned_hpa and planned.tuned_hpa.written:
        patch = _tuned(replace(patch, hpa=planned.advice.hpa), planned.tuned_hpa)
    if not planned.autoscaling or planned.advice.left_alone:
        return replace(patch, autoscaler={})
    if not (patch.declared or planned.ref.kind):
        return replace(patch, left_out=UNKNOWN_KIND)
    return replace(patch, autoscaler=_spec(planned.autoscaling), autoscaler_reason=planned.reason)


def _tuned(patch: Patch, offer: HpaOffer) -> Patch:
    """Return the patch with the tuned values, in place of the target that keeps the trigger."""
    assert patch.hpa
    assert offer.today
    (metric,), old, new = patch.hpa.metrics, offer.today, offer.values
    reasons = [reason for reason in patch.reasons if not reason.startswith(target_name(metric))]
    patch, why = replace(patch, tuned=True, hpa_targets={}), f"{TUNED} {proof(offer)}"
    if new.target != old.target:
        patch = replace(patch, hpa_targets={0: new.target})
        reasons.append(target_change(metric, old.target, new.target, why))
    if new.min != old.min:
        patch = replace(patch, hpa_min=new.min)
        reasons.append(f"{HPA_MIN}: {old.min} -> {new.min}; {why}")
    if new.window != old.window:
        patch = replace(patch, hpa_window=round(new.window))
        reasons.append(f"{HPA_WINDOW}: {old.window:g}s -> {new.window:g}s; {why}")
    return replace(patch, reasons=reasons)


def _spec(autoscaling: Autoscaling) -> dict[str, Any]:
    scale = {
        "policy": autoscaling.policy,
        "startup": f"{autoscaling.startup:g}s",
        "min": autoscaling.min,
        "max": autoscaling.max,
    }
    # A capacity earns full control, and the controller takes it to be CPU unless it is given a query.
    if autoscaling.load_is_cpu and autoscaling.basis != Basis.ASSUMED:
        scale["capacity"] = autoscaling.capacity
    return {"stage": "observe", "risk": f"{100 * autoscaling.risk:.4g}%", "scale": scale}
