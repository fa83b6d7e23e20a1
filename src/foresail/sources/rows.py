"""One pass over a table: its rows checked, and filed by series."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from foresail.model.errors import InputError
from foresail.model.history import Floats
from foresail.model.units import DAY, format_duration
from foresail.sources.cells import names
from foresail.sources.columns import KEYS, Layout, units_of
from foresail.sources.spool import Spool
from foresail.sources.tables import LINE, CsvTable, Table, reading
from foresail.sources.times import Clock

MAX_ROWS = 1_000_000_000
MAX_SERIES = 1_000_000
MAX_SPAN = 40 * 365 * DAY
MAX_VALUE = 1e18


class Series(NamedTuple):
    """What a file does not say is empty."""

    namespace: str
    workload: str
    container: str
    pod: str


@dataclass
class Rows:
    """A table's rows, each as its time in milliseconds and then the layout's values."""

    table: Table
    layout: Layout
    clock: Clock
    labels: dict[Series, Mapping[str, str]] = field(default_factory=dict)
    """As of each series' latest row."""
    measured: set[str] = field(default_factory=set)
    """The roles that have a known value somewhere."""

    def __post_init__(self) -> None:
        self.spool: Spool[Series] = Spool(1 + len(self.layout.values))
        self._labelled_at: dict[Series, float] = {}
        self._series: dict[tuple[str, ...], Series] = {}
        self._ends: list[tuple[float, int]] = []
        self._count = 0
        self._check_count(self.table.length or 0)
        with reading(self.table.path):
            for batch in self.table.batches(self.layout.columns):
                self._add(batch)
        if not self._count:
            raise InputError(f"{self.table.path} has no rows. Give a file with history in it.")

    def _add(self, batch: pl.DataFrame) -> None:
        if (untimed := batch[self.layout.time].is_null()).any():  # such as a row of units below the header
            cells = pl.selectors.by_name(*self.layout.measured).cast(pl.String).str.contains("^[0-9.]")
            batch = batch.filter(
                ~untimed | batch.select(pl.any_horizontal(cells.fill_null(False))).to_series()
            )
        if batch.is_empty():
            return
        times = self.clock.read(batch).cast(pl.Float64).to_numpy()
        self._check_span(batch, times)
        order, groups = self._group(batch, times)
        keys, counts, blocks = [], [], []
        for index, workload in enumerate(self.layout.workloads or [None]):
            block = np.empty((len(batch), 1 + len(self.layout.values)))
            block[:, 0] = times
            for at, (role, columns) in enumerate(self.layout.values.items(), start=1):
                block[:, at] = self._values(batch, role, columns[index])
            blocks.append(block if order is None else block.take(order, axis=0))
            keys += self._name(groups, workload)
            counts.append(groups["rows"].to_numpy().astype(np.int64))
        self.spool.add(
            keys, np.concatenate(counts), blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
        )
        self._count += len(batch) * len(blocks)
        self._check_count(self._count)

    def _values(self, batch: pl.DataFrame, role: str, column: str) -> Floats:
        values = self.table.numbers(batch, column, units_of(role)).to_numpy()
        least = 1e-12 if role == "capacity" else 0
        if not least <= np.fmin.reduce(values) <= np.fmax.reduce(values) <= MAX_VALUE:
            values = np.where(np.isinf(values), np.nan, values)
            for wrong, cause in (
                (values < 0, "negative"),
                (values < least, "zero"),
                (values > MAX_VALUE, "too large"),
            ):
                advice = f"is {cause}, which {role} cannot be. Correct it, or leave the cell empty."
                self.table.refuse(batch, pl.Series(wrong), column, advice)
        if role not in self.measured and not np.isnan(values).all():
            self.measured.add(role)
        return values

    def _group(self, batch: pl.DataFrame, times: Floats) -> tuple[np.ndarray | None, pl.DataFrame]:
        """The order that brings each series' rows together, if they are not; and a row for each series."""
        keys, labels = self.layout.keys, self.layout.labels
        if "workload" in keys:
            named = batch[keys["workload"]]
            nameless = named.is_null() | (named == "") if named.dtype == pl.String else named.is_null()
            self.table.refuse(batch, nameless, named.name, "names no workload. Fill it in.")
        cells = {role: batch[column] for role, column in keys.items()}
        cells |= {f"label {role}": batch[column] for role, column in labels.items()}
        frame = pl.DataFrame({"time": times, **cells}).with_row_index("row")
        latest = [pl.selectors.starts_with("label ").get(pl.col("time").arg_max()), pl.col("time").max()]
        groups = frame.group_by(list(keys) or pl.lit(0)).agg(
            "row", *(latest if labels else ()), rows=pl.len()
        )
        absent = (pl.lit("").alias(role) for role in KEYS if role not in keys)
        groups = groups.with_columns(
            *(self._text(groups[role]).fill_null("").alias(role) for role in cells), *absent
        )
        groups = groups.sort(KEYS)
        order = groups["row"].explode()
        return None if order.is_sorted() else order.to_numpy(), groups

    def _name(self, groups: pl.DataFrame, workload: str | None) -> list[Series]:
        named = (
            groups.with_columns(workload=pl.lit(self._text(pl.Series([workload]))[0])) if workload else groups
        )
        rows = named.select(KEYS).rows()
        self._series.update((row, Series(*row)) for row in rows if row not in self._series)
        keys = [self._series[row] for row in rows]
        if roles := self.layout.labels:
            described = groups.select("time", *(groups[f"label {role}"] for role in roles)).rows()
            for key, (time, *values) in zip(keys, described, strict=True):
                if time >= self._labelled_at.get(key, time):
                    self._labelled_at[key] = time
                    self.labels[key] = {
                        role: value for role, value in zip(roles, values, strict=True) if value
                    }
        return keys

    def _text(self, cells: pl.Series) -> pl.Series:
        return names(cells, from_csv=isinstance(self.table, CsvTable))

    def _check_count(self, rows: int) -> None:
        for count, most, what in ((rows, MAX_ROWS, "rows"), (len(self.spool), MAX_SERIES, "series")):
            if count > most:
                raise InputError(f"{self.table.path} has more than the limit of {most:,} {what}. Split it.")

    def _check_span(self, batch: pl.DataFrame, times: Floats) -> None:
        ends = sorted(
            [*self._ends, *((times[at], batch[LINE][int(at)]) for at in (times.argmin(), times.argmax()))]
        )
        self._ends = (first, first_line), (last, last_line) = [ends[0], ends[-1]]
        if (span := (last - first) / 1000) > MAX_SPAN:
            raise InputError(
                f"{self.table.place(first_line)} and {self.table.place(last_line)} are "
                f"{format_duration(span)} apart; the limit is 40 years. Correct the stray time."
            )
