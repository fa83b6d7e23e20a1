"""What a workload's containers went through, row by row, as far as it bears on the load that they carried."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from foresail.metrics.combine import STARTED, UNREADY
from foresail.model.history import Bools, Floats, History
from foresail.model.units import MINUTE

STOPPING = 2 * MINUTE
"""A pod that is asked to stop is unready until it has. Any longer is a failure."""


class Health(NamedTuple):
    """One value for each row of a workload's history."""

    well: Bools
    """Every pod is known to have been ready, or to be starting or stopping."""
    renewed: Bools
    """A container restarted, was killed or has another image, so that what went before proves nothing."""


def health_of(workload: History, containers: Sequence[History]) -> Health:
    """Judge each row from the rows up to it. Without containers, nothing is known to be well."""
    well, renewed = np.full(len(workload), bool(containers)), np.zeros(len(workload), bool)
    placed = [
        (slice(first := round((part.start - workload.start) / workload.step), first + len(part)), part)
        for part in sorted(containers, key=lambda part: part.start)
    ]
    newest: dict[str, Floats] = defaultdict(lambda: np.full(len(workload), np.nan))
    numbers: dict[str, int] = {}
    for rows, part in placed:
        well[rows] &= ~_is_ailing(part)
        renewed[rows] |= _has_restarted(part)
        if image := part.labels.get("image"):
            newest[part.labels.get("container", "")][rows.start :] = numbers.setdefault(image, len(numbers))
    for images in newest.values():
        renewed[1:] |= np.abs(np.diff(images)) > 0
    for rows, part in placed:  # until a rollout is over, the earlier release carries part of the load
        if image := part.labels.get("image"):
            renewed[rows] |= _runs(part) & (newest[part.labels.get("container", "")][rows] != numbers[image])
    return Health(well, renewed)


def _runs(container: History) -> Bools:
    return ~np.isnan(container["cpu"])


def _is_ailing(container: History) -> Bools:
    """Find the rows in which its pod failed its probe, or in which nothing tells."""
    if UNREADY not in container:
        return _runs(container)
    unready, rows = container[UNREADY], np.arange(len(container))
    last_ready = np.maximum.accumulate(np.where(unready == 0, rows, -1))
    failing = (unready == 1) & (last_ready >= 0) & _runs(container)
    recovered = np.r_[False, failing[:-1] & (unready[1:] == 0)]
    lasting = failing & (rows - last_ready > math.ceil(STOPPING / container.step))
    return np.asarray(recovered | lasting | (np.isnan(unready) & _runs(container)))


def _has_restarted(container: History) -> Bools:
    """Find its restarts. A StatefulSet's pod comes back under its old name, perhaps with another image."""
    none = np.zeros(len(container))
    restarts, kills, started = (
        container.columns.get(name, none) for name in ("restarts", "oom_kills", STARTED)
    )
    ran_before = np.r_[False, np.logical_or.accumulate(_runs(container))[:-1]]
    return np.asarray((restarts > 0) | (kills > 0) | ((started == 1) & ran_before))
