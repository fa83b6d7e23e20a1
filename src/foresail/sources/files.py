"""History from a file, or from a folder of Parquet files."""

import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby, islice
from pathlib import Path
from typing import Any

from foresail.model.cluster import Cluster
from foresail.model.cluster_rules import Labels
from foresail.model.errors import InputError
from foresail.model.history import Floats, Histories, History
from foresail.model.units import DAY
from foresail.sources.capacity import EVIDENCE, with_capacity
from foresail.sources.columns import LABELS, Header, Layout
from foresail.sources.combine import pods_of, workload_of
from foresail.sources.exported import Exported, read_exported, rows_in_scope
from foresail.sources.formats import open_history
from foresail.sources.grid import Grid, Repairs, in_time_order, looks_cumulative
from foresail.sources.present import cluster_of, workload_labels
from foresail.sources.rows import Rows, Series
from foresail.sources.selection import EVERY_WORKLOAD, Selection
from foresail.sources.source import MissingColumnError, Stream, only
from foresail.sources.times import DATE_ORDERS, Clock, time_zone


@dataclass
class HistoryFile:
    path: Path
    columns: Mapping[str, str] = field(default_factory=dict)
    """The file's column for a role, such as `{"load": "Requests"}`. Each match of a `*` is a workload."""
    dates: str | None = None
    """`day-first` or `month-first`, for dates that could be either."""
    timezone: str = "UTC"
    """The zone of times that state none."""
    step: float | None = None
    """In seconds. By default, each workload's own."""
    latency_slo: float | None = None
    selection: Selection = EVERY_WORKLOAD

    def __post_init__(self) -> None:
        self.path = Path(self.path)
        self._remarks: list[str] = []
        self._repairs = Repairs()
        if self.step is not None and not 0.001 <= self.step <= 31 * DAY:
            raise InputError("--step must be from 1ms to 31d. Change it.")
        if self.dates not in (None, *DATE_ORDERS):
            raise InputError(f"'{self.dates}' is no order of dates. Choose {' or '.join(DATE_ORDERS)}.")

    @property
    def title(self) -> str:
        return self.path.resolve().name

    @property
    def notes(self) -> Sequence[str]:
        counted = {
            "times have rows with different values; the highest were kept.": self._repairs.conflicting,
            "rows were merged into a shared step. A shorter --step keeps them.": self._repairs.merged,
            "loads only ever rise. If they are counters, save their rate instead.": self._repairs.cumulative,
        }
        return [*self._remarks, *(f"{count:,} {text}" for text, count in counted.items() if count)]

    @property
    def objects(self) -> Sequence[Any]:
        return self._exported.objects if self._exported else ()

    @cached_property
    def cluster(self) -> Cluster | None:
        """Only an exported file knows it."""
        return cluster_of(self.objects)

    def read(self, required: Sequence[str], optional: Sequence[str] = (), *, pods: bool = False) -> Histories:
        table = open_history(self.path, self.columns, self.step)
        self._remarks = list(self._exported.notes if self._exported else ())
        if self._exported:
            table = rows_in_scope(self.path, self._exported, pods=pods)
        layout = self._layout(Header(table, self.columns), required, optional, pods=pods)
        clock = Clock(table, layout.time, time_zone(self.timezone), self.dates, list(layout.keys.values()))
        rows = Rows(table, layout, clock)
        for role in (role if role in layout.values or role != "load" else "cpu" for role in required):
            if role in layout.values and role not in rows.measured:
                raise MissingColumnError(f"{self.path} has no known value of '{role}'. Fill the column in.")
        chosen = self._choose(rows)

        def histories() -> Iterator[History]:
            self._repairs = Repairs()
            for name, group in groupby(rows.spool, lambda series: series[0][:2]):
                if name in chosen:
                    parts = self._on_grid(rows, dict(group))
                    for history in parts if pods else [self._whole(parts, (*required, *optional))]:
                        if "load" in history and looks_cumulative(history["load"]):
                            self._repairs.cumulative += 1
                        yield only(history, required, optional)

        return Stream(histories, sum(key[:2] in chosen for key in rows.spool.keys) if pods else len(chosen))

    @cached_property
    def _exported(self) -> Exported | None:
        return read_exported(self.path)

    def _layout(
        self, header: Header, required: Sequence[str], optional: Sequence[str], *, pods: bool
    ) -> Layout:
        labels = [requirement.key for requirement in self.selection.requirements]
        derived, needed = [], []
        if not pods and header.find("pod"):
            derived += ["replicas"]
        if not pods and "load" in (*required, *optional) and not header.find("load") and header.find("cpu"):
            self._remarks.append(f"{self.title} has no load column, so load is the CPU of all pods together.")
            derived, needed = [*derived, "load", "capacity"], ["cpu"]
            optional = [*optional, *EVIDENCE]
        needed += [role for role in required if role not in derived]
        return header.layout(needed, [*optional, *derived], labels)

    def _choose(self, rows: Rows) -> set[tuple[str, str]]:
        workloads: dict[tuple[str, str], Labels] = {}
        known = workload_labels(self.cluster) if self.selection.selector else {}
        for key in rows.spool.keys:
            name = key.namespace, key.workload
            workloads[name] = {**workloads.get(name, known.get(name, {})), **rows.labels.get(key, {})}
        chosen = self.selection.choose(workloads, self.title)
        self._remarks += islice(_near_twins(sorted(chosen)), 5)
        return chosen

    def _on_grid(self, rows: Rows, series: dict[Series, Floats]) -> list[History]:
        roles, first, conflicts = list(rows.layout.values), next(iter(series)), self._repairs.conflicting
        series = {key: in_time_order(values, self._repairs) for key, values in series.items()}
        conflicts = self._repairs.conflicting - conflicts
        if "load" in roles and not first.pod and conflicts > max(10, sum(map(len, series.values())) / 2):
            raise InputError(
                f"{self.path}: most times of '{first.workload}' have rows with different loads. Name the "
                "column that tells them apart: --column pod=NAME to add them up, or --column workload=NAME."
            )
        grid = Grid.of(list(series.values()), self.step and self.step * 1000)
        grid.check_size(f"{self.path}: '{first.workload}'", list(series.values()))
        parts = []
        for key, values in series.items():
            start, columns = grid.place(values, roles, self._repairs)
            labels = {role: text for role, text in key._asdict().items() if text and role != "workload"}
            labels |= {role: text for role, text in rows.labels.get(key, {}).items() if role in LABELS}
            parts.append(self._described(History(key.workload, start, grid.step / 1000, columns, labels)))
        return parts

    def _described(self, history: History) -> History:
        return (
            replace(history, found=self._exported.found.get(history.name, {})) if self._exported else history
        )

    def _whole(self, parts: list[History], wanted: Sequence[str]) -> History:
        from_cpu = "load" in wanted and "load" not in parts[0] and "cpu" in parts[0]
        if len(parts) == 1 and not from_cpu and "pod" not in parts[0].labels:
            return parts[0]
        workload = workload_of(pods_of(parts), (*wanted, *EVIDENCE))
        if from_cpu:
            workload = replace(workload, labels={**workload.labels, "load_unit": "cores"})
        learns = from_cpu and "capacity" in wanted and "capacity" not in workload
        return with_capacity(workload, self.latency_slo) if learns else workload


def _near_twins(names: Iterable[tuple[str, str]]) -> Iterator[str]:
    """A name that was typed in two ways splits one workload's history."""
    seen: dict[tuple[str, str], str] = {}
    for namespace, name in names:
        plain = unicodedata.normalize("NFKC", name).casefold().strip(" .")
        if (twin := seen.setdefault((namespace, plain), name)) != name:
            yield f"'{twin}' and '{name}' are read as two workloads. If they are one, spell them alike."
