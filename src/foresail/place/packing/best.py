"""What the methods share while they take turns: the best plan so far, the bound, and the time."""

from collections.abc import Callable, Iterator

from foresail.place.packing.bounds import TOLERANCE, price_step, round_up, simple_bound, volume_values
from foresail.place.packing.greedy import fill_greedily
from foresail.place.packing.instance import Instance, Layout

Steps = Iterator[None]
"""A method at work. It yields often, so that another can have a turn or the search can end."""


class Best:
    def __init__(self, instance: Instance, layout: Layout, time_left: Callable[[], float]) -> None:
        self.instance, self.layout, self.time_left = instance, layout, time_left
        self.cost, self.bound = instance.cost(layout), simple_bound(instance)
        self.values = volume_values(instance)
        """Of each kind, such that no server's contents are known to be worth more than its price."""
        self._step = price_step(instance)

    @property
    def proved(self) -> bool:
        return self.cost <= self.bound * (1 + TOLERANCE)

    @property
    def target(self) -> float:
        """The most that a better plan can cost, with room for a solver's rounding."""
        return self.cost - max(self._step * (1 - 1e-4), 1e-5 * float(self.instance.prices.min()))

    @property
    def slack(self) -> float:
        """How much of their price the servers of a better plan can waste, all together."""
        return self.target - float(self.values @ self.instance.counts)

    def complete(self, part: Layout) -> None:
        """Offers some servers, without what they hold too much of and with more for what they lack."""
        counts = self.instance.counts
        part = self.instance.cheapen(part.trim(counts))
        self.offer(part + fill_greedily(self.instance.with_counts(counts - part.totals(len(counts)))))

    def offer(self, layout: Layout) -> bool:
        """Whether it was taken. An equal plan is: it gives the other methods a new place to start from."""
        if (cost := self.instance.cost(layout)) <= self.cost * (1 + TOLERANCE / 2):
            self.layout, self.cost = layout, cost
        return self.layout is layout

    def prove(self, bound: float) -> None:
        self.bound = max(self.bound, min(round_up(self.instance, min(bound, self.cost)), self.cost))
