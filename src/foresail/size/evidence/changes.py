"""The changes of size that a history recorded, and what followed each.

The times at two sizes are compared at the same load, so that a busier week is not blamed on a cut.
"""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from foresail.model.history import Bools, Floats, History, carry_forward
from foresail.model.pods import CPU, MEMORY
from foresail.model.policies import Hpa
from foresail.model.resources import RESOURCES, show
from foresail.model.units import DAY, HOUR, MINUTE, format_share
from foresail.size.evidence.pressure import AT_LIMIT, THROTTLED
from foresail.size.policy import column
from foresail.size.usage import Usage

Symptom = Literal["OOM kills", "throttling", "extra replicas"]

ROLLOUT = HOUR
"""Pods of both sizes may run for this long, and a size may be recorded this late."""
RESTART = 10 * MINUTE
"""The CPU used this near to an OOM kill is that of a crash and a start, and not load."""
MIN_COMPARED = 6 * HOUR
MAX_CHANGES = 10
"""A size that changes more often than this is set live, and not by reviews."""
SAME = 0.01
"""Sizes within this share are one size, since cAdvisor rounds a limit to pages and periods."""
HIGHER_LOAD = 1.1
"""A load this many times the highest at the other size has nothing to be compared with."""
WORSE = 2
"""Kills and throttling count once they are this many times what the load explains."""
MORE_PODS = 1.2
LOAD_BANDS = 20


class Allocation(NamedTuple):
    """A container's request and limit of one resource. None means not set, or not recorded."""

    request: float | None
    limit: float | None

    def below(self, other: "Allocation") -> bool:
        """Whether its request or its limit is lower than the other's."""
        return any(
            own and theirs and own < (1 - SAME) * theirs for own, theirs in zip(self, other, strict=True)
        )

    def within(self, other: "Allocation") -> bool:
        """Whether neither its request nor its limit is higher than the other's."""
        return not other.below(self) and (self.limit is not None or other.limit is None)

    def text(self, resource: str) -> str:
        request = show(resource, self.request) if self.request else "no request"
        return request + (f" (limit {show(resource, self.limit)})" if self.limit else "")


@dataclass(frozen=True)
class Trouble:
    """One symptom at one size, against the same load at another.

    It is a count of kills, a share of the time throttled, or a mean count of pods.
    """

    symptom: Symptom
    seen: float
    expected: float
    explained: bool
    """Whether it came only at a higher load than the other size ever had."""

    def __str__(self) -> str:
        if self.symptom == "OOM kills":
            seen = "an OOM kill" if round(self.seen) == 1 else f"{self.seen:,.0f} OOM kills"
            expected = f"{self.expected:.1f}" if self.expected else "none"
        elif self.symptom == "throttling":
            seen, expected = f"throttling for {format_share(self.seen)} of the time", "none"
            expected = format_share(self.expected) if self.expected else expected
        else:
            seen, expected = f"{self.seen:.1f} replicas", f"{self.expected:.1f}"
        return (
            f"{seen}, at a higher load" if self.explained else f"{seen}, where the load explains {expected}"
        )


@dataclass(frozen=True)
class SizeChange:
    """One change of one container's CPU or memory."""

    resource: str
    at: float
    until: float
    """The next change, or the end of the history."""
    before: Allocation
    after: Allocation
    latest: bool
    """Whether it is still in force at the end of the history."""
    pods: float | None
    """How many ran on average since, if the history tells."""
    extra_pods: float
    """How many of those an autoscaler ran beyond what the same load took before. Negative for fewer."""
    troubles: tuple[Trouble, ...]
    """At the smaller of the two sizes: those that followed a cut, or that a rise ended."""
    unseen: tuple[Symptom, ...]
    """What the history cannot show."""
    carried: Mapping[str, float]
    """By container: how much of this resource a pod used at most, at the larger size."""
    scaled_out: bool
    """Whether the count moved at the larger size, so that `carried` shows the autoscaler's trigger."""

    @property
    def cut(self) -> bool:
        return self.after.below(self.before)

    @property
    def smaller(self) -> Allocation:
        return self.after if self.cut else self.before

    @property
    def larger(self) -> Allocation:
        return self.before if self.cut else self.after

    @property
    def harms(self) -> tuple[Trouble, ...]:
        """The troubles that load does not explain."""
        return tuple(trouble for trouble in self.troubles if not trouble.explained)


class _Period(NamedTuple):
    begin: int
    end: int
    size: Allocation


def size_changes(
    usages: Mapping[str, Usage], name: str, hpa: Hpa | None, risk: float
) -> Iterator[SizeChange]:
    """Yield a container's latest change of each resource, and any earlier one that shows a size to harm."""
    comparison = _Comparison(usages, usages[name], hpa, risk)
    for resource in RESOURCES:
        periods = _periods(usages[name], resource)
        for old, new in itertools.pairwise(periods if len(periods) <= MAX_CHANGES + 1 else ()):
            change = comparison.change(resource, old, new, periods[-1])
            if change.latest or change.harms:
                yield change


