"""A change to one workload, apart from the kind of file that carries it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self

from foresail.model.cluster import Cluster, Workload
from foresail.model.pods import CPU, DISK, MEMORY, Container, Ref
from foresail.model.policies import Hpa, HpaMetric
from foresail.model.units import MIB, format_bytes, format_cores, parse_quantity

NO_CLUSTER = Cluster()
HPA_MIN, HPA_WINDOW = "HPA minimum", "HPA scale-down window"
TUNED = "tuned;"
"""Opens the reason for a value that was tuned."""
Side = Literal["requests", "limits"]
SIDES: tuple[Side, ...] = ("requests", "limits")
Amounts = Mapping[str, float | None]
"""By resource. None removes it."""


class ResourceField(NamedTuple):
    """One number under a container's `resources`."""

    container: str
    side: Side
    resource: str

    def __str__(self) -> str:
        return f"{self.container} {self.resource} {self.side.removesuffix('s')}"

    def of(self, container: Container) -> float | None:
        return (container.requests if self.side == "requests" else container.limits).get(self.resource)

    def change(self, old: float | None, new: float | None, why: str) -> str:
        """Write the comment on a change of this field."""
        before, after = (quantity(self.resource, amount) or "none" for amount in (old, new))
        return f"{self}: {before} -> {after}; {why}"


@dataclass(frozen=True)
class Patch:
    """What to change in one workload. What is left empty stays as it is."""

    workload: Workload
    sizes: Mapping[ResourceField, float | None] = field(default_factory=dict)
    """None removes a limit."""
    replicas: int | None = None
    hpa: Hpa | None = None
    hpa_targets: Mapping[int, float] = field(default_factory=dict)
    """By place in `hpa.metrics`, and in each metric's own terms: a share, or cores."""
    affinity: Mapping[str, Any] = field(default_factory=dict)
    """Merged into the pod's `affinity`, and spelt as Kubernetes spells it. A list replaces the one there."""
    autoscaler: Mapping[str, Any] | None = None
    """The spec of its Autoscaler, without the target. Empty if it is to have none."""
    autoscaler_reason: str = ""
    reasons: Sequence[str] = ()
    """Written above it as comments. Each begins with what it is about, and a colon."""
    reviewed: bool = False
    """Whether its sizes were judged, so that they overrule an earlier patch even where they do not change."""
    enough: Mapping[ResourceField, float] = field(default_factory=dict)
    """The requests that its history last recorded, where they meet its need."""
    declared: bool = True
    """False if only a history describes the workload, so that what it lacks is unknown and not absent."""
    namespace: str = ""
    """Where its history says that it runs, which its manifest may leave out."""
    left_out: str = ""
    """Why a recommended change is not in the patch, if there is one."""
    hpa_min: int | None = None
    hpa_window: int | None = None
    """The scale-down window, in seconds."""
    tuned: bool = False
    """Whether its HPA was tuned, so that a minimum or window which stays overrules an earlier patch too."""
    revised: Sequence[str] = ()
    """Where the folder now differs from `reasons`, because of an earlier patch."""

    @property
    def changes(self) -> bool:
        return self.changes_workload or self.changes_hpa

    @property
    def changes_hpa(self) -> bool:
        return bool(self.hpa_targets) or self.hpa_min is not None or self.hpa_window is not None

    @property
    def changes_workload(self) -> bool:
        return bool(self.sizes or self.affinity) or self.replicas is not None

    @property
    def ref(self) -> Ref:
        """The object that holds the pod's template. The namespace is empty if it is not known."""
        holder = self.workload.template_in or self.workload.ref
        return holder if self.workload.namespace_stated else holder._replace(namespace=self.namespace)

    def amounts(self, container: str, side: Side) -> Amounts:
        return {key.resource: amount for key, amount in self.sizes.items() if key[:2] == (container, side)}

    def resources(self, container: str) -> dict[str, dict[str, str | None]]:
        """A container's changed `resources`, as Kubernetes spells them."""
        return {side: quantities(amounts) for side in SIDES if (amounts := self.amounts(container, side))}

    def leaving_out(self, why: str) -> Self:
        """Return the patch without its changes. A count that was planned for the new size goes with them."""
        if not self.changes:
            return self
        return replace(
            self,
            sizes={},
            replicas=None,
            hpa_targets={},
            hpa_min=None,
            hpa_window=None,
            tuned=False,
            affinity={},
            autoscaler=None,
            reasons=(),
            left_out=why,
        )


def quantity(resource: str, amount: float | None) -> str | None:
    """Format an amount exactly, since rounding a size that is only repeated would change it."""
    if amount is None:
        return None
    if resource == CPU:
        return format_cores(amount)
    whole = math.ceil(amount)
    if resource not in (MEMORY, DISK):
        return str(whole)
    if whole % MIB == 0:
        return format_bytes(whole)
    return f"{whole // 10**6}M" if whole % 10**6 == 0 else str(whole)


def quantities(amounts: Amounts) -> dict[str, str | None]:
    return {resource: quantity(resource, amounts[resource]) for resource in sorted(amounts)}


def sizes_in(container: str, resources: Mapping[str, Any]) -> Iterator[tuple[ResourceField, float | None]]:
    """The reverse of `Patch.resources`."""
    for side in SIDES:
        for resource, text in resources.get(side, {}).items():
            yield (
                ResourceField(container, side, resource),
                None if text is None else parse_quantity(str(text)),
            )


def target_name(metric: HpaMetric) -> str:
    return " ".join(filter(None, ("HPA", metric.container, metric.name, "target")))


def target_change(metric: HpaMetric, old: float, new: float, why: str) -> str:
    """The comment on a new target."""
    return f"{target_name(metric)}: {target_text(metric, old)} -> {target_text(metric, new)}; {why}"


def target_text(metric: HpaMetric, target: float) -> str:
    return f"{target:.0%}" if metric.target_type == "Utilization" else format_cores(target)
