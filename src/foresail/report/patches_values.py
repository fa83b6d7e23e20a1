"""Patches as Helm values, or as an override for a Swarm stack."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from foresail.model.cluster_pods import CPU, MEMORY, Resources
from foresail.model.units import MIB
from foresail.report.patches_data import Patch, as_yaml, file_name

TARGET_KEYS = {CPU: "targetCPUUtilizationPercentage", MEMORY: "targetMemoryUtilizationPercentage"}


def helm_files(patches: Sequence[Patch]) -> dict[str, str]:
    """A file for each workload, with the keys that `helm create` gives a chart."""
    files: dict[str, str] = {}
    for patch in patches:
        usage = f"Values for {patch.workload.id}. Check that your chart uses these keys: Helm ignores others."
        names = patch.workload.namespace, patch.workload.name
        if values := _values(patch):
            files[file_name(files, "values", *names)] = as_yaml(values, [usage, *patch.reasons])
        if patch.autoscaler:
            files[file_name(files, *names, "autoscaler")] = as_yaml(
                patch.autoscaler_manifest(), patch.reasons
            )
    return files


def stack_files(patches: Sequence[Patch]) -> dict[str, str]:
    """A file for each stack."""
    stacks: dict[str, list[Patch]] = {}
    for patch in patches:
        stacks.setdefault(patch.workload.stack, []).append(patch)
    files: dict[str, str] = {}
    for stack, some in stacks.items():
        name = file_name(files, stack or "stack", "override")
        services = {one.workload.name.removeprefix(f"{stack}_"): {"deploy": _deploy(one)} for one in some}
        usage = f"Deploy it after your own file: docker stack deploy -c FILE -c {name} {stack or 'STACK'}"
        reasons = [f"{one.workload.name}: {reason}" for one in some for reason in one.reasons]
        version = next(
            ({"version": one.workload.api_version} for one in some if one.workload.api_version), {}
        )
        same = (
            [] if version else ["If your file has a `version` line, repeat it here: Docker wants them equal."]
        )
        files[name] = as_yaml({**version, "services": services}, [usage, *same, *reasons])
    return files


def _values(patch: Patch) -> dict[str, Any]:
    containers = patch.workload.written
    apps = [one.name for one in containers if one.role == "app"]
    main = patch.workload.name if patch.workload.name in apps else apps[0]
    values: dict[str, Any] = {} if patch.replicas is None else {"replicaCount": patch.replicas}
    for container in containers:
        if resources := patch.resources(container.name):
            own = values if container.name == main else values.setdefault(container.name, {})
            own["resources"] = resources
    if patch.hpa and patch.changes_hpa:
        scaling = {"minReplicas": patch.hpa_min, "maxReplicas": patch.hpa_max}
        for place, target in patch.hpa_targets.items():
            metric = patch.hpa.metrics[place]
            if metric.target_type == "Utilization":
                scaling[TARGET_KEYS[metric.name]] = round(100 * target)
        values["autoscaling"] = {key: count for key, count in scaling.items() if count is not None}
    return values | ({"affinity": dict(patch.affinity)} if patch.affinity else {})


def _deploy(patch: Patch) -> dict[str, Any]:
    """Docker replaces `reservations` and `limits` whole, so what does not change is repeated."""
    deploy: dict[str, Any] = {} if patch.replicas is None else {"replicas": patch.replicas}
    container = patch.workload.template.containers[0]
    sides = ("reservations", container.requests, patch.requests), ("limits", container.limits, patch.limits)
    for side, old, new in sides:
        if changed := new.get(container.name):
            deploy.setdefault("resources", {})[side] = _docker_amounts({**old, **changed})
    return deploy | ({"labels": _labels("foresail", patch.autoscaler)} if patch.autoscaler else {})


def _labels(prefix: str, tree: object) -> dict[str, str]:
    if not isinstance(tree, Mapping):
        return {prefix: str(tree)}
    return {
        name: text for key, part in tree.items() for name, text in _labels(f"{prefix}.{key}", part).items()
    }


def _docker_amounts(amounts: Resources) -> dict[str, str]:
    """Docker's M is a mebibyte."""
    cpus = {"cpus": f"{amounts[CPU]:g}"} if amounts.get(CPU) else {}
    return cpus | ({"memory": f"{math.ceil(amounts[MEMORY] / MIB)}M"} if amounts.get(MEMORY) else {})