def _periods(usage: Usage, resource: str) -> list[_Period]:
    """Split a history into the times for which one size held. It is empty if the size never changed."""
    names = (f"{resource}_request", f"{resource}_limit")
    if not any(_varies(usage, name) for name in names):
        return []
    sizes = np.array([_of_newest_pod(usage, name) for name in names])
    moved = ~np.isclose(sizes[:, 1:], sizes[:, :-1], rtol=SAME, atol=0)
    edges = [0, *(np.flatnonzero(moved.any(axis=0)) + 1).tolist(), sizes.shape[1]]
    found = [
        _Period(begin, end, Allocation(*(float(amount) or None for amount in sizes[:, begin])))
        for begin, end in itertools.pairwise(edges)
    ]
    periods = found[:1]
    for period in found[1:]:
        last = periods[-1]
        # A step on the way is part of the rollout. A short stay and a return is a cut that was undone.
        passing = (last.end - last.begin) * usage.history.step <= ROLLOUT
        if passing and len(periods) > 1 and periods[-2].size != period.size:
            periods[-1] = period._replace(begin=last.begin)
        else:
            periods.append(period)
    return periods


def _varies(usage: Usage, name: str) -> bool:
    recorded = [pod[name] for pod in usage.pods if name in pod]
    ends = np.array([extreme.reduce(values) for values in recorded for extreme in (np.fmin, np.fmax)])
    return bool(recorded) and bool(np.fmin.reduce(ends) < (1 - SAME) * np.fmax.reduce(ends))


def _of_newest_pod(usage: Usage, name: str) -> Floats:
    """Return a request or a limit in each row, or zero for none.

    The largest over the pods would hide a cut whose new pods crash, since the old ones then stay.
    """
    values = np.full(len(usage.history), np.nan)
    recorded = (pod for pod in usage.pods if name in pod)
    for pod in sorted(recorded, key=lambda pod: pod.start + pod.step * int(np.isnan(pod[name]).argmin())):
        np.copyto(values[_rows_of(pod, usage.history)], pod[name], where=~np.isnan(pod[name]))
    return np.nan_to_num(carry_forward(carry_forward(values)[::-1])[::-1])


def _rows_of(pod: History, whole: History) -> slice:
    first = round((pod.start - whole.start) / whole.step)
    return slice(first, first + len(pod))


def _total(usage: Usage, resource: str, grid: History) -> Floats:
    """What all pods of a container used together, in the rows of `grid`."""
    history = usage.history
    if "pods" in history:
        total = np.full(len(history), np.nan)
        for pod in usage.pods:
            rows = total[_rows_of(pod, history)]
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

    def change(self, resource: str, old: _Period, new: _Period, last: _Period) -> SizeChange:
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
        counts = self._pods[rows & (self._pods > 0)]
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
            carried={name: self._carried(usage, resource, rows) for name, usage in self.usages.items()},
            scaled_out=bool(len(counts) and np.ptp(np.quantile(counts, (0.01, 0.99)))),
        )

    def _troubles(self, resource: str, small: _Period, large: _Period) -> tuple[Trouble, ...]:
        if not self._comparable(large):
            return ()
        own = self._kills(small, large) if resource == MEMORY else self._throttling(small, large)
        extra = self._replicas(small, large) if self._scales(resource, small) else None
        return tuple(filter(None, (own, extra)))

    def _unseen(self, resource: str, small: _Period, large: _Period) -> tuple[Symptom, ...]:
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

    def _kills(self, small: _Period, large: _Period) -> Trouble | None:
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

    def _throttling(self, small: _Period, large: _Period) -> Trouble | None:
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

    def _replicas(self, small: _Period, large: _Period) -> Trouble | None:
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

    def _scales(self, resource: str, small: _Period) -> bool:
        """Whether an autoscaler may divide by this request, rather than a person set the count."""
        if self.hpa and self.hpa.metrics:
            watched = ((metric.name, metric.target_type) for metric in self.hpa.metrics)
            return (resource, "Utilization") in watched
        at_size = Usage(self.usage.history.rows(small.begin, small.end), ())
        return resource == CPU and (self.hpa is not None or at_size.was_autoscaled())

    def _carried(self, usage: Usage, resource: str, rows: Bools) -> float:
        rows = rows & (self._pods > 0)
        each = _total(usage, resource, self.usage.history)[rows] / self._pods[rows]
        return 0.0 if np.isnan(each).all() else float(np.nanquantile(each, 0.99))

    def _highest_load(self, rows: Bools) -> float:
        return HIGHER_LOAD * float(np.fmax.reduce(self._load[rows]))

    def _both(self, small: _Period, large: _Period) -> tuple[Bools, Bools]:
        """Every row at the smaller size, where harm may come at once, and the settled ones at the larger."""
        return self._rows(small.begin, small.end), self._settled(large)

    def _settled(self, period: _Period) -> Bools:
        margin, length = math.ceil(ROLLOUT / self.usage.history.step), len(self.usage.history)
        return self._rows(
            period.begin + margin * (period.begin > 0), period.end - margin * (period.end < length)
        )

    def _rows(self, begin: int, end: int) -> Bools:
        places = np.arange(len(self.usage.history))
        return (places >= begin) & (places < end)

    def _comparable(self, period: _Period) -> bool:
        measured = self._settled(period) & ~np.isnan(self.usage.history[MEMORY])
        return bool(np.count_nonzero(measured) * self.usage.history.step >= MIN_COMPARED) or (
            self._lasted(period, DAY) and bool(measured.any())  # as a job's runs are
        )

    def _lasted(self, period: _Period, seconds: float) -> bool:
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
