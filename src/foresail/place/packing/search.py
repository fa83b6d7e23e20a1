"""Local search: give up a server, then move and swap containers until none of the others is overfilled."""

from collections.abc import Generator

import numpy as np

from foresail.model.history import Ints
from foresail.place.packing.best import Best, Steps
from foresail.place.packing.instance import Instance, Layout
from foresail.place.packing.repair import Repair

WINDOW = 1200
"""About how many containers one attempt may move. A larger plan is searched a part at a time."""
PATIENCE = (2, 400)
"""The fewest and most rounds of repair that an attempt gets. Each failure earns the next one more."""
EXCHANGES = 400


def search_locally(best: Best) -> Steps:
    instance, random = best.instance, np.random.default_rng(0)
    patience = float(PATIENCE[0])
    while True:
        layout = best.layout
        inside, outside = _window(instance, layout, random)
        part, improved = layout.take(inside), False
        while better := (yield from _attempt(instance, part, int(patience), random)):
            part, improved = better, True
            best.offer(layout.take(outside) + part)
        patience = max(patience / 2, PATIENCE[0]) if improved else min(patience * 1.3, PATIENCE[1])
        yield


def _window(instance: Instance, layout: Layout, random: np.random.Generator) -> tuple[Ints, Ints]:
    """Servers to work on, and the others. Those with room to spare are likelier to be chosen."""
    fill = (instance.loads(layout) * instance.shares[layout.types]).mean(axis=1)
    order = np.argsort(random.exponential(size=len(layout)) / (1.001 - fill))
    containers = layout.sums(np.ones(len(instance.counts)))[order].cumsum()
    enough = min(20, np.searchsorted(containers, 10 * WINDOW))
    size = max(enough, np.searchsorted(containers, WINDOW, side="right"))
    return order[:size], order[size:]


def _attempt(
    instance: Instance, part: Layout, rounds: int, random: np.random.Generator
) -> Generator[None, None, Layout | None]:
    """The same containers on servers that cost less, if they can be found."""
    exchange = _exchange(instance, part, random) if len(part) else None
    if not exchange or not (repair := Repair.after(instance, part, *exchange)):
        return None
    for _ in range(rounds):
        done = repair.advance(random)
        yield
        if done:
            return instance.cheapen(repair.layout())
    return None


def _exchange(instance: Instance, part: Layout, random: np.random.Generator) -> tuple[Ints, Ints] | None:
    """Servers to give up and cheaper types to take instead, such that the totals still fit."""
    loads, capacities = instance.loads(part), instance.capacities.astype(float)
    total = np.maximum(capacities[part.types].sum(axis=0), 1)
    room = total - loads.sum(axis=0, dtype=float)
    fill = part.sums(instance.worth) / instance.prices[part.types]
    if len(instance.prices) == 1:
        emptiest = (fill * random.uniform(1, 2, len(part))).argmin(keepdims=True)
        return (emptiest, np.empty(0, np.int64)) if len(part) > 1 and (room >= capacities[0]).all() else None
    emptier = np.argsort(fill * random.uniform(1, 2, len(part)))[:32]
    lost = random.random((EXCHANGES, len(emptier))).argsort(axis=1) < random.integers(1, 4, (EXCHANGES, 1))
    taken = random.integers(len(instance.prices), size=(EXCHANGES, 4))
    real = np.arange(4) < random.integers(0, 5, (EXCHANGES, 1))
    saving = lost @ instance.prices[part.types[emptier]] - (instance.prices[taken] * real).sum(axis=1)
    left = room - lost @ capacities[part.types[emptier]] + (capacities[taken] * real[..., None]).sum(axis=1)
    slack = (left / total).min(axis=1, initial=1)
    possible = (saving > 1e-7 * instance.prices.min()) & (slack >= 0)
    if not possible.any():
        return None
    pick = np.where(possible, saving * (slack + 1e-3) * random.random(EXCHANGES), -1).argmax()
    return emptier[lost[pick]], taken[pick][real[pick]]
