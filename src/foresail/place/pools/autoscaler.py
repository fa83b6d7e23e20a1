"""A node autoscaler and the scheduler, simulated over a pool's changing replica counts.

It follows Karpenter. Waiting pods are taken largest first and put on one new node for as long as any allowed
type could hold them, and the cheapest such type is launched. Nodes whose pods fit on the others, or on those
and one cheaper node, are removed. So the types that it may choose from decide how well it packs.
"""

import math
from typing import NamedTuple

import numpy as np

from foresail.model.compiled import inlined, row_kernel
from foresail.model.history import Bools, Floats, Ints

DISRUPTION_BUDGET = 0.1
"""The share of its nodes that Karpenter replaces at once, by default."""
GONE = -1
_ROUNDS = 4


class PodsAndOffers(NamedTuple):
    """Kinds of pod, the largest first, and the nodes on offer, the cheapest first."""

    sizes: Floats
    """Kinds × resources, of which CPU and memory come first. Whole numbers, so that sums are exact."""
    most: Ints
    """How many of each kind one node may hold."""
    allowed: Bools
    """Kinds × offers. Each kind must fit one."""
    room: Floats
    """Offers × resources, beside the daemons."""
    prices: Floats


class _Nodes(NamedTuple):
    """By slot. The first slot without an offer takes the next node."""

    offer: Ints
    used: Floats
    held: Ints
    """Slots × kinds."""
    pods: Ints
    end: Ints
    """Its one number is the first slot that was never used."""


class _Scratch(NamedTuple):
    waiting: Ints
    """Pods without a node, by kind."""
    arrivals: Ints
    launched: Ints
    viable: Ints
    order: Ints
    offers: Ints
    moves: Ints


def simulate(given: PodsAndOffers, counts: Ints, *, consolidates: bool = True) -> Ints:
    """Return the nodes of each offer after each step. `counts` has each step's replicas, by kind."""
    (kinds, resources), offers, slots = given.sizes.shape, len(given.prices), int(counts.sum(1).max()) * 2 + 2

    def whole(*shape: int) -> Ints:
        return np.zeros(shape, np.int64)

    nodes = _Nodes(
        whole(slots) + GONE, np.zeros((slots, resources)), whole(slots, kinds), whole(slots), whole(1)
    )
    scratch = _Scratch(
        whole(kinds),
        np.random.default_rng(0).permutation(kinds),
        whole(slots),
        whole(offers),
        whole(slots),
        whole(slots),
        whole(slots, 2),
    )
    running = whole(len(counts), offers)
    for step, change in enumerate(np.diff(counts, axis=0, prepend=0)):
        if change.any():
            _step(given, nodes, scratch, change, consolidates)
        running[step] = np.bincount(nodes.offer[nodes.offer != GONE], minlength=offers)
    return running


@row_kernel
def _step(given: PodsAndOffers, nodes: _Nodes, scratch: _Scratch, change: Ints, consolidates: bool) -> None:
    for kind in range(len(change)):
        scratch.waiting[kind] = max(change[kind], 0)
        for _ in range(-change[kind]):
            # A ReplicaSet takes a pod from the node that has most of them.
            crowded = 0
            for node in range(nodes.end[0]):
                if nodes.held[node, kind] >= nodes.held[crowded, kind]:
                    crowded = node
            _bind(given, nodes, crowded, kind, -1)
    _provision(given, nodes, scratch)
    # The scheduler may undo a consolidation, so the real one can go round in circles too.
    for _ in range(_ROUNDS * consolidates):
        if not _consolidate(given, nodes, scratch):
            break


@inlined
def _provision(given: PodsAndOffers, nodes: _Nodes, scratch: _Scratch) -> None:
    """Launch nodes until no pod waits. The scheduler binds the pods, and seldom as Karpenter planned."""
    waiting = _schedule(given, nodes, scratch)
    while waiting:
        launched = 0
        while waiting:
            scratch.launched[launched] = _launch(given, nodes, scratch)
            waiting -= nodes.pods[scratch.launched[launched]]
            launched += 1
        for place in range(launched):
            _evict(given, nodes, scratch, scratch.launched[place])
        waiting = _schedule(given, nodes, scratch)
    for node in range(nodes.end[0]):
        if not nodes.pods[node]:
            nodes.offer[node] = GONE


@inlined
def _schedule(given: PodsAndOffers, nodes: _Nodes, scratch: _Scratch) -> int:
    """Bind the waiting pods that fit, in an order that has nothing to do with size. Count the rest."""
    left = 0
    for kind in scratch.arrivals:
        while scratch.waiting[kind]:
            node = _least_allocated(given, nodes, kind)
            if node == GONE:
                break
            _bind(given, nodes, node, kind, 1)
            scratch.waiting[kind] -= 1
        left += scratch.waiting[kind]
    return left


@inlined
def _bind(given: PodsAndOffers, nodes: _Nodes, node: int, kind: int, count: int) -> None:
    nodes.held[node, kind] += count
    nodes.pods[node] += count
    for resource in range(given.sizes.shape[1]):
        nodes.used[node, resource] += count * given.sizes[kind, resource]


