"""Packs each stage of a plan onto the nodes that no autoscaler runs, or onto new servers."""

import functools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from foresail.core.plan.peaks import Counts, by_usable_nodes, each_at_its_peak, fewer, heaviest
from foresail.core.plan.stages import PlanStage, PlanStages
from foresail.model.cluster import Cluster
from foresail.model.orders import ServerType
from foresail.model.pods import Ref
from foresail.place.consolidate.reserve import Reserve
from foresail.place.needs import NodesNeeded, nodes_needed
from foresail.place.plan import Plan
from foresail.place.schedulable import machines


@dataclass(frozen=True)
class PackedStages:
    """Each at its peak, but for `hours`."""

    today: NodesNeeded
    merged: NodesNeeded
    scaled: NodesNeeded
    hours: Sequence[NodesNeeded]
    """The last stage in each hour of the day."""


def pack_stages(
    cluster: Cluster,
    stages: PlanStages,
    shares: Mapping[Ref, float],
    servers: Sequence[ServerType],
    reserve: Reserve,
) -> PackedStages:
    """Pack onto the servers or, without any, onto the cluster's nodes.

    `shares` has the part of each workload that is to be packed. The rest runs in autoscaled pools.
    """
    if not (servers or machines(cluster)):
        nothing = NodesNeeded((), 0, (), {}, 0, (), Plan(()), {}, cluster)
        return PackedStages(nothing, nothing, nothing, [nothing] * 24)
    places = [place for place, ref in enumerate(stages.today.refs) if shares[ref]]
    refs = [stages.today.refs[place] for place in places]
    sizes = [server.allocatable for server in servers] or [node.allocatable for node in machines(cluster)]
    pools = [list(range(len(refs)))] if servers else by_usable_nodes(cluster, refs)

    @functools.cache
    def pack(stage: PlanStage, counts: Counts) -> NodesNeeded:
        replicas: Counter[Ref] = Counter()
        for ref, count in zip(refs, counts, strict=True):
            replicas[ref] += math.ceil(count * shares[ref])
        return nodes_needed(
            cluster, requests=stage.requests, replicas=replicas, servers=servers, reserve=reserve
        )

    today, merged, scaled = (
        pack(stage, each_at_its_peak([stage.setups[place] for place in places], pools, sizes))
        for stage in stages
    )
    scaled = min(merged, scaled, key=_cost)
    if not places:
        return PackedStages(today, merged, scaled, [scaled] * 24)
    pods = max(len(cluster.pods), sum(workload.replicas for workload in cluster.workloads))
    by_hour = fewer(heaviest([stages.scaled.setups[place] for place in places], sizes), pods)
    # The peak's nodes hold any hour, even one that a quick packing does worse on.
    hours = [min(pack(stages.scaled, counts), scaled, key=_cost) for counts in by_hour]
    return PackedStages(today, merged, scaled, hours)


def _cost(need: NodesNeeded) -> float:
    return sum(node.cost for node in need.nodes)
