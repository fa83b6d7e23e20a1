"""A change of size that a history recorded, and what followed it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from foresail.model.pods import CPU
from foresail.model.resources import show
from foresail.model.units import format_share

Symptom = Literal["OOM kills", "throttling", "extra replicas"]

SAME = 0.01
"""Sizes within this share are one size, since cAdvisor rounds a limit to pages and periods."""


class Allocation(NamedTuple):
    """A container's request and limit of one resource. None means not set, or not recorded."""

    request: float | None
    limit: float | None

    def below(self, other: "Allocation") -> bool:
        """Whether its request or its limit is lower than the other's."""
        return any(
            own and theirs and own < (1 - SAME) * theirs for own, theirs in zip(self, other, strict=True)
        )

    def within(self, other: "Allocation") -> bool:
        """Whether neither its request nor its limit is higher than the other's."""
        return not other.below(self) and (self.limit is not None or other.limit is None)

    def text(self, resource: str) -> str:
        request = show(resource, self.request) if self.request else "no request"
        return request + (f" (limit {show(resource, self.limit)})" if self.limit else "")


@dataclass(frozen=True)
class Trouble:
    """One symptom at one size, against the same load at another.

    It is a count of kills, a share of the time throttled, or a mean count of pods.
    """

    symptom: Symptom
    seen: float
    expected: float
    explained: bool
    """Whether it came only at a higher load than the other size ever had."""

    def __str__(self) -> str:
        if self.symptom == "OOM kills":
            seen = "an OOM kill" if round(self.seen) == 1 else f"{self.seen:,.0f} OOM kills"
            expected = f"{self.expected:.1f}" if self.expected else "none"
        elif self.symptom == "throttling":
            seen, expected = f"throttling for {format_share(self.seen)} of the time", "none"
            expected = format_share(self.expected) if self.expected else expected
        else:
            seen, expected = f"{self.seen:.1f} replicas", f"{self.expected:.1f}"
        return (
            f"{seen}, at a higher load" if self.explained else f"{seen}, where the load explains {expected}"
        )


@dataclass(frozen=True)
class SizeChange:
    """One change of one container's CPU or memory."""

    resource: str
    at: float
    until: float
    """The next change, or the end of the history."""
    before: Allocation
    after: Allocation
    latest: bool
    """Whether it is still in force at the end of the history."""
    pods: float | None
    """How many ran on average since, if the history tells."""
    extra_pods: float
    """How many of those an autoscaler ran beyond what the same load took before. Negative for fewer."""
    troubles: tuple[Trouble, ...]
    """At the smaller of the two sizes: those that followed a cut, or that a rise ended."""
    unseen: tuple[Symptom, ...]
    """What the history cannot show."""
    carried: Mapping[str, float]
    """By container: how much of this resource a busy pod used, at the larger size."""
    scaled_out: bool
    """Whether the count moved at the larger size, so that `carried` shows the autoscaler's trigger."""
    busiest: float
    """The cores that a pod used at the larger size, but for the risk's share of the time."""

    @property
    def cut(self) -> bool:
        return self.after.below(self.before)

    @property
    def smaller(self) -> Allocation:
        return self.after if self.cut else self.before

    @property
    def larger(self) -> Allocation:
        return self.before if self.cut else self.after

    def needed_replicas(self, capacity: float) -> tuple[Trouble, ...]:
        """Return the extra replicas that are a cure and no harm, since fewer pods passed this capacity."""
        extra = (trouble for trouble in self.troubles if trouble.symptom == "extra replicas")
        return tuple(extra) if self.resource == CPU and self.busiest > capacity else ()

    @property
    def harms(self) -> tuple[Trouble, ...]:
        """The troubles that load does not explain."""
        return tuple(trouble for trouble in self.troubles if not trouble.explained)
