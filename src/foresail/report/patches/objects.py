"""Patches of single Kubernetes objects: strategic merges, and JSON patches for custom kinds."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from foresail.model.cluster import Workload
from foresail.model.pods import CPU, Container, Ref
from foresail.model.policies import Hpa, HpaMetric
from foresail.model.units import parse_quantity
from foresail.report.patches.hpa_fields import hpa_fields, window_of
from foresail.report.patches.patch import Patch, ResourceField, quantities, sizes_in
from foresail.report.patches.yaml_files import Tree, metadata

API_VERSIONS = {
    **dict.fromkeys(("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"), "apps/v1"),
    **dict.fromkeys(("Job", "CronJob"), "batch/v1"),
    "ReplicationController": "v1",
}
"""The kinds whose lists Kustomize knows how to merge. In any other it would replace every container."""
HPA = "HorizontalPodAutoscaler"
GROUPS = ("initContainers", "containers")
_POD = "/spec/template/spec"
_V1_TARGET = "targetCPUUtilizationPercentage"


def ref_of(tree: Tree) -> Ref:
    return Ref(tree["kind"], tree["metadata"].get("namespace", ""), tree["metadata"]["name"])


def workload_patch(ref: Ref, patch: Patch, earlier: Tree | list[Tree]) -> Tree | list[Tree]:
    if ref.kind not in API_VERSIONS:
        return list(_operations(patch))
    pod: Tree = {"affinity": dict(patch.affinity)} if patch.affinity else {}
    for group in GROUPS:
        order = [entry["name"] for entry in _pod(earlier).get(group, ())]
        if entries := _in_order(patch, group, order):
            pod[group] = entries
    spec: Tree = {"template": {"spec": pod}} if pod else {}
    if ref.kind == "CronJob":
        spec = {"jobTemplate": {"spec": spec}}
    if patch.replicas is not None:
        spec = {"replicas": patch.replicas, **spec}
    version = patch.workload.api_version if ref.kind == patch.workload.kind else ""
    return {
        "apiVersion": version or API_VERSIONS[ref.kind],
        "kind": ref.kind,
        "metadata": metadata(ref.name, ref.namespace),
        "spec": spec,
    }


def image_check(kind: str) -> list[Tree]:
    """A JSON patch that fails if a merge has added its container, which then comes first and has no image."""
    image = f"{'/spec/jobTemplate' * (kind == 'CronJob')}{_POD}/containers/0/image"
    return [{"op": "move", "from": image, "path": image}]


def needs_image_check(patch: Patch) -> bool:
    """Of several containers, one may come from the overlay's own patches, which run after a component."""
    apps = _members(patch.workload, "containers")
    merged = patch.ref.kind in API_VERSIONS and patch.declared and not patch.workload.from_pod
    return merged and len(apps) == 1 and bool(apps[0].image and patch.resources(apps[0].name))


def read_workload(tree: Tree | list[Tree], workload: Workload) -> Patch:
    """The reverse of `workload_patch`. The result's workload has just the containers that the patch names."""
    if isinstance(tree, list):
        tree = _as_merge(tree)
    pod, containers, sizes = _pod(tree), [], dict[ResourceField, float | None]()
    for group in GROUPS:
        for entry in pod.get(group, ()):
            containers.append(Container(entry["name"], role="app" if group == "containers" else "sidecar"))
            sizes.update(sizes_in(entry["name"], entry.get("resources", {})))
    named = replace(workload, template=replace(workload.template, containers=tuple(containers)))
    return Patch(named, sizes, tree["spec"].get("replicas"), affinity=pod.get("affinity", {}))


def hpa_patch(workload: Ref, patch: Patch) -> Tree:
    assert patch.hpa
    version, spec = patch.hpa.document.get("apiVersion", "autoscaling/v2"), dict[str, Any]()
    if patch.hpa_targets and version != "autoscaling/v1":
        # A list of metrics is replaced whole, so the others are repeated.
        on_cpu = [{"type": "Resource", "resource": {"name": CPU, "target": {"type": "Utilization"}}}]
        spec["metrics"] = copy.deepcopy(patch.hpa.document.get("spec", {}).get("metrics")) or on_cpu
    for (_, *keys, last), value in hpa_fields(patch).items():
        part: Any = spec
        for key in keys:
            part = part[key] if isinstance(key, int) else part.setdefault(key, {})
        part[last] = value
    return {
        "apiVersion": version,
        "kind": HPA,
        "metadata": metadata(patch.hpa.name, workload.namespace),
        "spec": spec,
    }


