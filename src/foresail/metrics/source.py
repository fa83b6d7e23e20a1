"""What a job asks of any source of history."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from foresail.metrics.selection import EVERY_WORKLOAD, Selection
from foresail.model.cluster import Cluster
from foresail.model.errors import InputError
from foresail.model.history import Floats, Histories, History
from foresail.model.node_pools import PastNode


class MissingColumnError(InputError):
    """The source does not measure what was asked for."""


class Source(Protocol):
    """A source of history. The members that have a body are defaults for subclasses."""

    @property
    def title(self) -> str:
        """What a report calls it. Never holds a credential."""

    @property
    def notes(self) -> Sequence[str]:
        """What the user should know of the last read, such as rows dropped or coverage found."""

    @property
    def cluster(self) -> Cluster | None:
        """The whole cluster as it is now, if the source knows it, whichever workloads it is narrowed to."""
        return None

    @property
    def objects(self) -> Sequence[Any]:
        """The objects that `cluster` was built from."""
        return ()

    @property
    def node_prices(self) -> Mapping[str, float]:
        """What OpenCost says that each node costs an hour."""
        return {}

    @property
    def past_nodes(self) -> Sequence[PastNode]:
        """The nodes that ran in the history's last week, if that is known."""
        return ()

    @property
    def selection(self) -> Selection:
        """The workloads that the user asked for."""
        return EVERY_WORKLOAD

    @property
    def generated(self) -> bool:
        """Whether it is the sample, which was not measured."""
        return False

    def read(self, required: Sequence[str], optional: Sequence[str] = (), *, pods: bool = False) -> Histories:
        """Histories with these columns: one a workload or, with `pods`, one a container and pod."""


@dataclass(frozen=True)
class InMemory(Source):
    """Histories that the caller already holds."""

    histories: Sequence[History]
    title: str = "histories in memory"
    notes: Sequence[str] = ()

    def read(self, required: Sequence[str], optional: Sequence[str] = (), *, pods: bool = False) -> Histories:
        if not self.histories:
            raise InputError("There are no histories. Give at least one.")
        for history in self.histories:
            if missing := [column for column in required if column not in history]:
                raise MissingColumnError(f"{history.name} has no '{missing[0]}' column. Add it.")
        return self.histories


@dataclass(frozen=True)
class Stream:
    """Histories that are built anew each time that they are gone through."""

    build: Callable[[], Iterator[History]]
    count: int

    def __iter__(self) -> Iterator[History]:
        return self.build()

    def __len__(self) -> int:
        return self.count


def only(history: History, required: Sequence[str], optional: Sequence[str]) -> History:
    """Return the history with the required columns, and those optional ones of which anything is known."""
    unknown = np.full(len(history), np.nan)
    columns = {name: history.columns.get(name, unknown) for name in required}
    columns |= {name: history[name] for name in optional if name in history and _has_values(history[name])}
    return replace(history, columns=columns or {optional[0]: unknown})


def _has_values(values: Floats) -> bool:
    return not (np.isnan(values[-1]) and np.isnan(values).all())
