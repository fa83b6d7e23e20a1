"""What followed each change of a container's size.

The times at two sizes are compared at the same load, so that a busier week is not blamed on a cut.
"""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from foresail.model.history import Bools, Floats, History, carry_forward
from foresail.model.pods import CPU, MEMORY
from foresail.model.policies import Hpa
from foresail.model.resources import RESOURCES
from foresail.model.units import DAY, HOUR, MINUTE
from foresail.size.evidence.changes import SizeChange, Symptom, Trouble
from foresail.size.evidence.periods import ROLLOUT, SizePeriod, rows_of, size_periods
from foresail.size.evidence.pressure import AT_LIMIT, THROTTLED
from foresail.size.policy import column
from foresail.size.usage import Usage

RESTART = 10 * MINUTE
"""The CPU used this near to an OOM kill is that of a crash and a start, and not load."""
MIN_COMPARED = 6 * HOUR
HIGHER_LOAD = 1.1
"""A load this many times the highest at the other size has nothing to be compared with."""
WORSE = 2
"""Kills and throttling count once they are this many times what the load explains."""
MORE_PODS = 1.2
LOAD_BANDS = 20


def size_changes(
    usages: Mapping[str, Usage], name: str, hpa: Hpa | None, risk: float, capacity: float
) -> Iterator[SizeChange]:
    """Yield a container's latest change of each resource, and any earlier one that shows a size to harm."""
    comparison = _Comparison(usages, usages[name], hpa, risk)
    for resource in RESOURCES:
        periods = size_periods(usages[name], resource)
        for old, new in itertools.pairwise(periods):
            change = comparison.change(resource, old, new, periods[-1])
            needed = change.needed_replicas(capacity)
            change = replace(change, troubles=tuple(each for each in change.troubles if each not in needed))
            if change.latest or change.harms:
                yield change


def _total(usage: Usage, resource: str, grid: History) -> Floats:
    """What all pods of a container used together, in the rows of `grid`."""
    history = usage.history
    if "pods" in history:
        total = np.full(len(history), np.nan)
        for pod in usage.pods:
            rows = total[rows_of(pod, history)]
            np.copyto(rows, np.nan_to_num(rows) + pod[resource], where=~np.isnan(pod[resource]))
    else:
        total = history[resource] * history.columns.get("replicas", 1)
    alone = History(history.workload, history.start, history.step, {resource: total})
    return alone.on_grid(grid.start, len(grid))[resource]


