"""Recommended sizes as patches."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from foresail.commands.rightsize import Rightsizing, WorkloadSizes
from foresail.model.cluster import Cluster, Workload
from foresail.model.pods import DISK
from foresail.report.patches.patch import NO_CLUSTER, Patch, ResourceField, target_change
from foresail.size.recommendation import Recommendation

UNKNOWN_KIND = "its kind is not known; give --cluster, or a 'kind' column"


def patches(result: Rightsizing, cluster: Cluster = NO_CLUSTER) -> list[Patch]:
    """Build a patch for each workload, since one that does not change may still overrule an earlier patch."""
    return one_for_each_template([patch_of(workload, cluster) for workload in result.workloads])


def patch_of(sized: WorkloadSizes, cluster: Cluster = NO_CLUSTER) -> Patch:
    advice = sized.recommendation
    workload = _as_written(advice, cluster)
    sizes, reasons = {}, []
    for key, old, new, why in _changes(advice):
        sizes[key] = new
        if new != old:
            reasons.append(key.change(old, new, why))
    if advice.replicas is not None:
        reasons.append(f"replicas: {workload.replicas} -> {advice.replicas}; to stay under the CPU cap")
    if advice.hpa:
        reasons += (
            target_change(advice.hpa.metrics[change.metric], change.old, change.new, "it keeps its trigger")
            for change in advice.retargets
        )
    patch = Patch(
        workload,
        sizes,
        advice.replicas,
        advice.hpa,
        {change.metric: change.new for change in advice.retargets},
        reasons=reasons,
        reviewed=bool(sized.proofs) or advice.changed,
        enough=dict(_enough(advice)),
        declared=sized.declared,
        namespace=sized.ref.namespace,
    )
    return patch.leaving_out(why) if (why := _obstacle(sized)) else patch


def _enough(advice: Recommendation) -> Iterator[tuple[ResourceField, float]]:
    for container, found in advice.findings.items():
        for resource, request in found.ran_at.items():
            if (need := found.needs[resource]).amount is None or (need.amount <= request and not need.short):
                yield ResourceField(container, "requests", resource), request


def _obstacle(workload: WorkloadSizes) -> str:
    """Why no patch may hold its change, if none may."""
    advice = workload.recommendation
    if why := advice.left_alone or advice.manual:
        return why
    if not (workload.declared or workload.ref.kind):
        return UNKNOWN_KIND
    if advice.retargets and not (advice.hpa and advice.hpa.patchable):
        return "its HPA's target must change too, and that HPA cannot be patched from what was read"
    if advice.replicas is not None and advice.workload.template_in:
        return "its replicas and its sizes must change together, in two objects"
    return ""


def one_for_each_template(patches: Sequence[Patch]) -> list[Patch]:
    """Keep one patch for each pod template.

    A Rollout may share its template with a Deployment. Sizes for one of them could starve the other.
    """
    borrowed = {patch.ref for patch in patches if patch.workload.template_in}
    kept = [patch for patch in patches if patch.workload.replicas or patch.workload.ref not in borrowed]
    users = Counter(patch.ref for patch in kept if patch.reviewed)
    return [
        replace(patch.leaving_out("another workload runs the same template"), reviewed=False)
        if patch.ref in borrowed and users[patch.ref] > patch.reviewed
        else patch
        for patch in kept
    ]


def _as_written(advice: Recommendation, cluster: Cluster) -> Workload:
    """Return the workload without the containers that its manifest lacks, which a patch would add.

    An injected one stays if it changes, which it does only for `--edit`.
    """
    workload = advice.workload
    manifest = (cluster.workload(workload.id, workload.kind) or workload).template
    changing = {name for name, _, size in advice.each() if size.changed and not manifest.container(name)}
    injected = (container for container in workload.template.containers if container.name in changing)
    containers = (*manifest.containers, *injected)
    return replace(workload, template=replace(workload.template, containers=containers))


def _changes(advice: Recommendation) -> Iterator[tuple[ResourceField, float | None, float | None, str]]:
    """Each field to write, with its old and new amounts and the reason."""
    for container, resource, size in advice.each():
        # Undeclared disk may be a volume, which no request covers.
        if not size.changed or (resource == DISK and not (size.old_request or size.old_limit)):
            continue
        why = "; ".join(size.reasons)
        # Even one that stays is written, since a request that is left out follows the limit.
        if size.request:
            yield ResourceField(container, "requests", resource), size.old_request, size.request, why
        if size.limit != size.old_limit:
            why = why if size.request == size.old_request else "see the request"
            yield ResourceField(container, "limits", resource), size.old_limit, size.limit, why
