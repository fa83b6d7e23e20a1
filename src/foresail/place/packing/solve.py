"""The two ways in: a plan at once, or the best that the time allows."""

from collections.abc import Callable

import numpy as np

from foresail.place.packing.assign import assign_exactly
from foresail.place.packing.best import Best, Steps
from foresail.place.packing.bounds import TOLERANCE, simple_bound
from foresail.place.packing.columns import generate_columns
from foresail.place.packing.exact import close_gap
from foresail.place.packing.greedy import first_plan
from foresail.place.packing.instance import Instance, Layout, Reduction, reduce
from foresail.place.packing.mix import bound_by_mix
from foresail.place.packing.problem import Packing, Problem
from foresail.place.packing.search import search_locally
from foresail.place.packing.standby import standby_types

SHARES: dict[Callable[[Best], Steps], int] = {
    search_locally: 1,
    bound_by_mix: 1,
    generate_columns: 4,
    close_gap: 8,
    assign_exactly: 4,
}
"""Of the time, for as long as each has something to try."""
LUCK = 30
"""For this many turns after it improves the plan, a method has at least column generation's share."""


def quick(problem: Problem) -> Packing:
    """A good plan with no search, in milliseconds."""
    return solve(problem, lambda: 0.0)


def solve(
    problem: Problem, time_left: Callable[[], float], improved: Callable[[Packing], None] | None = None
) -> Packing:
    """The best plan found before `time_left` reaches zero seconds.

    `improved` hears of better plans on the way, as often as a twentieth of the time allows.
    """
    reduction, spare = reduce(problem), problem.spare
    whole = reduction.instance
    if not len(whole.counts):
        nothing = np.empty(0, np.int64)
        return Packing(nothing, nothing, nothing, nothing, 0, reduction.unplaced, 0.0, 0.0)
    best = Best(*_start(whole, spare), time_left)
    chosen, seen, cost, quiet_until = best.layout, np.inf, np.inf, np.inf

    def packing() -> Packing:
        return _packing(
            reduction, chosen, best.bound if best.instance is whole else simple_bound(whole), spare
        )

    for _ in _take_turns(best):
        if best.cost < seen:
            seen = best.cost
            if (total := _total_cost(whole, best.layout, spare)) < cost:
                chosen, cost = best.layout, total
                if improved and (before := time_left()) <= quiet_until:
                    improved(packing())
                    quiet_until = before - 20 * (before - time_left())
    return packing()


def _start(instance: Instance, spare: int) -> tuple[Instance, Layout]:
    """The first plan. Large servers need large standbys, so a catalogue may do better without its dearest."""
    starts = [(instance, first_plan(instance))]
    needed = (instance.most > 0).argmax(axis=0).max() + 1
    while spare and (
        types := np.searchsorted(instance.prices, 0.7 * instance.prices[starts[-1][1].types].max())
    ):
        if len(starts[-1][0].prices) == needed:
            break
        cheaper = instance.cheapest(max(types, needed))
        starts.append((cheaper, first_plan(cheaper)))
    return min(starts, key=lambda start: _total_cost(instance, start[1], spare))


def _take_turns(best: Best) -> Steps:
    """The method that has had least of its share of the time goes next."""
    yield
    running = {method: method(best) for method in SHARES}
    spent, luck, slack = dict.fromkeys(SHARES, 0.0), dict.fromkeys(SHARES, 0), best.slack
    # The exact model cannot pause, so the others first get a moment to make it smaller or needless.
    spent[assign_exactly] = 0.05
    while not best.proved and (before := best.time_left()) > 0:
        if best.slack != slack:
            running[close_gap], slack = close_gap(best), best.slack
        method, cost = min(running, key=spent.__getitem__), best.cost
        try:
            next(running[method])
        except StopIteration:
            del running[method]
        luck[method] = LUCK if best.cost < cost else luck[method] - 1
        share = max(SHARES[method], SHARES[generate_columns] if luck[method] > 0 else 0)
        spent[method] += max(before - best.time_left(), 1e-6) / share
        yield


def _total_cost(instance: Instance, layout: Layout, spare: int) -> float:
    return instance.cost(layout) + float(instance.prices[standby_types(instance, layout, spare)].sum())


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