@dataclass(frozen=True)
class _Comparison:
    """One container's times at different sizes."""

    usages: Mapping[str, Usage]
    usage: Usage
    hpa: Hpa | None
    risk: float

    def change(self, resource: str, old: SizePeriod, new: SizePeriod, last: SizePeriod) -> SizeChange:
        history, cut = self.usage.history, new.size.below(old.size)
        small, large = (new, old) if cut else (old, new)
        troubles = self._troubles(resource, small, large) if small.size.below(large.size) else ()
        # The same size has since run for a day without trouble, so the cause was another.
        retried = last is not small and last.size.within(small.size) and self._lasted(last, DAY)
        if retried and all(trouble.explained for trouble in self._troubles(resource, last, large)):
            troubles = ()
        pods, rows = self._pods[new.begin : new.end], self._settled(large)
        seen, expected = self._at_same_load(self._pods, self._settled(new), self._settled(old))
        scales = self._scales(resource, small) and self._comparable(old) and len(seen) > 0
        rows = rows & (self._pods > 0)
        busiest = sum(self._carried(usage, CPU, rows, 1 - self.risk) for usage in self.usages.values())
        fewest = np.quantile(self._pods[rows], 0.01) if rows.any() else math.inf
        # Above its minimum, an HPA holds each pod at about its trigger, but for bursts that it lags behind.
        above = rows & (self._pods > fewest)
        scaled_out = bool(np.count_nonzero(above) > 0.05 * np.count_nonzero(rows))
        rows, share = (above, 0.75) if scaled_out else (rows, 0.99)
        return SizeChange(
            resource,
            history.start + new.begin * history.step,
            history.start + new.end * history.step,
            old.size,
            new.size,
            latest=new is last,
            pods=None if np.isnan(pods).all() else float(np.nanmean(pods)),
            extra_pods=float((seen - self._at_least_min(expected, seen)).mean()) if scales else 0.0,
            troubles=troubles,
            unseen=self._unseen(resource, small, large),
            carried={
                name: self._carried(usage, resource, rows, share) for name, usage in self.usages.items()
            },
            scaled_out=scaled_out,
            busiest=busiest,
        )

    def _troubles(self, resource: str, small: SizePeriod, large: SizePeriod) -> tuple[Trouble, ...]:
        if not self._comparable(large):
            return ()
        own = self._kills(small, large) if resource == MEMORY else self._throttling(small, large)
        extra = self._replicas(small, large) if self._scales(resource, small) else None
        return tuple(filter(None, (own, extra)))

    def _unseen(self, resource: str, small: SizePeriod, large: SizePeriod) -> tuple[Symptom, ...]:
        history = self.usage.history.rows(small.begin, small.end)
        recorded: dict[Symptom, Floats] = (
            {"OOM kills": column(history, "oom_kills")}
            if resource == MEMORY
            else {"extra replicas": self._pods[small.begin : small.end]}
        )
        if resource == CPU and small.size.limit:
            recorded["throttling"] = column(history, "throttled")
        return tuple(
            symptom
            for symptom, values in recorded.items()
            if np.isnan(values).all() or not self._comparable(large)
        )

    def _kills(self, small: SizePeriod, large: SizePeriod) -> Trouble | None:
        kills, rows, others = (
            np.nan_to_num(column(self.usage.history, "oom_kills")),
            *self._both(small, large),
        )
        expected = float(kills[others].mean() * (small.end - small.begin))
        usual = rows & ~(self._load > self._highest_load(others))
        # A limit under what it used before kills at any load.
        too_low = np.fmax.reduce(self.usage.history[MEMORY][others]) > (small.size.limit or math.inf)
        for counted, explained in ((rows if too_low else usual, False), (rows, True)):
            if (seen := float(kills[counted].sum())) >= 1 and seen > WORSE * expected:
                return Trouble("OOM kills", seen, expected, explained)
        return None

    def _throttling(self, small: SizePeriod, large: SizePeriod) -> Trouble | None:
        history, (rows, others) = self.usage.history, self._both(small, large)
        limits = np.where(rows, small.size.limit or math.inf, large.size.limit or math.inf)
        throttled = (column(history, "throttled") >= THROTTLED) | (history[CPU] >= AT_LIMIT * limits)
        hurt = throttled.astype(np.float64)
        # One bad minute is a large share of a first hour.
        length = max(small.end - small.begin, MIN_COMPARED / history.step)
        seen, expected = self._at_same_load(hurt, rows, others)
        if seen.sum() > max(self.risk * length, WORSE * expected.sum()):
            return Trouble("throttling", float(seen.mean()), float(expected.mean()), explained=False)
        if hurt[rows].sum() > max(self.risk, WORSE * hurt[others].mean()) * length:
            return Trouble("throttling", float(hurt[rows].mean()), float(hurt[others].mean()), explained=True)
        return None

    def _replicas(self, small: SizePeriod, large: SizePeriod) -> Trouble | None:
        rows, others, step = self._settled(small), self._settled(large), self.usage.history.step
        # Only if they lasted to the end: someone may have mended the HPA's target since.
        for counted in (rows & (np.arange(len(rows)) >= small.end - DAY / step), rows):
            seen, expected = self._at_same_load(self._pods, counted, others)
            expected = self._at_least_min(expected, seen)
            if len(seen) * step < ROLLOUT or seen.mean() < max(
                MORE_PODS * expected.mean(), 0.5 + expected.mean()
            ):
                return None
        return Trouble("extra replicas", float(seen.mean()), float(expected.mean()), explained=False)

    def _at_same_load(self, values: Floats, rows: Bools, others: Bools) -> tuple[Floats, Floats]:
        """Return the values in `rows`, and beside each the mean of those in `others` at about its load.

        Rows at a higher load than `others` ever had are left out.
        """
        known = ~np.isnan(values) & ~np.isnan(self._load)
        if not (others := others & known).any():
            return np.empty(0), np.empty(0)
        loads, rows = self._load[others], rows & known & (self._load <= self._highest_load(others))
        tops = np.unique(np.quantile(loads, np.linspace(0, 1, LOAD_BANDS + 1)[1:], method="lower"))
        bands = np.searchsorted(tops, loads)
        means = np.bincount(bands, values[others]) / np.bincount(bands)
        return values[rows], means[np.minimum(np.searchsorted(tops, self._load[rows]), len(tops) - 1)]

    def _at_least_min(self, expected: Floats, seen: Floats) -> Floats:
        """Allow for an HPA's minimum that someone has raised."""
        return np.maximum(expected, np.minimum(seen, self.hpa.min if self.hpa else 0))

    def _scales(self, resource: str, small: SizePeriod) -> bool:
        """Whether an autoscaler may divide by this request, rather than a person set the count."""
        if self.hpa and self.hpa.metrics:
            watched = ((metric.name, metric.target_type) for metric in self.hpa.metrics)
            return (resource, "Utilization") in watched
        at_size = Usage(self.usage.history.rows(small.begin, small.end), ())
        return resource == CPU and (self.hpa is not None or at_size.was_autoscaled())

    def _carried(self, usage: Usage, resource: str, rows: Bools, share: float) -> float:
        each = _total(usage, resource, self.usage.history)[rows] / self._pods[rows]
        return 0.0 if np.isnan(each).all() else float(np.nanquantile(each, share))

    def _highest_load(self, rows: Bools) -> float:
        return HIGHER_LOAD * float(np.fmax.reduce(self._load[rows]))

    def _both(self, small: SizePeriod, large: SizePeriod) -> tuple[Bools, Bools]:
        """Every row at the smaller size, where harm may come at once, and the settled ones at the larger."""
        return self._rows(small.begin, small.end), self._settled(large)

    def _settled(self, period: SizePeriod) -> Bools:
        margin, length = math.ceil(ROLLOUT / self.usage.history.step), len(self.usage.history)
        return self._rows(
            period.begin + margin * (period.begin > 0), period.end - margin * (period.end < length)
        )

    def _rows(self, begin: int, end: int) -> Bools:
        places = np.arange(len(self.usage.history))
        return (places >= begin) & (places < end)

    def _comparable(self, period: SizePeriod) -> bool:
        measured = self._settled(period) & ~np.isnan(self.usage.history[MEMORY])
        return bool(np.count_nonzero(measured) * self.usage.history.step >= MIN_COMPARED) or (
            self._lasted(period, DAY) and bool(measured.any())  # as a job's runs are
        )

    def _lasted(self, period: SizePeriod, seconds: float) -> bool:
        return (period.end - period.begin) * self.usage.history.step >= seconds

    @cached_property
    def _pods(self) -> Floats:
        history = self.usage.history
        return column(history, "pods" if "pods" in history else "replicas")

    @cached_property
    def _load(self) -> Floats:
        """The CPU of all its pods. Around an OOM kill, it is what it was before."""
        history = self.usage.history
        load, reach = _total(self.usage, CPU, history), math.ceil(RESTART / history.step)
        kills = np.convolve(column(history, "oom_kills") > 0, np.ones(2 * reach + 1))[reach:-reach] > 0
        return np.where(kills, carry_forward(np.where(kills, np.nan, load)), load)
