"""Whether a history is evidence enough for a cut: recent, long enough, and covering the busy times."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from foresail.model.history import Bools, Floats, History
from foresail.model.units import DAY, HOUR, WEEK, format_day, format_duration
from foresail.size.settings import SizeSettings

HOURS_A_WEEK = 7 * 24
LONGEST_GAP = 3
"""A longer stretch of the week that was never measured may be its busy time. In hours."""
MIN_DAYS = 5
"""On how many days of the week each hour of the day must have been measured."""
CRASH_LOOP = 3
"""A container that restarts this often in an hour is not doing its work."""


@dataclass(frozen=True)
class Lack:
    """What a history lacks for a cut."""

    what: str
    known_at: float | None = None
    """When it will be there if measuring goes on, in seconds since 1970. None if waiting does not help."""

    def __str__(self) -> str:
        if self.known_at is None:
            return self.what
        return f"{self.what}; it will be known on {format_day(self.known_at)}"


@dataclass(frozen=True, eq=False)
class Coverage:
    """When one column was measured while the workload did its work, hour by hour."""

    first_hour: int
    """In hours since 1970."""
    working: Bools
    """The hours that were measured for at least half of their rows."""
    stopped: Bools
    """The hours in which it is known to have run no pod."""
    seconds: float
    """How long it was measured at work, in all."""
    begin: float
    last: float
    """The times of its first and last such row. NaN if there is none."""
    end: float
    """When the history ends."""

    @classmethod
    def of(cls, history: History, column: str) -> Self:
        """Find when a column was measured. Zeros, unready pods and crash loops do not count."""
        measured, first_hour = ~np.isnan(history[column]), int(history.start // HOUR)
        if "unready" in history:
            measured &= history["unready"] != 1
        rows = measured & (history[column] > 0)
        # A quiet service may read zero now and then, but a whole hour of zeros is a dead counter.
        working = (_hourly_mean(history, measured) >= 0.5) & (_hourly_mean(history, rows) > 0)
        if "restarts" in history:
            restarts = _hourly_mean(history, np.nan_to_num(history["restarts"])) * HOUR / history.step
            looping = restarts >= CRASH_LOOP - 1e-9
            working &= ~looping
            rows &= ~looping[(history.times // HOUR).astype(int) - first_hour]
        stopped = np.zeros(len(working), dtype=bool)
        if "replicas" in history:
            idle = history["replicas"] == 0
            stopped = (_hourly_mean(history, idle) > 0) & (_hourly_mean(history, idle | measured) >= 0.5)
        ends = (int(rows.argmax()), len(rows) - 1 - int(rows[::-1].argmax()))
        begin, last = (history.start + row * history.step if rows[row] else math.nan for row in ends)
        seconds = int(np.count_nonzero(rows)) * history.step
        return cls(first_hour, working, stopped, seconds, begin, last, history.start + history.span)

    @classmethod
    def of_all(cls, parts: Sequence[Self]) -> Self:
        """When anything in the input was measured. It takes at least one part."""
        first_hour = min(part.first_hour for part in parts)
        working = np.zeros(max(part.first_hour + len(part.working) for part in parts) - first_hour, bool)
        for part in parts:
            working[part.first_hour - first_hour :][: len(part.working)] |= part.working
        begin = float(np.fmin.reduce([part.begin for part in parts]))
        last = float(np.fmax.reduce([part.last for part in parts]))
        seconds, end = max(part.seconds for part in parts), max(part.end for part in parts)
        return cls(first_hour, working, np.zeros_like(working), seconds, begin, last, end)

    def hours(self, which: Bools) -> set[int]:
        return set((self.first_hour + np.flatnonzero(which)).tolist())


def lacking(
    coverage: Coverage,
    settings: SizeSettings,
    everything: Coverage | None = None,
    *,
    scales_to_zero: bool = False,
) -> Lack | None:
    """What a service's history lacks for a cut, or None if it is evidence enough.

    `everything` is the coverage of the whole input, against whose end "recent" is judged. A service that
    `scales_to_zero` is taken to have been at zero, and not unseen, while others were measured.
    """
    end, wanted = (everything or coverage).end, settings.min_history
    if not coverage.seconds:
        return Lack("it was never measured at work: its usage reads 0, or its pods were not ready")
    hours = coverage.hours(coverage.working | coverage.stopped)
    if scales_to_zero and everything:
        hours |= {hour for hour in everything.hours(everything.working) if hour * HOUR > coverage.begin - DAY}
    accounted_for = max(coverage.last, max(hours, default=0) * HOUR)
    if end - accounted_for > DAY or end - coverage.last > WEEK:
        age = format_duration(end - coverage.last)
        return Lack(f"it was last measured at work {age} before the history ends")
    measured = max(coverage.seconds, (len(hours) - 2) * HOUR)
    if wanted < WEEK:
        missing = wanted - measured
    else:  # less an hour, since the first row has no rate and a retention of a week drops its oldest rows
        missing = wanted - HOUR - (end - min(coverage.begin, min(hours, default=math.inf) * HOUR))
    if missing > 0:
        had, takes = format_duration(measured), format_duration(wanted)
        return Lack(f"{had} measured, and a cut takes {takes}", end + missing)
    recent = [hour for hour in hours if hour * HOUR >= end - 2 * wanted]
    return _busy_times_lacking(recent, end) if wanted >= WEEK else None


def lacking_runs(
    coverage: Coverage, runs: int, settings: SizeSettings, everything: Coverage | None = None
) -> Lack | None:
    """What a job's history lacks for a cut, or None. Its runs must span the week: one day's may be heavy."""
    end, wanted = (everything or coverage).end, settings.min_history
    if not coverage.seconds:
        return Lack("it was never measured at work: its usage reads 0")
    if coverage.seconds < wanted and runs < settings.min_runs:
        return Lack(f"a cut takes {settings.min_runs} runs, not {runs}")
    period = (coverage.last - coverage.begin) / max(1, runs - 1) if runs > 1 else 0.0
    if (age := end - coverage.last) > max(WEEK, 1.5 * period):
        return Lack(f"it last ran {format_duration(age)} before the history ends")
    if wanted >= WEEK and (spanned := coverage.last - coverage.begin + max(period, DAY)) < wanted - HOUR:
        takes = f"its runs span {format_duration(coverage.last - coverage.begin)}, and a cut takes"
        return Lack(f"{takes} {format_duration(wanted)}", end + wanted - spanned)
    return None


def _busy_times_lacking(hours: Sequence[int], end: float) -> Lack | None:
    """Say which hours of the week were not measured, if too many.

    Any hour of the week may be the busy one, so only short and scattered gaps are forgiven.
    """
    week = np.zeros(HOURS_A_WEEK, dtype=bool)
    week[np.array(hours, dtype=int) % HOURS_A_WEEK] = True
    in_long_gap = ~np.any([np.roll(week, -shift) for shift in range(LONGEST_GAP + 1)], axis=0)
    if not in_long_gap.any() and week.reshape(7, 24).sum(axis=0).min() >= MIN_DAYS:
        return None
    wait = ((np.flatnonzero(~week) - int(end // HOUR)) % HOURS_A_WEEK).max() + 1
    unseen = f"{np.count_nonzero(~week)} of the week's {HOURS_A_WEEK} hours were not measured lately"
    return Lack(f"{unseen}, and may be its busy times", end + int(wait) * HOUR)


def _hourly_mean(history: History, values: Floats | Bools) -> Floats:
    """The mean of the rows in each hour. An hour without a row of its own takes the row that spans it."""
    first, last = history.start // HOUR, math.ceil((history.start + history.span) / HOUR) - 1
    edges = (np.arange(first, max(first, last) + 1) * HOUR - history.start) / history.step
    rows = np.clip(np.ceil(edges) if history.step <= HOUR else np.floor(edges), 0, len(values) - 1).astype(
        int
    )
    sums = np.add.reduceat(values, rows, dtype=np.float64)
    return np.asarray(sums / np.maximum(np.diff(rows, append=len(values)), 1))
