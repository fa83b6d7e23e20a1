"""The times for which each of a container's sizes held."""

import itertools
from typing import NamedTuple

import numpy as np

from foresail.model.history import Floats, History, carry_forward
from foresail.model.units import HOUR
from foresail.size.evidence.changes import SAME, Allocation
from foresail.size.usage import Usage

ROLLOUT = HOUR
"""Pods of both sizes may run for this long, and a size may be recorded this late."""
MAX_CHANGES = 10
"""A size that changes more often than this is set live, and not by reviews."""


class SizePeriod(NamedTuple):
    """The rows `[begin:end]` of a history."""

    begin: int
    end: int
    size: Allocation


def size_periods(usage: Usage, resource: str) -> list[SizePeriod]:
    """Split a history by the size that held. There are none if it never changed, or is set live."""
    names = (f"{resource}_request", f"{resource}_limit")
    amounts = [_amounts(usage, name) for name in names]
    if not 1 < max(map(len, amounts)) <= MAX_CHANGES + 1:
        return []
    sizes = np.array([_newest(usage, name, own) for name, own in zip(names, amounts, strict=True)])
    moved = ~np.isclose(sizes[:, 1:], sizes[:, :-1], rtol=SAME, atol=0)
    edges = [0, *(np.flatnonzero(moved.any(axis=0)) + 1).tolist(), sizes.shape[1]]
    periods: list[SizePeriod] = []
    for begin, end in itertools.pairwise(edges):
        period = SizePeriod(begin, end, Allocation(*(float(amount) or None for amount in sizes[:, begin])))
        if len(periods) > 1 and (begin - periods[-1].begin) * usage.history.step <= ROLLOUT:
            # So short a stay is part of a rollout, unless it is a cut that was undone.
            if periods[-2].size != period.size:
                period = period._replace(begin=periods.pop().begin)
            elif not periods[-1].size.below(period.size):
                periods.pop()
                period = period._replace(begin=periods.pop().begin)
        periods.append(period)
    return periods if len(periods) <= MAX_CHANGES + 1 else []


def _amounts(usage: Usage, name: str) -> Floats:
    """Each value that a request or a limit has had."""
    found = [np.empty(0)]
    for values in (pod[name] for pod in usage.pods if name in pod):
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        found.append(values if low < high else np.array([low]))
    amounts = np.unique(np.concatenate(found))
    return amounts[~np.isnan(amounts)]


def _newest(usage: Usage, name: str, amounts: Floats) -> Floats:
    """Return a request or a limit in each row, or zero for none. Of several, it is the one that came last.

    The largest over the pods would hide a cut whose new pods crash, since the old ones then stay.
    """
    rows = np.arange(len(usage.history))
    if not len(amounts):
        return np.zeros(len(rows))
    in_use = np.zeros((len(amounts), len(rows)), bool)
    for pod in (pod for pod in usage.pods if name in pod):
        in_use[:, rows_of(pod, usage.history)] |= pod[name] == amounts[:, None]
    seen = in_use.any(axis=0)
    since = np.maximum.accumulate(np.where(in_use | ~seen, 0, rows + 1), axis=1)
    values = np.where(seen, amounts[np.where(in_use, since, -1).argmax(axis=0)], np.nan)
    return carry_forward(carry_forward(values)[::-1])[::-1]


def rows_of(pod: History, whole: History) -> slice:
    first = round((pod.start - whole.start) / whole.step)
    return slice(first, first + len(pod))
