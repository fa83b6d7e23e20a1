"""Local search: give up a server, then move and swap containers until none of the others is overfilled."""

from collections.abc import Generator

import numpy as np

from foresail.model.history import Floats, Ints
from foresail.place.packing.best import Best, Steps
from foresail.place.packing.instance import Instance, Layout
from foresail.place.packing.mix import cheaper_mix
from foresail.place.packing.repair import Repair

WINDOW = 1200
"""About how many containers one attempt may move. A larger plan is searched a part at a time."""
PATIENCE = (2, 60)
"""The fewest and most rounds of repair that an attempt gets. Each failure earns the next one more."""
TRADES = 300

Exchange = tuple[Ints, Ints]
"""Servers to give up, and the types to take instead."""


def search_locally(best: Best) -> Steps:
    instance, random = best.instance, np.random.default_rng(0)
    patience = float(PATIENCE[0])
    while True:
        inside, outside = map(best.layout.take, _window(instance, best.layout, random))
        improved = False
        while len(inside) and (better := (yield from _attempt(best, inside, int(patience), random))):
            inside, improved = better, True
            if not best.offer(outside + inside):
                break
        patience = max(patience / 2, PATIENCE[0]) if improved else min(patience * 1.2, PATIENCE[1])
        yield


def _window(instance: Instance, layout: Layout, random: np.random.Generator) -> tuple[Ints, Ints]:
    """Servers to work on, and the others. Those with room to spare are likelier to be chosen."""
    fill = (instance.loads(layout) * instance.shares[layout.types]).mean(axis=1)
    order = np.argsort(random.exponential(size=len(layout)) / (1.001 - fill))
    containers = layout.sums(np.ones(len(instance.counts)))[order].cumsum()
    # Crowded servers have little room each, so it takes more of them to make room for one.
    enough = min(100, int(np.searchsorted(containers, 4 * WINDOW)))
    size = max(enough, int(np.searchsorted(containers, WINDOW, side="right")))
    return order[:size], order[size:]


def _attempt(
    best: Best, part: Layout, rounds: int, random: np.random.Generator
) -> Generator[None, None, Layout | None]:
    """The same containers on servers that cost less, if they can be found."""
    instance = best.instance
    fill = part.sums(instance.worth) / instance.prices[part.types]
    emptiest = np.argsort(fill * random.uniform(1, 2, len(part)))
    if len(instance.prices) == 1:
        exchange = _drop_one(instance, part, emptiest)
    elif random.random() < 0.25:
        exchange = _change_mix(best, part, emptiest, random)
    else:
        exchange = _trade_a_few(instance, part, emptiest, random)
    if not exchange or not (repair := Repair.after(instance, part, *exchange)):
        return None
    for _ in range(rounds + len(exchange[0])):
        done = repair.advance(random)
        yield
        if done:
            return instance.cheapen(repair.layout())
    return None


def _room(instance: Instance, part: Layout) -> Floats:
    return np.asarray((instance.capacities[part.types] - instance.loads(part)).sum(axis=0, dtype=float))


def _drop_one(instance: Instance, part: Layout, emptiest: Ints) -> Exchange | None:
    return (emptiest[:1], emptiest[:0]) if (_room(instance, part) >= instance.capacities[0]).all() else None


def _change_mix(best: Best, part: Layout, emptiest: Ints, random: np.random.Generator) -> Exchange | None:
    """A leap to the cheapest types for these totals, which no series of small trades may reach."""
    instance, margin = best.instance, random.choice(np.geomspace(0.001, 0.05))
    ceiling = instance.cost(part) - (best.cost - best.target)
    wanted = cheaper_mix(instance, part.totals(len(instance.counts)), margin, ceiling, best.time_left() / 50)
    if wanted is None:
        return None
    surplus = np.bincount(part.types, minlength=len(wanted)) - wanted
    lost = [emptiest[part.types[emptiest] == type_][: max(extra, 0)] for type_, extra in enumerate(surplus)]
    return np.concatenate(lost), np.repeat(np.arange(len(wanted)), np.maximum(-surplus, 0))


def _trade_a_few(
    instance: Instance, part: Layout, emptiest: Ints, random: np.random.Generator
) -> Exchange | None:
    """Of many random trades whose totals fit, one that both saves money and leaves room."""
    capacities, prices, offered = instance.capacities.astype(float), instance.prices, emptiest[:32]
    lost = random.random((TRADES, len(offered))).argsort(axis=1) < random.integers(1, 4, (TRADES, 1))
    taken = random.integers(len(prices), size=(TRADES, 4))
    real = np.arange(4) < random.integers(0, 5, (TRADES, 1))
    saving = lost @ prices[part.types[offered]] - (prices[taken] * real).sum(axis=1)
    gained = (capacities[taken] * real[..., None]).sum(axis=1) - lost @ capacities[part.types[offered]]
    slack = ((_room(instance, part) + gained) / np.maximum(capacities[part.types].sum(axis=0), 1)).min(axis=1)
    possible = (saving > 1e-7 * prices.min()) & (slack >= 0)
    pick = np.where(possible, saving * (slack + 1e-3) * random.random(TRADES), -1).argmax()
    return (offered[lost[pick]], taken[pick][real[pick]]) if possible[pick] else None