@inlined
def _fits(given: PodsAndOffers, nodes: _Nodes, node: int, offer: int, kind: int) -> bool:
    if offer == GONE:
        return False
    for resource in range(given.sizes.shape[1]):
        if nodes.used[node, resource] + given.sizes[kind, resource] > given.room[offer, resource]:
            return False
    return bool(given.allowed[kind, offer] and nodes.held[node, kind] < given.most[kind])


@inlined
def _least_allocated(given: PodsAndOffers, nodes: _Nodes, kind: int) -> int:
    """Find the node that the scheduler scores highest, or GONE. Its two default scores add up to this."""
    best, lowest = GONE, 2.0
    for node in range(nodes.end[0]):
        offer = nodes.offer[node]
        if _fits(given, nodes, node, offer, kind):
            cpu = (nodes.used[node, 0] + given.sizes[kind, 0]) / max(given.room[offer, 0], 1.0)
            memory = (nodes.used[node, 1] + given.sizes[kind, 1]) / max(given.room[offer, 1], 1.0)
            if max(cpu, memory) < lowest:
                best, lowest = node, max(cpu, memory)
    return best


@inlined
def _launch(given: PodsAndOffers, nodes: _Nodes, scratch: _Scratch) -> int:
    """Start one node with as many of the waiting pods as any offer holds, and return its slot."""
    node, viable = 0, len(given.prices)
    while nodes.offer[node] != GONE or nodes.pods[node]:
        node += 1
    for offer in range(viable):
        scratch.viable[offer] = offer
    for kind in range(len(scratch.waiting)):
        while scratch.waiting[kind]:
            left = 0
            for place in range(viable):
                if _fits(given, nodes, node, scratch.viable[place], kind):
                    scratch.viable[left] = scratch.viable[place]
                    left += 1
            if not left:
                break
            viable = left
            scratch.waiting[kind] -= 1
            _bind(given, nodes, node, kind, 1)
    nodes.offer[node], nodes.end[0] = scratch.viable[0], max(nodes.end[0], node + 1)
    return node


@inlined
def _consolidate(given: PodsAndOffers, nodes: _Nodes, scratch: _Scratch) -> bool:
    """Try to remove the nodes with the fewest pods together, or else each alone. Say whether any went."""
    order, count = scratch.order, 0
    for node in range(nodes.end[0]):
        if nodes.offer[node] != GONE:
            place = count
            while place and nodes.pods[order[place - 1]] > nodes.pods[node]:
                order[place] = order[place - 1]
                place -= 1
            order[place] = node
            count += 1
    together, first, changed = math.ceil(DISRUPTION_BUDGET * count), 0, False
    while first < count:
        if nodes.offer[order[first]] != GONE:
            changed |= _remove(given, nodes, scratch, first, first + together)
        if changed and together > 1:
            break
        first, together = first + (together == 1), max(1, together // 2)
    return changed


@inlined
def _remove(given: PodsAndOffers, nodes: _Nodes, scratch: _Scratch, first: int, last: int) -> bool:
    """Move some nodes' pods to the others, and to one new node if that costs less. Or change nothing."""
    waiting, saved, pods, moved = scratch.waiting, 0.0, 0, 0
    for place in range(first, last):
        node = scratch.order[place]
        for kind in range(len(waiting)):
            waiting[kind] += nodes.held[node, kind]
        saved, pods = saved + given.prices[nodes.offer[node]], pods + nodes.pods[node]
        scratch.offers[place], nodes.offer[node] = nodes.offer[node], GONE
    for kind in range(len(waiting)):
        node = 0
        while waiting[kind] and node < nodes.end[0]:
            if _fits(given, nodes, node, nodes.offer[node], kind):
                _bind(given, nodes, node, kind, 1)
                scratch.moves[moved, 0], scratch.moves[moved, 1] = node, kind
                waiting[kind] -= 1
                moved += 1
            else:
                node += 1
    new = _launch(given, nodes, scratch) if moved < pods else GONE
    pays = new == GONE or (
        moved + nodes.pods[new] == pods and given.prices[nodes.offer[new]] < saved * (1 - 1e-9)
    )
    for move in range(moved):
        _bind(given, nodes, scratch.moves[move, 0], scratch.moves[move, 1], -1)
    if new != GONE:
        _evict(given, nodes, scratch, new)
        nodes.offer[new] = nodes.offer[new] if pays else GONE
    for kind in range(len(waiting)):
        waiting[kind] = 0
    for place in range(first, last):
        if pays:
            _evict(given, nodes, scratch, scratch.order[place])
        else:
            nodes.offer[scratch.order[place]] = scratch.offers[place]
    if pays:
        _provision(given, nodes, scratch)
    return pays


@inlined
def _evict(given: PodsAndOffers, nodes: _Nodes, scratch: _Scratch, node: int) -> None:
    for kind in range(len(given.most)):
        if nodes.held[node, kind]:
            scratch.waiting[kind] += nodes.held[node, kind]
            _bind(given, nodes, node, kind, -nodes.held[node, kind])
