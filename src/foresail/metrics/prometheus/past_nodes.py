"""The nodes that ran, from the series of kube-state-metrics."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from foresail.clients.prometheus.client import Client
from foresail.clients.prometheus.labels import as_exported
from foresail.clients.prometheus.matrix import Series
from foresail.clients.prometheus.promql import Scope, one_of
from foresail.inventory.kubernetes.nodes import is_serverless
from foresail.model.node_pools import PastNode
from foresail.model.pods import CPU, MEMORY
from foresail.model.resources import GPU
from foresail.model.scheduling import exported_label
from foresail.model.units import MINUTE, WEEK

STEP = 23 * MINUTE
"""It falls on every minute of the hour in turn, so nodes that come for an hourly job are sampled fairly."""
_RESOURCES = {exported_label(name): name for name in (CPU, MEMORY, GPU)}


def read_past_nodes(client: Client, scope: Scope, start: float, end: float) -> list[PastNode]:
    """List each run of each node in the last week. Time in which no node was scraped does not count."""

    def read(metric: str, *matchers: str) -> dict[str, list[Series]]:
        first = end - (min(end - start, WEEK) // STEP) * STEP
        return _by_node(client.range_matrix(scope.select(metric, *matchers), first, end, STEP))

    sizes = read("kube_node_status_allocatable", one_of("resource", _RESOURCES))
    times = {name: np.unique(np.concatenate([series.times for series in own])) for name, own in sizes.items()}
    measured = np.unique(np.concatenate([[], *times.values()]))
    changed = any(len(own) < len(measured) for own in times.values())
    labels, runs = read("kube_node_labels") if changed else {}, []
    for name, own in times.items():
        rows = np.searchsorted(measured, own)
        for run in np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1):
            since, until = run[0] / len(measured), (run[-1] + 1) / len(measured)
            runs.append(_run(name, sizes[name], labels.get(name, []), measured[run[-1]], since, until))
    return [run for run in runs if not is_serverless(run.name, run.labels, [])]


def _by_node(found: Iterable[Series]) -> dict[str, list[Series]]:
    filed = defaultdict(list)
    for series in found:
        if name := as_exported(series.labels).get("node"):
            filed[name].append(series)
    return filed


def _run(
    name: str, sizes: list[Series], labels: list[Series], at: float, since: float, until: float
) -> PastNode:
    """Describe a node as it was at one time, since a later one may reuse its name."""
    marks = {key: value for series in labels if at in series.times for key, value in series.labels.items()}
    return PastNode(
        name,
        {key.removeprefix("label_"): value for key, value in marks.items() if key.startswith("label_")},
        {
            _RESOURCES[series.labels["resource"]]: float(amount)
            for series in sizes
            for amount in series.values[(series.times == at) & (series.values > 0)]
        },
        float(since),
        float(until),
    )
