"""From what each container needs to sizes that the cluster will accept."""

from collections.abc import Mapping
from dataclasses import replace

from foresail.model.cluster import Node, Workload
from foresail.model.cluster_pods import CPU, PodSpec
from foresail.size.constraints import Constraints
from foresail.size.joint import reach_trigger, retarget, spread_out
from foresail.size.limits import Bounds, resize
from foresail.size.quota import within_quotas
from foresail.size.recommendation import Findings, Recommendation, Size
from foresail.size.resources import COLUMNS, UNITS_IN_ONE, round_down, show
from foresail.size.settings import SizeSettings


def fit(
    workload: Workload,
    findings: Mapping[str, Findings],
    constraints: Constraints,
    settings: SizeSettings,
    pods: float | None = None,
) -> Recommendation:
    """`findings` is by container, and `pods` is how many run on average."""
    at_once = constraints.pods_at_once(workload)
    sizes, replicas = _sizes(workload, findings, constraints, settings)
    advice = Recommendation(workload, sizes, findings, pods or at_once, constraints.hpa, replicas=replicas)
    if not advice.changed:
        return advice
    if workload.template.pod_requests or workload.template.pod_limits:
        return advice.withhold("the pod has resources of its own, which its containers' sizes do not change")
    advice = _check_pod(advice, constraints)
    return retarget(_keep_class(within_quotas(advice, constraints.rooms, at_once)))


def _sizes(
    workload: Workload, findings: Mapping[str, Findings], constraints: Constraints, settings: SizeSettings
) -> tuple[dict[str, dict[str, Size]], int | None]:
    bounds = {
        key: Bounds.of(key, settings, constraints) for key in {k for f in findings.values() for k in f.needs}
    }
    cpu, replicas = {name: one.needs[CPU] for name, one in findings.items()}, None
    if cpu and not constraints.hpa:  # an HPA owns the count, and adds pods by itself
        cpu, replicas = spread_out(workload, cpu, bounds[CPU].most[0], workload.replicas)
    guaranteed = workload.template.qos == "Guaranteed"
    sizes: dict[str, dict[str, Size]] = {}
    for container in (one for one in workload.template.containers if one.name in findings):
        for resource, need in {**findings[container.name].needs, CPU: cpu[container.name]}.items():
            if constraints.hpa:
                need = reach_trigger(need, container, resource, constraints.hpa)
            paired = guaranteed and resource in ("cpu", "memory")
            size = resize(container, resource, need, bounds[resource], settings, guaranteed=paired)
            sizes.setdefault(container.name, {})[resource] = size
    return sizes, replicas


def _check_pod(advice: Recommendation, constraints: Constraints) -> Recommendation:
    """Containers that each fit can add up to a pod that does not."""
    if not (constraints.nodes or constraints.limit_ranges):
        return advice
    before, after = advice.workload.template, advice.template
    if why := _no_node(before, after, constraints.nodes, everywhere=advice.workload.daemon):
        return advice.withhold(why, "unschedulable")
    for one in (one for one in constraints.limit_ranges if one.type == "Pod"):
        for resource in COLUMNS:
            request, limit = after.requests.get(resource, 0), after.limits.get(resource, 0)
            least, most = one.min.get(resource, 0), one.max.get(resource, max(request, limit))
            too_wide = resource in one.max_ratio and limit > one.max_ratio[resource] * request
            if request < least or max(request, limit) > most or too_wide:
                asked = f"{show(resource, request)} of {resource} with a limit of {show(resource, limit)}"
                return advice.withhold(f"LimitRange {one.name} does not allow a pod {asked}")
    return advice


def _no_node(before: PodSpec, after: PodSpec, nodes: tuple[Node, ...], *, everywhere: bool) -> str | None:
    """A daemon must fit every node, and any other pod at least one."""
    lacks = [(node, _lacking(after, node)) for node in nodes]
    if everywhere:
        lacks = [(node, resource) for node, resource in lacks if resource and not _lacking(before, node)]
    if not lacks or not all(resource for _, resource in lacks):
        return None
    node, resource = max(lacks, key=lambda lack: lack[0].allocatable[lack[1]] / after.requests[lack[1]])
    which = f"node {node.name}, where it must run," if everywhere else "the largest node"
    needs, offers = (
        show(resource, after.requests[resource]),
        show(resource, round_down(resource, node.allocatable[resource])),
    )
    return f"the pod needs {needs} of {resource}, and {which} offers {offers}"


def _lacking(pod: PodSpec, node: Node) -> str:
    offered = node.allocatable
    return next(
        (key for key in COLUMNS if key in offered and pod.requests.get(key, 0) > offered[key] + 1e-9), ""
    )


def _keep_class(advice: Recommendation) -> Recommendation:
    """The QoS class decides who is evicted first, and a resize in place may not change it."""
    before = advice.workload.template.qos
    if before != "Burstable" or not all(size.request == size.limit for _, _, size in advice.each()):
        return advice
    if advice.template.qos == "Burstable":
        return advice
    name, resource, size = next(one for one in advice.each() if one[2].changed and one[2].request)
    request = round_down(resource, (size.request or 0) - 1 / UNITS_IN_ONE[resource])
    shaved = size.but("just under the limit, so that the pod stays Burstable", request=request)
    return replace(advice, sizes={**advice.sizes, name: {**advice.sizes[name], resource: shaved}})
