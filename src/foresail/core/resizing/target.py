"""All that live sizing asks of a platform and of a source of usage."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from foresail.config.spec import Spec
from foresail.core.resizing.state import ResizeState, Sizes
from foresail.model.cluster import Node, Workload
from foresail.model.errors import UnavailableError
from foresail.model.history import History
from foresail.model.pods import Pod, Ref
from foresail.model.status import Event
from foresail.size.constraints import Constraints
from foresail.size.recommend import UNCONSTRAINED


class NotInPlaceError(UnavailableError):
    """The platform will not make this change to a running replica, so asking again is no use."""


@dataclass(frozen=True)
class ResizeTarget:
    """One workload whose sizes are foresail's business, as it stands now."""

    name: str
    """As the loop's `Workload.name`."""
    workload: Workload
    spec: Spec
    state: ResizeState
    pods: Sequence[Pod] = ()
    """One that is terminating counts only for the OOM kill that it may tell of."""
    constraints: Constraints = UNCONSTRAINED
    """An HPA is given as its owner wrote it."""
    revision: str = ""
    """Changes whenever the user edits the spec."""
    paused: bool = False
    changing: bool = False
    """Whether a rollout is under way."""
    rolls: bool = False
    """Whether sizes are written to the workload itself, which then replaces its replicas."""
    admits: bool = False
    """Whether new replicas are given `state.admitted` as they are created."""
    hosts: Sequence[Node] = ()
    """The nodes whose prices count: those that it runs on, or else may run on."""
    enrolled: bool = False
    """Whether a set or a default opted it in."""

    @property
    def living(self) -> list[Pod]:
        return [pod for pod in self.pods if not pod.terminating]


Action = Literal["resize", "restart", "evict", "rollout"]


class ResizeStep(NamedTuple):
    action: Action
    """`restart` is a resize in place that restarts a container. Only `rollout` is without a replica."""
    sizes: Sizes
    replica: Pod | None = None


class Resizer(Protocol):
    """What live sizing needs of a platform.

    Each may raise UnavailableError. Only the leader calls any but `resize_targets`.
    """

    def resize_targets(self) -> Mapping[str, ResizeTarget | Exception]:
        """Return, by name, the workloads that ask for sizing or have a sizing state.

        An error says why one cannot be sized.
        """

    def remember(self, resize_target: ResizeTarget, state: ResizeState, events: Sequence[Event]) -> None:
        """Store it where `resize_targets` and the next leader will find it. It precedes its steps."""

    def keep_triggers(self, resize_target: ResizeTarget, triggers: Mapping[int, float]) -> bool:
        """Give these HPA metrics an absolute target, and the others their own. True if one had none."""

    def blocked_reason(self, resize_target: ResizeTarget, replica: Pod) -> str:
        """Why the platform's disruption budgets do not let this replica go now, if they do not."""

    def act(self, resize_target: ResizeTarget, step: ResizeStep) -> None: ...


class UsageSource(Protocol):
    def usage(self, workloads: Sequence[Ref], start: float, end: float, step: float) -> Iterable[History]:
        """Read usage for each container of each replica, or else of the busiest.

        One workload's come together.

        The columns are those of `size.usage`, the labels `pod` and `container`, and the name is the Ref's.
        """