def read_hpa(tree: Tree, workload: Ref, patch: Patch) -> Patch:
    """The reverse of `hpa_patch`, added to a patch. Only the targets that foresail may set are read."""
    spec, metrics = tree["spec"], []
    if _V1_TARGET in spec:
        metrics.append(HpaMetric("Resource", CPU, "Utilization", spec[_V1_TARGET] / 100))
    metrics += map(_read_metric, spec.get("metrics", ()))
    return replace(
        patch,
        hpa=Hpa(tree["metadata"]["name"], workload, 1, 1, tuple(metrics), document=tree),
        hpa_targets={place: metric.target for place, metric in enumerate(metrics) if metric.name},
        hpa_min=spec.get("minReplicas"),
        hpa_window=window_of(tree),
    )


def _read_metric(entry: Tree) -> HpaMetric:
    kind, source = entry["type"], _source(entry)
    target, container = source.get("target", {}), source.get("container")
    if percent := source.get("targetAverageUtilization") or target.get("averageUtilization"):
        return HpaMetric(kind, source["name"], "Utilization", percent / 100, container)
    if source.get("name") == CPU and (
        cores := source.get("targetAverageValue") or target.get("averageValue")
    ):
        return HpaMetric(kind, CPU, "AverageValue", parse_quantity(str(cores)), container)
    return HpaMetric(kind, "", "Value", 0)


def _source(metric: Tree) -> Any:
    return metric[metric["type"][0].lower() + metric["type"][1:]]


def _pod(tree: Any) -> Any:
    spec = tree.get("spec", {})
    return spec.get("jobTemplate", {}).get("spec", spec).get("template", {}).get("spec", {})


def _members(workload: Workload, group: str) -> list[Container]:
    return [
        container for container in workload.written if (container.role == "app") == (group == "containers")
    ]


def _in_order(patch: Patch, group: str, earlier: list[str]) -> list[Tree]:
    """List the containers to patch, in their declared order.

    Kustomize moves the entries that a patch names to the front, and init containers run in order.
    """
    names = [container.name for container in _members(patch.workload, group)]
    if patch.workload.from_pod:
        # Only an earlier patch can tell the order, and which of the others the manifest has.
        changed = [name for name in names if patch.resources(name)]
        names = list(dict.fromkeys([*(name for name in earlier if name in names), *changed]))
    while names and not patch.resources(names[-1]):
        names.pop()
    return [
        {"name": name} | ({"resources": sizes} if (sizes := patch.resources(name)) else {}) for name in names
    ]


def _operations(patch: Patch) -> Iterator[Tree]:
    """A JSON patch. It finds containers by place, so it first tests that each is still there."""
    if patch.replicas is not None:
        yield {"op": "add", "path": "/spec/replicas", "value": patch.replicas}
    if patch.affinity:
        yield {"op": "add", "path": f"{_POD}/affinity", "value": dict(patch.affinity)}
    for group in GROUPS:
        for place, container in enumerate(_members(patch.workload, group)):
            if changed := patch.resources(container.name):
                whole = {}
                for side, present in (("requests", container.requests), ("limits", container.limits)):
                    texts = sorted((quantities(present) | changed.get(side, {})).items())
                    if kept := {resource: text for resource, text in texts if text}:
                        whole[side] = kept
                yield {"op": "test", "path": f"{_POD}/{group}/{place}/name", "value": container.name}
                yield {"op": "add", "path": f"{_POD}/{group}/{place}/resources", "value": whole}


def _as_merge(operations: list[Tree]) -> Tree:
    pod: Tree = {}
    spec: Tree = {"template": {"spec": pod}}
    for operation in operations:
        *path, key = operation["path"].split("/")
        if key == "name":
            pod.setdefault(path[-2], []).append({"name": operation["value"]})
        elif key == "resources":
            # They are replaced whole, so a CPU limit that they lack is removed.
            limits = {CPU: None} | operation["value"].get("limits", {})
            pod[path[-2]][-1][key] = operation["value"] | {"limits": limits}
        else:
            (spec if key == "replicas" else pod)[key] = operation["value"]
    return {"spec": spec}
