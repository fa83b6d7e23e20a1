"""What a job asks of any source of history."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from foresail.model.errors import InputError
from foresail.model.history import Histories, History


class Source(Protocol):
    @property
    def title(self) -> str:
        """What a report calls it. Never holds a credential."""

    @property
    def notes(self) -> Sequence[str]:
        """What the user should know of the last read, such as rows dropped or coverage found."""

    def read(self, required: Sequence[str], optional: Sequence[str] = (), *, pods: bool = False) -> Histories:
        """Histories with these columns: one a workload or, with `pods`, one a container and pod."""


@dataclass(frozen=True)
class InMemory:
    """Histories that the caller already holds."""

    histories: Sequence[History]
    title: str = "histories in memory"
    notes: Sequence[str] = ()

    def read(self, required: Sequence[str], optional: Sequence[str] = (), *, pods: bool = False) -> Histories:
        if not self.histories:
            raise InputError("There are no histories. Give at least one.")
        for history in self.histories:
            if missing := [column for column in required if column not in history]:
                raise InputError(f"{history.name} has no '{missing[0]}' column. Add it.")
        return self.histories
