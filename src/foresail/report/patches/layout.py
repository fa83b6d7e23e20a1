"""What every form of patch folder can do, and the Autoscalers that Kubernetes' forms share."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import Any

from foresail.model.cluster import Workload
from foresail.model.pods import Ref
from foresail.report.patches.patch import Patch
from foresail.report.patches.yaml_files import YamlFile, file_name, metadata

AUTOSCALERS = "autoscalers/"
"""Apart from the sizes, which must apply before the controller and its CRD are installed."""
NODES = "nodes/"
"""Apart too, since it replaces nodes and is often kept in another repository."""
INDEX = "kustomization.yaml"
FIRST_STAGE = "observe"


class PatchLayout(ABC):
    """A folder's files, which are read and changed a workload at a time."""

    def __init__(self, files: Mapping[str, YamlFile]) -> None:
        self.files = dict(files)
        self.notes: list[str] = []
        """What the user must know before merging."""
        self.overruled: list[str] = []
        """The workloads whose earlier patch the review contradicts."""

    @property
    @abstractmethod
    def patched(self) -> Collection[Ref]:
        """The workloads that have a patch."""

    def key(self, patch: Patch) -> Ref:
        return patch.ref

    def obstacle(self, patch: Patch) -> str:
        """Why this form cannot hold the patch, if it cannot."""
        return ""

    @abstractmethod
    def read(self, key: Ref, workload: Workload) -> Patch:
        """What the files set, in the terms of the workload as it is now."""

    @abstractmethod
    def put(self, key: Ref, patch: Patch) -> None:
        """Replace what the files set. A patch that changes nothing removes it."""

    @abstractmethod
    def put_autoscaler(self, key: Ref, patch: Patch) -> None: ...

    @abstractmethod
    def finish(self, seen: Collection[Ref]) -> None:
        """Write the files that list the others. `seen` holds every workload and HPA that is known."""

    def moved_autoscalers(self) -> None:
        self.notes.append(
            f"The autoscalers' settings have moved to {AUTOSCALERS}, within the folder. "
            "If they are in use, add that to your deployment in the same commit."
        )


class KubernetesLayout(PatchLayout):
    """Keeps each Autoscaler in a file of its own."""

    def __init__(self, files: Mapping[str, YamlFile]) -> None:
        super().__init__(files)
        self._autoscalers: dict[Ref, str] = {}
        found = [name for name, file in files.items() if _is_autoscaler(file.tree)]
        for name in found:
            file = self.files.pop(name)
            target, namespace = file.tree["spec"]["target"], file.tree["metadata"].get("namespace", "")
            place = AUTOSCALERS + name.removeprefix(AUTOSCALERS)
            self._autoscalers[Ref(target["kind"], namespace, target["name"])] = place
            self.files[place] = file
        if not all(name.startswith(AUTOSCALERS) for name in found):
            self.moved_autoscalers()

    def put_autoscaler(self, key: Ref, patch: Patch) -> None:
        workload = patch.workload
        ref = Ref(workload.kind, key.namespace, workload.name)
        place = self._autoscalers.get(ref)
        earlier = self.files[place].tree if place else {}
        # A stage is raised by a person, and no plan takes that back.
        stage = earlier.get("spec", {}).get("stage", FIRST_STAGE)
        if not patch.autoscaler:
            if place and stage == FIRST_STAGE:
                del self.files[self._autoscalers.pop(ref)]
            return
        name = workload.name
        if any(other[1:] == ref[1:] for other in self._autoscalers):
            name = earlier["metadata"]["name"] if place else f"{name}-{workload.kind.lower()}"
        target = {"apiVersion": workload.api_version or "apps/v1", "kind": workload.kind, "name": ref.name}
        manifest = {
            "apiVersion": "foresail.dev/v1alpha1",
            "kind": "Autoscaler",
            "metadata": metadata(name, ref.namespace),
            "spec": {"target": target, **patch.autoscaler, "stage": stage},
        }
        place = place or file_name(self.files, ref.namespace, name, "autoscaler", folder=AUTOSCALERS)
        self._autoscalers[ref], self.files[place] = place, YamlFile(manifest, [patch.autoscaler_reason])

    def finish(self, seen: Collection[Ref]) -> None:
        if self._autoscalers or AUTOSCALERS + INDEX in self.files:
            names = sorted(name.removeprefix(AUTOSCALERS) for name in self._autoscalers.values())
            usage = "Once the chart is installed, name this folder under `resources:`, or apply it with -k."
            self.files[AUTOSCALERS + INDEX] = YamlFile(kustomization(names), [usage])


def kustomization(resources: list[str]) -> dict[str, Any]:
    return {"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization", "resources": resources}


def _is_autoscaler(tree: object) -> bool:
    return isinstance(tree, dict) and tree.get("kind") == "Autoscaler"
