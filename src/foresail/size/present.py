"""A workload as it is now, and which of its containers each history describes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from foresail.model.cluster import Workload
from foresail.model.history import History
from foresail.model.pods import CPU, Container, Pod, PodSpec
from foresail.model.policies import Hpa, HpaMetric
from foresail.model.units import parse_quantity, parse_share
from foresail.size.usage import Usage


def recorded_workload(usages: Mapping[str, Usage]) -> Workload:
    """Build a workload from the history's labels, and from the requests and limits that it last recorded."""
    usage = next(iter(usages.values()))
    labels, name = usage.history.labels, usage.history.workload
    containers = tuple(_recorded_container(key or name, container) for key, container in usages.items())
    return Workload(
        labels.get("kind", "Deployment"),
        name,
        PodSpec(containers, labels.get("namespace", "")),
        round(usage.latest("replicas") or usage.latest("pods") or 1),
        namespace_stated="namespace" in labels,
    )


def recorded_hpa(history: History, workload: Workload) -> Hpa | None:
    """The HPA that a source found. Its name is not known."""
    scale = history.found.get("scale", {})
    if not (found := scale.get("hpa")) or not (found.get("target") or found.get("average")):
        return None
    if average := found.get("average"):
        metric = HpaMetric("Resource", CPU, "AverageValue", parse_quantity(average))
    else:
        metric = HpaMetric("Resource", CPU, "Utilization", parse_share(found["target"]))
    return Hpa("", workload.ref, scale.get("min") or 1, scale.get("max") or 2**31 - 1, (metric,))


def match_containers(workload: Workload, usages: Mapping[str, Usage]) -> tuple[Workload, dict[str, Usage]]:
    """The workload with any container that only the history knows, and the usage by container name.

    A history that names no container is the only container's. Of several it may be any, or their sum.
    """
    lasting = [container.name for container in workload.template.lasting()]
    named = {name or lasting[0]: usage for name, usage in usages.items() if name or len(lasting) == 1}
    injected = [
        _recorded_container(name, usage)
        for name, usage in named.items()
        if not workload.template.container(name)
    ]
    if injected:
        containers = (*workload.template.containers, *injected)
        workload = replace(workload, template=replace(workload.template, containers=containers))
    return workload, named


def injected_containers(template: PodSpec, pods: Sequence[Pod]) -> tuple[Container, ...]:
    """The containers that the newest of these pods has beyond its template."""
    newest = max(pods, key=lambda pod: pod.started or 0, default=None)
    return (
        tuple(container for container in newest.spec.containers if not template.container(container.name))
        if newest
        else ()
    )


def _recorded_container(name: str, usage: Usage) -> Container:
    requests, limits = usage.latest_sizes("request"), usage.latest_sizes("limit")
    return Container(name, usage.history.labels.get("image", ""), requests, limits)
