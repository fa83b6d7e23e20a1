"""A folder of patches as Helm values."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace

from foresail.model.cluster import Workload
from foresail.model.pods import CPU, MEMORY, Container, Ref
from foresail.model.policies import Hpa, HpaMetric
from foresail.report.patches.layout import KubernetesLayout
from foresail.report.patches.patch import Patch, sizes_in
from foresail.report.patches.yaml_files import Tree, YamlFile, file_name

TARGET_KEYS = {CPU: "targetCPUUtilizationPercentage", MEMORY: "targetMemoryUtilizationPercentage"}
_CHECK = "Check that your chart uses these keys: Helm ignores others."
_USAGE = re.compile(rf"Values for (?:([A-Z]\w+) )?(?:(.*?)/)?(.*)\. {_CHECK}")


class Helm(KubernetesLayout):
    """A file for each workload, with the keys that `helm create` gives a chart."""

    def __init__(self, files: Mapping[str, YamlFile]) -> None:
        super().__init__(files)
        self._names = {
            Ref(*usage.groups("")): name
            for name, file in files.items()
            for usage in filter(None, map(_USAGE.fullmatch, file.comments[:1]))
        }

    @property
    def patched(self) -> Collection[Ref]:
        return self._names

    def key(self, patch: Patch) -> Ref:
        """Return the key under which a patch is filed.

        A file that does not say its workload's kind is taken over by the first of that name.
        """
        kindless = Ref("", patch.workload.namespace, patch.workload.name)
        if kindless in self._names and patch.ref not in self._names:
            self._names[patch.ref] = self._names.pop(kindless)
        return patch.ref

    def read(self, key: Ref, workload: Workload) -> Patch:
        file = self.files[self._names[key]]
        values = file.tree
        parts = {
            name: part for name, part in values.items() if isinstance(part, dict) and "resources" in part
        }
        parts = {_main(workload): values} | parts
        sizes = dict(
            size for name, part in parts.items() for size in sizes_in(name, part.get("resources", {}))
        )
        scaling = values.get("autoscaling", {})
        metrics = tuple(
            HpaMetric("Resource", resource, "Utilization", scaling[name] / 100)
            for resource, name in TARGET_KEYS.items()
            if name in scaling
        )
        return Patch(
            replace(workload, template=replace(workload.template, containers=tuple(map(Container, parts)))),
            sizes,
            values.get("replicaCount"),
            Hpa(key.name, key, 1, 1, metrics),
            {place: metric.target for place, metric in enumerate(metrics)},
            values.get("affinity", {}),
            reasons=file.comments,
            hpa_min=scaling.get("minReplicas"),
        )

    def obstacle(self, patch: Patch) -> str:
        if patch.hpa and any(patch.hpa.metrics[place].container for place in patch.hpa_targets):
            return (
                "its HPA's target for one container must change too, and the usual chart has no key for that"
            )
        if patch.hpa and any(
            patch.hpa.metrics[place].target_type != "Utilization" for place in patch.hpa_targets
        ):
            return "its HPA's target is an average value, and the usual chart has no key for that"
        if patch.hpa_window is not None:
            # Helm ignores a key that a chart lacks, and the target is not safe without its window.
            return (
                "the usual chart has no key for its HPA's scale-down window; set scale.tune_window to false"
            )
        return ""

    def put(self, key: Ref, patch: Patch) -> None:
        if name := self._names.pop(key, None):
            del self.files[name]
        if values := _values(patch):
            name = self._names[key] = name or file_name(
                self.files, "values", key.namespace or patch.workload.namespace, key.name
            )
            self.files[name] = YamlFile(values, [f"Values for {key.kind} {key}. {_CHECK}", *patch.reasons])


def _main(workload: Workload) -> str:
    """The container that a chart's `resources` are for."""
    apps = [container.name for container in workload.written if container.role == "app"]
    return workload.name if workload.name in apps else apps[0]


def _values(patch: Patch) -> Tree:
    values: Tree = {} if patch.replicas is None else {"replicaCount": patch.replicas}
    for container in patch.workload.written:
        if resources := patch.resources(container.name):
            own = values if container.name == _main(patch.workload) else values.setdefault(container.name, {})
            own["resources"] = resources
    if patch.hpa and patch.hpa_targets:
        values["autoscaling"] = {
            TARGET_KEYS[patch.hpa.metrics[place].name]: round(100 * share)
            for place, share in sorted(patch.hpa_targets.items())
        }
    if patch.hpa_min is not None:
        values.setdefault("autoscaling", {})["minReplicas"] = patch.hpa_min
    return values | ({"affinity": dict(patch.affinity)} if patch.affinity else {})
