"""One way of running a workload: a pod, and how many of it there are through the week."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from foresail.jobs.rightsize import BYTES_A_CORE
from foresail.model.cluster_pods import CPU, MEMORY, PodSpec
from foresail.model.history import Floats, History
from foresail.model.units import DAY, HOUR
from foresail.simulate.outcome import Outcome

WEEK_SHAPE = (7, 24)


@dataclass(frozen=True, eq=False)
class Setup:
    pod: PodSpec
    replicas: float
    """The mean count."""
    hourly: Floats
    """The highest count in each hour of each day of the week, in UTC."""
    outcome: Outcome | None = None
    assumed: bool = False
    """Whether the counts are those of a usual HPA, for want of the real ones."""

    @classmethod
    def steady(cls, pod: PodSpec, replicas: int, mean: float | None = None) -> Self:
        return cls(pod, replicas if mean is None else mean, np.full(WEEK_SHAPE, float(replicas)))

    def requested(self, resource: str) -> float:
        return self.replicas * self.pod.requests.get(resource, 0)


def weight(pod: PodSpec) -> float:
    """A pod's cost, in cores. Pods without requests all weigh the same."""
    return pod.requests.get(CPU, 0) + pod.requests.get(MEMORY, 0) / BYTES_A_CORE or 1.0


def by_hour(history: History, replicas: Floats, boot: float) -> Floats:
    """The replicas that nodes must be there for: from `boot` before they are asked for, until they go.

    An hour that the history lacks takes the highest count of that hour on other days, or else of any hour.
    """
    begins = history.times
    hourly = np.full(math.prod(WEEK_SHAPE), np.nan)
    for offset in (*np.arange(-boot, 2 * history.step, HOUR), 2 * history.step - 1e-3):
        np.fmax.at(hourly, ((begins + offset + 3 * DAY) // HOUR % len(hourly)).astype(int), replicas)
    week = hourly.reshape(WEEK_SHAPE)
    week = np.where(np.isnan(week), np.fmax.reduce(week, axis=0), week)
    return np.where(np.isnan(week), np.nanmax(replicas), week)
