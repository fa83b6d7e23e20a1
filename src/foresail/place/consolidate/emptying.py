"""Which nodes to try to empty, in what order, and for how long."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from foresail.model.cluster import Node
from foresail.place.consolidate.bounds import Totals
from foresail.place.consolidate.drain import Drainer
from foresail.place.plan import Drain, TimeLeft

PATIENCE = 12
"""After this many nodes in a row have stayed, the rest get no search for room, which seldom pays by then."""
FRUITLESS_TRIES = 24
"""A search ends early after this many tries in a row that found nothing better."""


@dataclass(frozen=True)
class Strategy:
    """The weights by which nodes are ranked, lowest first."""

    size: float
    pods: float
    load: float
    depth: int
    noise: float = 0
    seed: int = 0
    price: float = 0


FIRST = Strategy(size=10, pods=1, load=0.1, depth=1)
DEAREST_FIRST = Strategy(size=0, pods=0.1, load=0, depth=1, price=-10)
FEW_NODES = 30


def strategies(time_left: TimeLeft | None, nodes: Sequence[Node] = ()) -> Iterator[Strategy]:
    """Yield strategies: one in any case, and more while there is time for a try as long as the last.

    Among a few nodes of different prices, the dearest are always tried first once. One large node that is
    good value may cost more than the small ones that could take its pods.
    """
    priced = len({node.cost for node in nodes}) > 1
    if priced and len(nodes) <= FEW_NODES:
        yield DEAREST_FIRST
    for strategy in _all_strategies(priced=priced):
        before = time_left() if time_left else 0
        yield strategy
        if time_left is None or (after := time_left()) <= max(before - after, 0):
            return


def _all_strategies(*, priced: bool) -> Iterator[Strategy]:
    """Yield every strategy, the most promising first.

    Small nodes first empties the most of them, and few pods first takes the fewest moves.
    """
    yield FIRST
    yield Strategy(size=0, pods=1, load=0.1, depth=1)
    yield Strategy(size=10, pods=1, load=0.1, depth=2)
    yield Strategy(size=1, pods=0.1, load=1, depth=2)
    for seed in count():
        yield Strategy(size=(10, 1)[seed % 2], pods=1, load=seed % 3 / 2, depth=2, noise=0.3, seed=seed)
        if priced:
            yield Strategy(size=0, pods=0, load=0, depth=1, noise=seed % 4, seed=seed, price=-1)


def ranked(drainer: Drainer, strategy: Strategy) -> list[str]:
    """The nodes that nothing forbids emptying."""
    table = drainer.table
    slots = [slot for slot, node in table.nodes.items() if not drainer.blocked_reason(node.name)]
    names, largest = [table.nodes[slot].name for slot in slots], table.largest()[:2]
    size, load = ((amounts[slots, :2] / largest).mean(1) for amounts in (table.capacity, table.used))
    pods = np.array([len(drainer.movers(name)) for name in names], float)
    prices = np.array([table.nodes[slot].cost for slot in slots])
    rank = strategy.size * size / prices * prices.max(initial=0) + strategy.load * load
    rank += strategy.price * prices / prices.max(initial=1e-9)
    rank += strategy.pods * pods / pods.max(initial=1)
    rank += strategy.noise * np.random.default_rng(strategy.seed).random(len(names))
    return [names[index] for index in np.argsort(rank, kind="stable")]


def empty_nodes(
    drainer: Drainer, strategy: Strategy, time_left: TimeLeft | None
) -> tuple[list[Drain], dict[str, str]]:
    """The drains made, and why each other node stays once they are."""
    order, table = ranked(drainer, strategy), drainer.table
    drainer.doomed[[table.slots[name] for name in Totals(drainer.placer).dispensable(order)]] = True
    drains: list[Drain] = []
    stays = {node.name: drainer.blocked_reason(node.name) for node in table.nodes.values()}
    # An emptied node can unblock one that was tried before it, so go round until nothing changes.
    waiting, failures = list(order), 0
    while failures < len(waiting):
        name = waiting.pop(0)
        patient = failures < PATIENCE and (time_left is None or time_left() > 0)
        drainer.depth = strategy.depth if patient else 0
        drainer.doomed[table.slots[name]] = False
        if isinstance(outcome := drainer.drain(name), Drain):
            drains.append(outcome)
            del stays[name]
            failures = 0
        else:
            stays[name] = outcome
            waiting.append(name)
            failures += 1
    return drains, stays
