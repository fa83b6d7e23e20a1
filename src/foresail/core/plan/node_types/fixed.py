"""The instance type for a pool whose number of nodes is set by hand."""

from foresail.core.plan.node_types.advice import (
    LEAST_GAIN,
    NodeGroupSize,
    Retyping,
    check_pods,
    group_maximum,
    group_types,
    must_fit,
)
from foresail.model.cluster import Cluster
from foresail.nodes.catalogue import Catalogue
from foresail.nodes.pools import pool_of
from foresail.place.consolidate.reserve import Reserve
from foresail.place.needs import NodesNeeded
from foresail.place.pools.demand import Homes, demand_of
from foresail.place.pools.node_group import cheapest_group
from foresail.place.pools.simulator import PoolSimulator


def retype_fixed(
    catalogue: Catalogue, today: Cluster, need: NodesNeeded, homes: Homes, reserve: Reserve
) -> tuple[Retyping | None, NodesNeeded]:
    """Find a type that holds the pool's part of a packing for less. Also return the packing on that type."""
    name = catalogue.pool.name
    kept = [node for node in need.nodes if pool_of(node) == name]
    bill = sum(node.cost for node in kept)
    todays = must_fit(demand_of(today, name, homes, None).pods, catalogue)
    demand = demand_of(need.after, name, homes, None).beside(todays)
    candidates = catalogue.shortlist(catalogue.replacements, 1)
    simulator = PoolSimulator(
        need.after, demand, catalogue.nodes([*{*catalogue.running} - {*candidates}, *candidates])
    )
    check_pods(simulator)
    candidates = group_types(catalogue, simulator, candidates)
    group = cheapest_group(need, simulator, catalogue, candidates, reserve, bill * (1 - LEAST_GAIN))
    if not group or [group.instance] == list(catalogue.running):
        return None, need
    instance, nodes, packing = group
    # An autoscaler that was not seen may run it all the same, and must still be able to grow it.
    size = NodeGroupSize(nodes, nodes, max(nodes, group_maximum(catalogue, instance, need.after, homes, {})))
    saving = bill - nodes * catalogue.price(instance)
    return Retyping([instance], {instance: nodes}, saving, len(kept) - nodes, simulator, size), packing
