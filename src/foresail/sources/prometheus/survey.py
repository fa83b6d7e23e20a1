"""A first, cheap look at what a Prometheus holds."""

from dataclasses import dataclass

import numpy as np

from foresail.model.errors import InputError
from foresail.model.units import DAY, HOUR, MINUTE
from foresail.sources.prometheus.client import Client, TooLargeError
from foresail.sources.prometheus.matrix import Series
from foresail.sources.prometheus.promql import CONTAINERS, TASKS, Scope

CPU = "container_cpu_usage_seconds_total"
CLUSTER_LABELS = ("cluster", "cluster_name", "k8s_cluster_name")


@dataclass(frozen=True)
class Survey:
    swarm: bool
    samples_an_hour: float
    """Of the containers' CPU, at the busiest time seen."""


def survey(client: Client, kubernetes: Scope, swarm: Scope, start: float, end: float) -> Survey | None:
    """None if no container was measured. It looks at all of the window only if a sample of it is empty."""
    span = end - start
    for window, every in ((min(span, 10 * MINUTE), DAY), (min(span, HOUR), HOUR)):
        for scope, matchers in ((kubernetes, CONTAINERS), (swarm, TASKS)):
            found, seconds = _count(
                client, scope.select(CPU, *matchers), end - span // every * every, end, every, window
            )
            if found:
                _check_one_cluster(client, found)
                busiest = np.nansum([series.values for series in found], axis=0).max()
                return Survey(matchers is TASKS, float(busiest) * HOUR / seconds)
    return None


def _count(
    client: Client, selector: str, start: float, end: float, every: float, window: float
) -> tuple[list[Series], int]:
    seconds = max(1, round(window))
    query = f"sum by ({', '.join(CLUSTER_LABELS)}) (count_over_time({selector}[{seconds}s]))"
    try:
        return client.range(query, start, end, every), seconds
    except TooLargeError:
        if start == end:
            raise
        return _count(client, selector, end, end, every, window)


def _check_one_cluster(client: Client, found: list[Series]) -> None:
    """Workloads of the same name in two clusters would be added together."""
    for label in CLUSTER_LABELS:
        if len(names := sorted({series.labels[label] for series in found if label in series.labels})) > 1:
            raise InputError(
                f"{client.access.address} holds several clusters: {', '.join(names[:10])}. "
                f"Choose one, as in --match {label}={names[0]}."
            )
