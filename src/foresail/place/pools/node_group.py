"""The one instance type, and the number of nodes, with which a node group would cost least."""

import heapq
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, islice
from typing import NamedTuple

from foresail.model.cluster import Cluster, Node
from foresail.model.pods import total
from foresail.model.resources import RESOURCES
from foresail.model.scheduling import ZONE
from foresail.nodes.catalogue import Catalogue
from foresail.nodes.instance_types import InstanceType
from foresail.nodes.pools import pool_of
from foresail.place.consolidate.drain import belongs_to_node
from foresail.place.consolidate.reserve import Reserve
from foresail.place.fleet import daemon_templates, daemons_for, instance
from foresail.place.needs import NodesNeeded, on_all_nodes
from foresail.place.pools.simulator import PoolSimulator
from foresail.place.unknowns import POOL

PODS_TO_TRY = 20_000
"""Over all tries for one pool."""
_LAST_TRIES = 7
"""These stay with one type and add nodes faster, so that the search ends with an answer."""


class NodeGroup(NamedTuple):
    instance: InstanceType
    nodes: int
    need: NodesNeeded
    """The whole cluster, packed with these nodes in place of the pool's."""


def rounded(catalogue: Catalogue, nodes: float) -> int:
    """Round a count up to one that the group can have. GKE's have the same number in each zone."""
    grain = len(catalogue.zones) if next(iter(catalogue.running)).cloud == "gcp" else 1
    return math.ceil(nodes / grain) * grain


def cheapest_group(
    need: NodesNeeded,
    simulator: PoolSimulator,
    catalogue: Catalogue,
    candidates: Sequence[InstanceType],
    reserve: Reserve,
    ceiling: float,
) -> NodeGroup | None:
    """Find the cheapest nodes of one type that can replace a pool's in this packing, for less than `ceiling`.

    The simulator gives each type's least count. The cheapest are then tried on the whole cluster, under
    every rule and with the reserve, and one that fails is tried again with more nodes.
    """
    spare = reserve.spare * (len(catalogue.pool.nodes) > 1)
    queue = []
    for place, candidate in enumerate(candidates):
        needed = simulator.run(simulator.offers_of([candidate])).sum() + spare
        count = rounded(catalogue, max(needed, catalogue.pool.minimum(spare)))
        queue.append((count * catalogue.price(candidate), place, count))
    heapq.heapify(queue)
    tries = min(40, max(_LAST_TRIES, PODS_TO_TRY // max(1, len(need.after.pods))))
    for left in reversed(range(tries)):
        if not queue or queue[0][0] >= ceiling:
            break
        _, place, count = heapq.heappop(queue)
        tried = on_all_nodes(_replaced(need.after, catalogue, candidate := candidates[place], count), reserve)
        if not (tried.unplaced or tried.short.keys() - (need.short.keys() - {catalogue.pool.name})):
            return NodeGroup(candidate, count, tried)
        room, lacking = (
            catalogue.allocatable(candidate),
            total(entry.pod.requests for entry in tried.unplaced),
        )
        more = max(1, *(lacking.get(key, 0) / room[key] for key in RESOURCES))
        if left < _LAST_TRIES:
            queue, more = [], more + count * 0.01 * (_LAST_TRIES - left)
        count = rounded(catalogue, count + more)
        heapq.heappush(queue, (count * catalogue.price(candidate), place, count))
    return None


def _replaced(cluster: Cluster, catalogue: Catalogue, instance_type: InstanceType, count: int) -> Cluster:
    """Return the cluster with the pool's nodes replaced and their pods waiting."""
    old = {node.name: node for node in cluster.nodes if pool_of(node) == catalogue.pool.name}
    # The cloud chooses the zones that get a node more, so they are taken to be those that need it least.
    busy = Counter(old[pod.node].labels.get(ZONE) for pod in cluster.pods if pod.node in old)
    by_zone = sorted(catalogue.nodes([instance_type]), key=lambda node: busy[node.labels.get(ZONE)])
    new: list[Node] = [
        instance(
            replace(node, labels={**node.labels, POOL: catalogue.pool.name}),
            f"{catalogue.pool.name}-{instance_type.name}-{number}",
        )
        for number, node in enumerate(islice(cycle(by_zone), count))
    ]
    templates = daemon_templates(cluster)
    pods = [
        replace(pod, node=None, pinned="") if pod.node in old else pod
        for pod in cluster.pods
        if not (pod.node in old and belongs_to_node(pod))
    ]
    nodes = (*(node for node in cluster.nodes if node.name not in old), *new)
    return replace(
        cluster,
        nodes=nodes,
        pods=(*pods, *(daemon for node in new for daemon in daemons_for(node, templates))),
    )
