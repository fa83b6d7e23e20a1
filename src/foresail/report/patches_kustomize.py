"""Patches as a Kustomize component."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any

from foresail.model.cluster_policies import Hpa, HpaMetric
from foresail.report.patches_data import Patch, as_yaml, file_name, quantities

API_VERSIONS = {
    **dict.fromkeys(("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"), "apps/v1"),
    **dict.fromkeys(("Job", "CronJob"), "batch/v1"),
    "ReplicationController": "v1",
}
"""The kinds whose lists Kustomize knows how to merge. In any other it would replace every container."""
Tree = dict[str, Any]


def kustomize_files(patches: Sequence[Patch]) -> dict[str, str]:
    files, created = {"kustomization.yaml": ""}, []
    entries: list[Tree] = []
    for patch in patches:
        workload = patch.workload
        namespace = workload.namespace if workload.namespace_stated else ""
        if patch.changes_workload:
            name = file_name(files, namespace, workload.name, workload.kind)
            merges = workload.kind in API_VERSIONS
            files[name] = as_yaml(_merge(patch) if merges else list(_operations(patch)), patch.reasons)
            entries.append({"path": name} if merges else {"path": name, "target": _target(patch)})
        if patch.hpa and patch.changes_hpa:
            name = file_name(files, namespace, patch.hpa.name, "hpa")
            files[name] = as_yaml(
                _hpa(patch, patch.hpa), [f"Apply together with the patch for {workload.id}."]
            )
            entries.append({"path": name})
        if patch.autoscaler:
            created.append(name := file_name(files, namespace, workload.name, "autoscaler"))
            files[name] = as_yaml(patch.autoscaler_manifest(), patch.reasons)
    component = {"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component", "patches": entries}
    usage = "Name this folder under `components:` in your own kustomization.yaml."
    return {
        **files,
        "kustomization.yaml": as_yaml(component | ({"resources": created} if created else {}), [usage]),
    }


def _target(patch: Patch) -> Tree:
    """Kustomize reads these names as patterns."""
    return {"kind": patch.workload.kind, **patch.metadata(patch.workload.name.replace(".", "[.]"))}


def _merge(patch: Patch) -> Tree:
    workload = patch.workload
    pod: Tree = {"affinity": dict(patch.affinity)} if patch.affinity else {}
    for container in workload.template.containers:
        if resources := patch.resources(container.name):
            group = "containers" if container.role == "app" else "initContainers"
            pod.setdefault(group, []).append({"name": container.name, "resources": resources})
    if not workload.from_pod:
        _keep_order(pod, patch)
    spec: Tree = {"template": {"spec": pod}} if pod else {}
    if workload.kind == "CronJob":
        spec = {"jobTemplate": {"spec": spec}}
    if patch.replicas is not None:
        spec = {"replicas": patch.replicas, **spec}
    version = workload.api_version or API_VERSIONS[workload.kind]
    return {
        "apiVersion": version,
        "kind": workload.kind,
        "metadata": patch.metadata(workload.name),
        "spec": spec,
    }


def _keep_order(pod: Tree, patch: Patch) -> None:
    """Kustomize moves the entries that a patch names to the front, and init containers run in order."""
    for group in pod.keys() & {"containers", "initContainers"}:
        changed = {entry["name"]: entry for entry in pod[group]}
        names = [
            one.name
            for one in patch.workload.template.containers
            if (one.role == "app") == (group == "containers")
        ]
        last = max(map(names.index, changed))
        pod[group] = [changed.get(name, {"name": name}) for name in names[: last + 1]]


def _operations(patch: Patch) -> Iterator[Tree]:
    """A JSON patch. It finds containers by place, so it first tests that each is still there."""
    if patch.replicas is not None:
        yield {"op": "add", "path": "/spec/replicas", "value": patch.replicas}
    if patch.affinity:
        yield {"op": "add", "path": "/spec/template/spec/affinity", "value": dict(patch.affinity)}
    for group in ("containers", "initContainers"):
        members = [
            one
            for one in patch.workload.template.containers
            if (one.role == "app") == (group == "containers")
        ]
        for place, one in enumerate(members):
            if changed := patch.resources(one.name):
                path, kept = (
                    f"/spec/template/spec/{group}/{place}",
                    {"requests": one.requests, "limits": one.limits},
                )
                whole = {side: quantities(amounts) | changed.get(side, {}) for side, amounts in kept.items()}
                yield {"op": "test", "path": f"{path}/name", "value": one.name}
                yield {
                    "op": "add",
                    "path": f"{path}/resources",
                    "value": {k: v for k, v in whole.items() if v},
                }


def _hpa(patch: Patch, hpa: Hpa) -> Tree:
    version = hpa.document.get("apiVersion", "autoscaling/v2")
    bounds = {"minReplicas": patch.hpa_min, "maxReplicas": patch.hpa_max}
    spec: Tree = {key: count for key, count in bounds.items() if count is not None}
    if patch.hpa_targets and version == "autoscaling/v1":
        spec["targetCPUUtilizationPercentage"] = round(100 * patch.hpa_targets[0])
    elif patch.hpa_targets:
        # A list of metrics is replaced whole, so the others are repeated.
        on_cpu = [{"type": "Resource", "resource": {"name": "cpu"}}]
        spec["metrics"] = copy.deepcopy(hpa.document.get("spec", {}).get("metrics")) or on_cpu
        for place, target in patch.hpa_targets.items():
            _set_target(spec["metrics"][place], hpa.metrics[place], target)
    metadata = patch.metadata(hpa.name)
    if hpa.document and not hpa.document.get("metadata", {}).get("namespace"):
        metadata.pop("namespace", None)
    return {"apiVersion": version, "kind": "HorizontalPodAutoscaler", "metadata": metadata, "spec": spec}


def _set_target(entry: Tree, metric: HpaMetric, target: float) -> None:
    source, kind = entry[metric.type[0].lower() + metric.type[1:]], metric.target_type
    if kind == "Utilization" and "targetAverageUtilization" in source:
        source["targetAverageUtilization"] = round(100 * target)
    elif kind == "Utilization":
        source["target"] = {"type": kind, "averageUtilization": round(100 * target)}
    else:
        amount = quantities({metric.name if metric.name == "memory" else "cpu": target})
        source["target"] = {"type": kind, kind[0].lower() + kind[1:]: next(iter(amount.values()))}
