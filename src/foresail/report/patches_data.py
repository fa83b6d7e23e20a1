"""A change to one workload, apart from the kind of file that carries it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import yaml

from foresail.model.cluster import Workload
from foresail.model.cluster_pods import CPU, DISK, MEMORY, Resources
from foresail.model.cluster_policies import Hpa
from foresail.model.units import format_bytes, format_cores
from foresail.report.terminal import printable


@dataclass(frozen=True)
class Patch:
    """What to change in one workload. What is left empty stays as it is."""

    workload: Workload
    requests: Mapping[str, Resources] = field(default_factory=dict)
    limits: Mapping[str, Resources] = field(default_factory=dict)
    """By container, then resource."""
    replicas: int | None = None
    hpa: Hpa | None = None
    """The HPA that the next three change."""
    hpa_min: int | None = None
    hpa_max: int | None = None
    hpa_targets: Mapping[int, float] = field(default_factory=dict)
    """By place in `hpa.metrics`: a share for a Utilization target, or else a quantity."""
    affinity: Mapping[str, Any] = field(default_factory=dict)
    """Merged into the pod's `affinity`, and spelt as Kubernetes spells it. A list replaces the one there."""
    autoscaler: Mapping[str, Any] = field(default_factory=dict)
    """The spec of an Autoscaler to create for it, without the target."""
    reasons: Sequence[str] = ()
    """Written above it as comments."""

    @property
    def changes_hpa(self) -> bool:
        return self.hpa is not None and bool(
            self.hpa_targets or self.hpa_min is not None or self.hpa_max is not None
        )

    @property
    def changes_workload(self) -> bool:
        return bool(self.requests or self.limits or self.affinity) or self.replicas is not None

    def metadata(self, name: str) -> dict[str, str]:
        """For an object beside the workload. It states a namespace only if the workload's manifest does."""
        return {"name": name} | (
            {"namespace": self.workload.namespace} if self.workload.namespace_stated else {}
        )

    def autoscaler_manifest(self) -> dict[str, Any]:
        workload = self.workload
        target = {
            "apiVersion": workload.api_version or "apps/v1",
            "kind": workload.kind,
            "name": workload.name,
        }
        head = {
            "apiVersion": "foresail.dev/v1alpha1",
            "kind": "Autoscaler",
            "metadata": self.metadata(workload.name),
        }
        return {**head, "spec": {"target": target, **self.autoscaler}}

    def resources(self, container: str) -> dict[str, dict[str, str]]:
        """A container's changed `resources`, as Kubernetes spells them."""
        sides = {"requests": self.requests.get(container), "limits": self.limits.get(container)}
        return {side: quantities(amounts) for side, amounts in sides.items() if amounts}


def quantities(amounts: Resources) -> dict[str, str]:
    spell = {CPU: format_cores, MEMORY: format_bytes, DISK: format_bytes}
    return {key: spell[key](amount) if key in spell else f"{amount:.0f}" for key, amount in amounts.items()}


def as_yaml(tree: object, comments: Iterable[str] = ()) -> str:
    # YAML also ends a line at U+2028 and U+2029, which would let a name break out of its comment.
    lines = (re.sub("[\u2028\u2029\ufffe\uffff]", " ", printable(comment)) for comment in comments)
    return "".join(f"# {line}\n" for line in lines) + yaml.dump(
        tree, Dumper=yaml.CSafeDumper, sort_keys=False
    )


def file_name(taken: Mapping[str, str], *parts: str) -> str:
    """A name that is safe on any file system, and not yet taken."""
    stem = re.sub(r"[^a-z0-9]+", "-", "-".join(parts).lower()).strip("-")[:150] or "workload"
    names = (f"{stem}{f'-{number}' if number > 1 else ''}.yaml" for number in range(1, len(taken) + 2))
    return next(name for name in names if name not in taken)
