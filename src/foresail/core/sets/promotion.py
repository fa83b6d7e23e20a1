"""What is kept in the cluster of a member's promotion, so that the next leader carries on."""

from dataclasses import dataclass
from typing import Self

from foresail.core.sets.ceiling import OBSERVING, NextLevel
from foresail.core.sets.counts import OwnCount
from foresail.model.status import Status, Time


@dataclass(frozen=True)
class Promotion:
    """When a member was last promoted, and the count that its workload is to get back."""

    time: Time | None = None
    own: OwnCount | None = None

    def own_replicas(self, status: Status | None, current: int) -> int:
        """The count that its owner gave the workload."""
        return self.own.after(status).replicas if self.own else current

    def outside(self, status: Status | None, current: int) -> int:
        """The count that someone else has set since foresail last did, or 0."""
        return self.own.outside(status, current) if self.own else 0

    def after(self, move: NextLevel, status: Status | None, current: int | None, now: float) -> Self:
        """Bring it up to date. `current` is None where another autoscaler owns the count."""
        own = None
        if move.level.stage != "observe" and current is not None:
            own = (self.own or OwnCount(current, status.time if status else 0.0)).after(status)
        return type(self)(None if move.level == OBSERVING else now if move.promoted else self.time, own)
