"""Column generation: a linear programme over ways to fill a server, rounded a few servers at a time."""

from collections.abc import Generator

import numpy as np

from foresail.model.history import Floats, Ints
from foresail.place.packing.best import Best, Steps
from foresail.place.packing.covering import Covering, Relaxed
from foresail.place.packing.instance import Instance, Layout
from foresail.place.packing.knapsack import NOISE, knapsack

MOST_KINDS = 2000
"""Past this the programme converges too slowly to be of use."""
EFFORTS = (300_000, 3_000_000, 60_000_000)
"""Candidates tried in a search for patterns. Each is used only when the one before it finds none."""
TYPES_A_ROUND = 8


def generate_columns(best: Best) -> Steps:
    if len(best.instance.counts) > MOST_KINDS:
        return
    master, random = _Master(best), np.random.default_rng(0)
    root = yield from master.optimise(best.instance.counts, root=True)
    if root is None:
        return
    if root.cost > best.values @ best.instance.counts * (1 + NOISE):
        best.values = root.values
    fixed = Layout.empty()
    while True:
        fixed = yield from _dive(best, master, fixed, random)
        # The next dive keeps some of the servers that waste least, and thinks again about the rest.
        waste = 1 - fixed.sums(root.values) / best.instance.prices[fixed.types]
        order = np.argsort(waste + random.random(len(fixed)) * 0.03)
        freed = int(
            np.geomspace(min(len(fixed), 10) + 1, min(len(fixed), 300) + 1, 100)[random.integers(100)]
        )
        fixed = fixed.take(order[: max(len(fixed) - freed, 0)])


class _Master:
    """The patterns found so far, and the programme that mixes them."""

    def __init__(self, best: Best) -> None:
        self.best, self.patterns = best, Layout.empty()
        self._covering = Covering(best.instance.counts, best.instance.prices)
        # Each kind alone, so that whatever is left can always be covered.
        kinds = np.arange(len(best.instance.counts))
        self._add(Layout((best.instance.most > 0).argmax(axis=0), kinds, kinds, np.ones_like(kinds)))
        self._add(best.layout.distinct())

    def optimise(self, counts: Ints, *, root: bool) -> Generator[None, None, Relaxed | None]:
        """Adds patterns until none helps. At the root it proves bounds."""
        # A pattern with more of a kind than is left would promise more than it can hold.
        left = counts[self.patterns.kind]
        excessive = self.patterns.server[(left > 0) & (self.patterns.count > left)]
        self._covering.require(counts, np.bincount(excessive, minlength=len(self.patterns)) > 0)
        instance = self.best.instance.with_counts(counts)
        while relaxed := self._covering.relax(self.best.time_left()):
            yield
            found = Layout.empty()
            for effort in EFFORTS if root else EFFORTS[:2]:
                found, excess = yield from _price(instance, relaxed.values, effort)
                if root:
                    self.best.prove(float(relaxed.values @ counts) / excess)
                if len(found) or excess <= 1 + NOISE:
                    break
            if not len(found):
                break
            self._add(found)
        return relaxed

    def _add(self, patterns: Layout) -> None:
        self.patterns += patterns
        self._covering.add_patterns(patterns)


def _price(instance: Instance, values: Floats, effort: int) -> Generator[None, None, tuple[Layout, float]]:
    """Patterns worth more than their server, and a ratio of worth to price that no pattern exceeds."""
    found, excess, fruitful = Layout.empty(), 1 + NOISE, 0
    sacks = [knapsack(instance, type_, values) for type_ in range(len(instance.prices))]
    for sack in sorted(sacks, key=lambda sack: -sack.ceiling / instance.prices[sack.type]):
        price = instance.prices[sack.type]
        if fruitful < TYPES_A_ROUND and sack.ceiling > price * (1 + NOISE):
            patterns, complete = sack.some(price * (1 + NOISE), effort // min(len(sacks), TYPES_A_ROUND))
            found, fruitful = found + patterns, fruitful + bool(len(patterns))
            yield
            if complete and not len(patterns):
                continue
        excess = max(excess, sack.ceiling / price)
    return found, excess


def _dive(
    best: Best, master: _Master, fixed: Layout, random: np.random.Generator
) -> Generator[None, None, Layout]:
    """Fixes the servers that the programme is surest of, until all is placed or the best is out of reach."""
    instance = best.instance
    while (left := instance.counts - fixed.totals(len(instance.counts))).any():
        spent = instance.cost(fixed)
        relaxed = yield from master.optimise(left, root=False)
        if relaxed is None:
            break
        whole = np.floor(relaxed.amounts + NOISE).astype(np.int64)
        fraction = relaxed.amounts - whole
        best.complete(fixed + master.patterns.repeat(whole + (fraction > 0.5 + NOISE)))
        if spent + relaxed.cost > best.target:
            break
        order = np.argsort(-fraction * random.uniform(0.8, 1, len(fraction)))
        surest = order[: 1 + int(fraction.sum()) // 20]
        whole[surest] += fraction[surest] > min(0.5, fraction[order[0]] - NOISE)
        fixed = (fixed + master.patterns.repeat(whole)).trim(instance.counts)
    best.complete(fixed)
    yield
    return fixed
