"""The replica counts to pack: each pool's peak, and the heaviest day of each hour."""

import functools
import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from foresail.core.plan.setup import WEEK_SHAPE, Setup
from foresail.model.cluster import Cluster
from foresail.model.history import Floats
from foresail.model.pods import CPU, DISK, MEMORY, PodSpec, Ref, Resources
from foresail.model.resources import RESOURCES
from foresail.model.scheduling import SchedulingRules
from foresail.place.schedulable import machines
from foresail.place.unknowns import confined, is_sized

PODS_TO_PACK = 30_000
"""Over all hours together."""

Counts = tuple[int, ...]
"""Replicas, in the order of the plan's workloads."""


def _fills(setups: Sequence[Setup], sizes: Sequence[Resources]) -> tuple[Floats, Floats]:
    """The counts through the week, by setup; and the share of the nodes that they fill, by resource."""
    counts = np.array([setup.hourly for setup in setups])
    fills = np.zeros((2, *WEEK_SHAPE))
    for fill, resource in zip(fills, RESOURCES, strict=True):
        if room := sum(size.get(resource, 0) for size in sizes):
            fill += np.tensordot([setup.pod.requests.get(resource, 0) / room for setup in setups], counts, 1)
    return counts.astype(int), fills


def heaviest(setups: Sequence[Setup], sizes: Sequence[Resources]) -> list[tuple[float, Counts]]:
    """For each hour of the day, the fill and the counts of the weekday that then fills the most nodes."""
    counts, fills = _fills(setups, sizes)
    fill = fills.max(axis=0)
    return [
        (float(fill[day, hour]), tuple(counts[:, day, hour].tolist()))
        for hour, day in enumerate(fill.argmax(axis=0))
    ]


def by_usable_nodes(cluster: Cluster, refs: Sequence[Ref]) -> list[list[int]]:
    """The places of these workloads, grouped by the nodes that their pods may use."""
    cluster = confined(cluster)
    templates = {workload.ref: workload.template for workload in cluster.workloads}

    @functools.cache
    def usable(rules: SchedulingRules) -> tuple[bool, ...]:
        return tuple(
            rules.selects(node.facts) and not rules.untolerated(node.taints) for node in machines(cluster)
        )

    pools = defaultdict(list)
    for place, ref in enumerate(refs):
        pools[usable(SchedulingRules(templates[ref].rules.nodes, templates[ref].rules.tolerations))].append(
            place
        )
    return list(pools.values())


def each_at_its_peak(
    setups: Sequence[Setup], pools: Sequence[Sequence[int]], sizes: Sequence[Resources]
) -> Counts:
    """Choose counts that put each pool at its own peak.

    A pool that is quiet at the cluster's peak still needs its nodes at its own, in CPU and in memory.
    """
    peak = np.array([setup.hourly.max() if _needs_more_than_room(setup.pod) else 0 for setup in setups], int)
    for pool in map(list, pools):
        counts, fills = _fills([setups[place] for place in pool], sizes)
        for fill in fills:
            peak[pool] = np.maximum(peak[pool], counts.reshape(len(pool), -1)[:, fill.argmax()])
    return tuple(peak.tolist())


def _needs_more_than_room(pod: PodSpec) -> bool:
    """Whether its own peak may take more nodes than its pool's does, whatever its CPU and memory."""
    rules, devices = pod.rules, pod.requests.keys() - {CPU, MEMORY, DISK}
    return bool(devices or rules.anti_affinity or rules.host_ports or rules.max_per_node or not is_sized(pod))


def fewer(hours: Sequence[tuple[float, Counts]], present: int) -> list[Counts]:
    """The counts to pack for each hour. In a large cluster, hours of like fill share the heaviest's."""
    ranked = sorted(set(hours), reverse=True)
    packings = max(3, PODS_TO_PACK // max(1, present, sum(ranked[0][1])))
    width = math.ceil(len(ranked) / packings)
    return [ranked[ranked.index(hour) // width * width][1] for hour in hours]
