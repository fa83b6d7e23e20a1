"""Constrained pods as a bin-packing problem. It leaves out the rules that span nodes, so its bound holds
for the real problem, and its answer is a first draft of it."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from foresail.model.cluster import Node
from foresail.model.history import Floats, Ints
from foresail.model.scheduling import HOSTNAME, PodTerm
from foresail.place.constrained.offerings import NodeOfferings
from foresail.place.packing import Packing, Problem
from foresail.place.packing.problem import LARGEST_AMOUNT
from foresail.place.scheduler.starting import Group, Hints

SHARED_LIMITS = 8
"""Each limit that groups share is one more resource, and many would slow the solver."""


def whole_problem(sizes: Floats, counts: Ints, capacities: Floats) -> tuple[Ints, Ints]:
    """Sizes and capacities as integers, with only CPU and the resources that can run out."""
    limited = (counts @ sizes > 0) & np.isfinite(capacities).any(0)
    limited[0] = True
    sizes, capacities = sizes[:, limited], np.fmin(capacities, counts @ sizes)[:, limited]
    return sizes.astype(np.int64), np.fmin(capacities, LARGEST_AMOUNT).astype(np.int64)


def relaxed(groups: Sequence[Group], offerings: NodeOfferings) -> Problem:
    allowed = np.array([offerings.suits(group.first) for group in groups])
    sizes = np.array([offerings.probe.ask(group.first) for group in groups])
    counts = np.array([len(group.pods) for group in groups])
    most = np.array([group.first.spec.rules.max_per_node or len(group.pods) for group in groups])
    rivals: defaultdict[object, list[int]] = defaultdict(list)
    for index, group in enumerate(groups):
        for claim in exclusive(group, offerings):
            rivals[claim].append(index)
            most[index] = 1
    shared = sorted(
        {tuple(rival) for rival in rivals.values() if len(rival) > 1},
        key=lambda pattern: -counts[list(pattern)].sum(),
    )
    columns = np.zeros((len(groups), len(shared := shared[:SHARED_LIMITS])))
    for column, members in enumerate(shared):
        columns[list(members), column] = 1
    capacities = np.hstack([offerings.room(), np.ones((len(offerings.offers), len(shared)))])
    whole_sizes, whole_capacities = whole_problem(np.hstack([sizes, columns]), counts, capacities)
    return Problem(whole_sizes, counts, whole_capacities, offerings.prices, most, allowed)


def draft(
    packing: Packing, problem: Problem, groups: Sequence[Group], offerings: NodeOfferings
) -> tuple[list[Node], Hints]:
    """The packing's servers, dealt evenly among the zones that their pods allow, and what goes on them."""
    assert problem.allowed is not None
    nodes: list[Node] = []
    hints: defaultdict[Group, dict[str, int]] = defaultdict(dict)
    crowd: Counter[object] = Counter()
    twins = (problem.capacities[:, None] >= problem.capacities).all(2) & (
        offerings.prices[:, None] == offerings.prices
    )
    edges = np.searchsorted(packing.server, np.arange(packing.servers + 1))
    for server, kind in enumerate(packing.types):
        rows = slice(edges[server], edges[server + 1])
        offers = np.flatnonzero(twins[:, kind] & problem.allowed[packing.item[rows]].all(0)).tolist()
        offer = min(offers, key=lambda offer: crowd[offerings.places[offer]])
        crowd[offerings.places[offer]] += 1
        nodes.append(offerings.make(offer))
        for item, count in zip(packing.item[rows].tolist(), packing.count[rows].tolist(), strict=True):
            hints[groups[item]][nodes[-1].name] = count
    return nodes, hints


def exclusive(group: Group, offerings: NodeOfferings) -> set[object]:
    """What only one pod on a node can have."""
    rules, topology = group.first.spec.rules, offerings.probe.topology

    def among_themselves(term: PodTerm) -> bool:
        labelled = term.topology_key == HOSTNAME or all(
            term.topology_key in node.labels for node in offerings.offers
        )
        return labelled and all(topology.selects((term,), pod.spec) for pod in group.pods)

    disks = (disk for disk in rules.disks if not disk.shareable)
    return {*rules.host_ports, *disks, *filter(among_themselves, rules.anti_affinity)}
