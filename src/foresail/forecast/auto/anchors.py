"""Simple forecasts, called anchors, among which the network chooses: each is a quantile of some past rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from foresail.forecast.calendar import SATURDAY, weekday
from foresail.forecast.weights import Singles
from foresail.model.history import Bools, Floats, Ints
from foresail.model.units import DAY, HOUR, MINUTE, WEEK

LEVELS = np.array([0.1, 0.5, 0.9], np.float32)
RECENT = ((20 * MINUTE, 3), (2 * HOUR, 8), (8 * HOUR, 12), (DAY, 16), (3 * DAY, 24), (2 * WEEK, 48))
"""Spans before the origin, each in seconds and in its least count of rows."""
NEAR, WIDE = 12 * MINUTE, 80 * MINUTE


def scattered(count: int) -> Floats:
    """Points in [0, 1) that cover it evenly yet keep step with no period."""
    return (0.5 + np.arange(count) * 0.6180339887498949) % 1


class Pool(NamedTuple):
    low: Singles
    middle: Singles
    high: Singles


@dataclass(frozen=True, eq=False)
class Series:
    """Load in units of its mean. An origin is the count of rows seen; a target is the row to forecast."""

    load: Singles
    step: float
    local: Floats
    """The local clock in seconds, for each row and on to the last target."""
    period: float
    """In rows: the period to follow besides the hour, the day and the week."""

    def rows(self, seconds: float, least: int = 1) -> float:
        return max(seconds / self.step, least)

    @cached_property
    def weekend(self) -> Bools:
        return np.asarray(weekday(np.floor(self.local / DAY).astype(np.int64)) >= SATURDAY)

    @cached_property
    def _shift(self) -> Ints:
        """Rows by which the clock has been put forward."""
        return np.rint((self.local - self.local[0]) / self.step - np.arange(len(self.local))).astype(np.int64)

    @cached_property
    def _padded(self) -> Singles:
        return np.pad(self.load, 1, constant_values=np.nan)

    def at(self, rows: Ints) -> Singles:
        """Unknown outside the history."""
        return self._padded.take(rows + 1, mode="clip")

    def seen(self, origins: Ints, rows: Ints) -> Singles:
        """The load at each origin's own rows, unknown from that origin on."""
        return self.at(np.where(rows < origins[:, None], rows, -1))

    def cycles(self, origins: Ints, targets: Ints, period: float, count: int) -> Ints:
        """For each target, the latest rows before its origin that are at the same point of the period."""
        first = np.floor((targets - origins + 0.5) / period) + 1
        return targets[:, None] - np.rint((first[:, None] + np.arange(count)) * period).astype(np.int64)

    def days(self, origins: Ints, targets: Ints, seconds: float, count: int) -> Ints:
        """As `cycles`, by the local clock, on which a day may have 23 or 25 hours."""
        rows = self.cycles(origins, targets, self.rows(seconds), count)
        if not self._shift.any():
            return rows
        now = self._shift.take(targets, mode="clip")[:, None]
        guess = rows + now - self._shift.take(rows, mode="clip")
        return rows + now - self._shift.take(guess, mode="clip")

    def around(self, origins: Ints, rows: Ints, seconds: float, least: int, taps: int) -> Singles:
        """The load at some rows within that many seconds of each of these: `taps` columns for each."""
        reach = round(self.rows(seconds, least))
        if taps >= 2 * reach + 1:
            offsets = np.arange(-reach, reach + 1)[None]
        else:
            spots = (np.arange(taps) + scattered(rows.shape[1] * taps).reshape(-1, taps)) / taps
            offsets = np.floor(spots * (2 * reach + 1)).astype(np.int64) - reach
        return self.seen(origins, (rows[:, :, None] + offsets).reshape(len(rows), -1))


def pool(values: Singles, fallback: Pool) -> Pool:
    """Each row's quantiles at `LEVELS`, or the fallback's where it has no known value."""
    ordered, width = np.sort(values, axis=1), values.shape[1]
    known = np.full(len(ordered), width, np.float32)
    gappy = np.flatnonzero(np.isnan(ordered[:, -1]))
    known[gappy] = np.isnan(ordered[gappy]).argmax(axis=1)
    place = np.maximum(np.minimum(LEVELS[:, None] * (known + 0.4) - 0.7, known - 1), 0)
    below, flat = np.floor(place), ordered.ravel()
    index = below.astype(np.int64) + np.arange(0, flat.size, width)
    low, high = flat[index], flat[index + (place > below)]
    return Pool(*np.where(known > 0, low + (high - low) * (place - below), fallback))


