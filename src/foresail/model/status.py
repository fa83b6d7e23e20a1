"""What the live controller says of one workload. It is stored in the cluster, so fields may only be added."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import BeforeValidator, PlainSerializer

Stage = Literal["observe", "up", "full"]
PROMOTABLE = "Promotable"
"""The condition that says whether the stage after the one asked for is safe, or what it lacks."""


def format_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def parse_time(time: str | float) -> float:
    return datetime.fromisoformat(time).timestamp() if isinstance(time, str) else time


Time = Annotated[float, BeforeValidator(parse_time), PlainSerializer(format_time)]
"""Seconds since 1970, stored as text."""


@dataclass(frozen=True)
class RelaxedTarget:
    """A relaxed target: the load on one replica at which another autoscaler is to act."""

    load: float
    request: float
    """The CPU request of a replica, which a utilisation is a share of."""


@dataclass(frozen=True)
class ScaleAction:
    """What foresail writes: a count or, where another autoscaler owns the count, that one's settings."""

    replicas: int
    """The count, or the other autoscaler's minimum."""
    backstop: RelaxedTarget | None = None
    """None leaves the other autoscaler its own target."""


@dataclass(frozen=True)
class WriteHistory:
    """What the next leader must know in order not to fight whoever else writes to the workload."""

    known: ScaleAction | None = None
    """What was last in force. Anything else is someone else's doing."""
    written: Time = 0.0
    overwritten: Time = 0.0
    raised: bool = False
    """Whether that outside write added replicas."""
    reversals: int = 0
    """How many of foresail's writes in a row were soon undone."""
    writer: str = ""
    """Who made the last outside write, if the platform says."""


@dataclass(frozen=True)
class Condition:
    type: str
    ok: bool
    reason: str
    """One word, for programs."""
    message: str = ""
    since: Time = 0.0


@dataclass(frozen=True)
class Change:
    """A write that was made or, in the `observe` stage, one that would have been."""

    time: Time
    before: int
    after: int
    reason: str
    applied: bool


@dataclass(frozen=True)
class Score:
    """How foresail's counts turned out, beside the counts that really ran: means over the measured steps."""

    since: Time
    steps: int = 0
    replicas: float = 0.0
    overload: float = 0.0
    actual_replicas: float = 0.0
    actual_overload: float = 0.0
    proves: str = ""
    """A digest of the settings and signals that it is a record of."""
    peak: int = 0
    """The most replicas that were wanted. A maximum below it would have given another record."""

    def add(self, memory: float, **step: float) -> Self:
        """Return the score after one more step. Steps fade once there are more than `memory`."""
        steps = self.steps + 1
        weight = 1 / min(steps, memory)
        means = {name: (mean := getattr(self, name)) + (new - mean) * weight for name, new in step.items()}
        return replace(self, steps=steps, **means)


@dataclass(frozen=True)
class Proof:
    """A load that each pod has carried without trouble, and that counts as its capacity."""

    load: float
    ceiling: float
    """What it was before foresail first removed replicas on the strength of it."""
    request: float
    """The CPU request of those pods."""
    build: str
    """A digest of their images and their CPU."""
    time: Time
    """When history showed it, or when it became stale."""
    stale: str = ""
    """Why it no longer counts, if it does not."""
    shaped_until: Time = 0.0
    """Until then, history holds steps in which foresail removed replicas."""


@dataclass(frozen=True)
class Status:
    workload: str
    target: str
    revision: str
    """The version of the workload's settings that this describes."""
    stage: Stage
    """The stage in force, which may be below the one asked for."""
    policy: str
    current: int
    wanted: int | None
    reason: str
    time: Time
    conditions: tuple[Condition, ...] = ()
    changes: tuple[Change, ...] = ()
    """The last few, oldest first."""
    score: Score | None = None
    memory: WriteHistory = WriteHistory()
    proof: Proof | None = None

    @property
    def troubles(self) -> list[Condition]:
        """The conditions that need a look. Observing is a choice, and not being promotable no fault."""
        return [
            condition
            for condition in self.conditions
            if not condition.ok and condition.reason != "Observing" and condition.type != PROMOTABLE
        ]

    def condition(self, kind: str) -> Condition | None:
        return next((condition for condition in self.conditions if condition.type == kind), None)


@dataclass(frozen=True)
class Overview:
    """Every workload's status, and where it comes from."""

    title: str
    statuses: tuple[Status, ...]
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Audit:
    """One workload's journal, replayed."""

    workload: str
    decisions: int
    replayed: int
    """Those that follow a checkpoint which is still kept, and which this version wrote."""
    different: int
    changes: tuple[Change, ...]


class Event(NamedTuple):
    reason: str
    message: str
    warning: bool = False
