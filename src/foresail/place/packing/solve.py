"""The two ways in: a plan at once, or the best that the time allows."""

from collections.abc import Callable

import numpy as np

from foresail.place.packing.bounds import TOLERANCE, simple_bound
from foresail.place.packing.greedy import fill_greedily
from foresail.place.packing.instance import Layout, Reduction, reduce
from foresail.place.packing.problem import Packing, Problem
from foresail.place.packing.standby import standby_types


def quick(problem: Problem) -> Packing:
    """A good plan with no search, in milliseconds."""
    return solve(problem, lambda: 0.0)


def solve(
    problem: Problem, time_left: Callable[[], float], improved: Callable[[Packing], None] | None = None
) -> Packing:
    """The best plan found before `time_left` reaches zero seconds. `improved` hears of each on the way."""
    reduction = reduce(problem)
    instance = reduction.instance
    if not len(instance.counts):
        nothing = np.empty(0, np.int64)
        return Packing(nothing, nothing, nothing, nothing, 0, reduction.unplaced, 0.0, 0.0)
    best = _packing(reduction, fill_greedily(instance), simple_bound(instance), problem.spare)
    if improved:
        improved(best)
    return best


def _packing(reduction: Reduction, layout: Layout, bound: float, spare: int) -> Packing:
    prices = reduction.instance.prices
    types = np.concatenate([layout.types, standby_types(reduction.instance, layout, spare)])
    cost, bound = float(prices[types].sum()), bound + spare * float(prices.min())
    return Packing(
        reduction.types[types],
        *reduction.rows(layout),
        standby=len(types) - len(layout),
        unplaced=reduction.unplaced,
        cost=cost,
        bound=cost if cost <= bound * (1 + TOLERANCE) else bound,
    )