def anchors(series: Series, origins: Ints, targets: Ints) -> tuple[list[Pool], list[Singles]]:
    """Forecasts of each target from its origin: those with three quantiles, and those with one value."""
    starts, which = np.unique(origins, return_inverse=True)
    recent = [Pool(*(part[which] for part in one)) for one in _recent(series, starts)]
    last, today = series.at(origins - 1), recent[3]

    def exactly(rows: Ints, fallback: Pool) -> Pool:
        return pool(series.seen(origins, rows), fallback)

    days, weeks = series.days(origins, targets, DAY, 21), series.days(origins, targets, WEEK, 4)
    wide = pool(series.around(origins, days[:, :7], WIDE, 2, 9), today)
    wide_yesterday = pool(series.around(origins, days[:, :1], WIDE, 3, 16), wide)
    near = pool(series.around(origins, days[:, :7], NEAR, 1, 7), wide)
    yesterday, alike, week_ago = _profiles(series, origins, targets, near)
    same_time = exactly(days[:, :7], near)
    near_weeks = pool(series.around(origins, weeks, NEAR, 1, 7), alike)
    hours = series.cycles(origins, targets, series.rows(HOUR), 48)
    cycles = series.cycles(origins, targets, series.period, 32)
    hourly, cyclic = exactly(hours, today), exactly(cycles, today)
    exact_alike = exactly(_alike(series, targets, days), same_time)
    pools = [*recent, wide, wide_yesterday, near, yesterday, alike, same_time, exact_alike, near_weeks]
    pools += [exactly(days, same_time), hourly, cyclic]
    pools += [exactly(hours[:, :8], hourly), exactly(cycles[:, :6], cyclic)]
    followed, *moved = _following(series, starts, which, (yesterday, alike, week_ago))
    points = [
        np.where(np.isnan(last), recent[0].middle, last),
        week_ago.middle,
        exactly(days[:, :1], same_time).middle,
        exactly(days[:, :3], same_time).middle,
        exactly(weeks, exact_alike).middle,
        exactly(cycles[:, :1], cyclic).middle,
        # A job's detail, laid over the day's slow shape.
        hourly.middle - today.middle + wide.middle,
        cyclic.middle - today.middle + wide.middle,
        same_time.middle - near.middle + followed.middle,
        same_time.middle - recent[4].middle + recent[2].middle,
        *(value for one in moved for value in one),
    ]
    return [*pools, followed], points


def _recent(series: Series, origins: Ints) -> list[Pool]:
    pools = [Pool(*np.ones((3, len(origins)), np.float32))]
    for seconds, least in reversed(RECENT):
        span = np.minimum(series.rows(seconds, least), origins)
        ages = (span[:, None] * scattered(377)).astype(np.int64)
        pools.append(pool(series.at(origins[:, None] - 1 - ages), pools[-1]))
    return pools[:0:-1]


def _alike(series: Series, targets: Ints, days: Ints) -> Ints:
    """The latest of these rows that are, like the target, on a weekend or not."""
    differs = series.weekend.take(days[:, :14], mode="clip") != series.weekend.take(targets, mode="clip")[:, None]
    order = np.argsort(differs, axis=1, kind="stable")[:, :5]
    return np.where(np.take_along_axis(differs, order, 1), -len(series.local), np.take_along_axis(days, order, 1))


def _profiles(series: Series, origins: Ints, targets: Ints, fallback: Pool) -> tuple[Pool, Pool, Pool]:
    """The load about this time yesterday, on days of the same kind, and a week ago."""
    days = series.days(origins, targets, DAY, 14)
    alike = pool(series.around(origins, _alike(series, targets, days), NEAR, 1, 7), fallback)
    yesterday = pool(series.around(origins, days[:, :1], NEAR, 2, 16), alike)
    week_ago = pool(series.around(origins, series.days(origins, targets, WEEK, 1), NEAR, 2, 16), alike)
    return yesterday, alike, week_ago


def _following(series: Series, starts: Ints, which: Ints, profiles: tuple[Pool, Pool, Pool]) -> list[Pool]:
    """Profiles moved by how far the load has lately stood from them.

    First the profile of alike days with the quantiles of its errors; then each profile scaled to the last
    moments, hours and day; last, each shifted to the last moments.
    """
    spans = ((series.rows(6 * MINUTE, 2), 5), (series.rows(3 * HOUR, 6), 16), (series.rows(DAY, 8), 48))
    ages = np.concatenate([span * scattered(count) for span, count in spans]).astype(np.int64)
    parts = np.split(np.arange(len(ages)), np.cumsum([count for _, count in spans[:-1]]))
    rows = starts[:, None] - 1 - ages
    actual, unknown = series.at(rows), Pool(*np.full((3, rows.size), np.nan, np.float32))
    expected = np.stack([one.middle for one in _profiles(series, rows.ravel(), rows.ravel(), unknown)])
    expected = expected.reshape(3, *rows.shape)
    ratios = np.stack([_ratio(actual[:, part], expected[:, :, part]) for part in parts], axis=1)
    middles = np.stack([one.middle for one in profiles])
    scaled = middles[:, None] * ratios[:, :, which]
    nothing = Pool(*np.zeros((3, 3 * len(starts)), np.float32))
    shifts = pool((actual - expected)[:, :, parts[0]].reshape(3 * len(starts), -1), nothing).middle
    # Noise grows with the load, about as its square root.
    usual = expected[1][:, parts[2]] * ratios[1, 2][:, None]
    errors = (actual[:, parts[2]] - usual) / np.sqrt(usual + 0.05)
    spread = np.array(pool(errors, Pool(*np.zeros((3, len(starts)), np.float32))))[:, which]
    followed = Pool(*(scaled[1, 2] + spread * np.sqrt(scaled[1, 2] + 0.05)))
    return [followed, *(Pool(*one) for one in scaled), Pool(*(middles + shifts.reshape(3, -1)[:, which]))]


def _ratio(actual: Singles, expected: Singles) -> Singles:
    """Of the load to what was expected, with single spikes and dips held near the typical error."""
    errors = (actual - expected).reshape(-1, actual.shape[1])
    low, _, high = pool(errors, Pool(*np.zeros((3, len(errors)), np.float32)))
    errors = np.clip(errors, low[:, None], high[:, None]).reshape(expected.shape)
    total = np.nansum(np.where(np.isnan(errors), np.nan, expected), axis=2)
    return np.asarray(np.clip(1 + np.nansum(errors, axis=2) / (total + 0.01), 0, 8))
