"""The count with the least expected cost: replicas, plus priced overload, plus a charge for each start."""

import math

import numpy as np

from foresail.model.compiled import row_kernel
from foresail.model.history import Floats
from foresail.scale.auto.arithmetic import Record, exp, part, squash
from foresail.scale.auto.budget import BUDGET, spend
from foresail.scale.auto.network import ARRIVAL, HORIZONS, MEANWHILE, PARTS
from foresail.scale.auto.outlook import CENTRE, EXPECTED, HIGHEST, LEVEL, SHARE, SLOPE, SPREAD, UNGUIDED
from foresail.scale.policy import Step

FORECAST, JUMP, UNKNOWN, REACTIVE = 0, 1, 2, 4
"""Reasons. REACTIVE is added to another."""
CANDIDATES = 32
KEEPING = 0.68
"""The weight of the ticks before a new replica could serve. Only a replica that is kept helps in those."""
START_CHARGE = 0.6
"""In replicas for one tick."""
JUMP_FROM, JUMP_ROOM = 1.25, 1.2
MOST_ROOM = 1.5
"""Times the highest demand seen. A forecast that knows little, as in its first minutes, has endless tails."""

CHOOSER = np.dtype(
    [
        ("least", "f8"),
        ("most", "f8"),
        ("budget", BUDGET),
        ("rows", "f8"),  # known rows of this tick
        ("over", "f8"),  # those that were overloaded
        ("jump", "f8"),  # the highest demand since it leapt above what serves
        ("count", "f8"),  # the last choice, and what the reason quotes of it
        ("expected", "f8"),
        ("peak", "f8"),
        ("chance", "f8"),
        ("unguided", "f8"),
        ("counts", "f8", CANDIDATES),
        ("squashed", "f4", CANDIDATES),
        ("chances", "f4", (HORIZONS, CANDIDATES)),
    ]
)


@row_kernel
def propose(step: Step) -> tuple[float, int]:
    chooser: Record = step.memory.view(CHOOSER)[0]
    demand, outlook, budget = step.demand, step.inputs, chooser.budget
    if not math.isnan(demand):
        chooser.rows += 1
        # No price cures an overload at the maximum, so it must not make the other hours dearer.
        chooser.over += chooser.most > step.serving < demand
        chooser.jump = max(chooser.jump, demand) if demand > JUMP_FROM * step.serving else 0.0
    if outlook[SPREAD] > 0:
        idle = max(0.0, min(chooser.count, step.current) - (outlook[LEVEL] if math.isnan(demand) else demand))
        spend(budget, chooser.over / max(chooser.rows, 1.0), chooser.chance, idle)
        chooser.rows = chooser.over = 0.0
        held = _list_counts(chooser, outlook, step.current)
        _weigh(chooser, outlook)
        _choose(chooser, held, step.current)
        chooser.expected, chooser.unguided = outlook[EXPECTED], outlook[UNGUIDED]
    reactive = REACTIVE if chooser.unguided or chooser.count == 0 else 0
    if math.isnan(demand) or chooser.count == 0:
        return step.current, UNKNOWN + reactive
    # A forecast takes a leap for a passing spike at first. If it lasts, its replicas must be on their way.
    if JUMP_ROOM * chooser.jump > chooser.count:
        step.evidence[0], step.evidence[1] = chooser.jump, step.serving
        return JUMP_ROOM * chooser.jump, JUMP + reactive
    step.evidence[0], step.evidence[1], step.evidence[2] = chooser.expected, chooser.peak, chooser.chance
    step.evidence[3] = 1 - budget.balance / budget.allowed
    return chooser.count, FORECAST + reactive


@part
def _list_counts(chooser: Record, outlook: Floats, current: float) -> int:
    """Candidates, dense near the load and sparse further up. Returns the current one's place."""
    lowest = max(chooser.least, np.floor(min(outlook[LEVEL], outlook[EXPECTED])))
    gap, last = max(1.0, outlook[SPREAD] / 8), CANDIDATES - 1
    extra = max(0.0, max(1.15 * outlook[HIGHEST] - lowest, 10 * outlook[SPREAD]) - gap * last)
    held, ceiling = 0, max(lowest, np.floor(MOST_ROOM * outlook[HIGHEST]) + 1)
    for j in range(CANDIDATES):
        chooser.counts[j] = min(lowest + np.floor(gap * j + extra / last**3 * (j * j * j)), ceiling)
        held += chooser.counts[j] < current
    held = min(held, last)
    chooser.counts[held] = min(max(current, lowest), ceiling)
    return held


@part
def _weigh(chooser: Record, outlook: Floats) -> None:
    """The chance that demand exceeds each candidate, at each horizon."""
    level, unit = outlook[LEVEL], 1 / outlook[SPREAD]
    for j in range(CANDIDATES):
        chooser.squashed[j] = squash(np.float32((chooser.counts[j] - level) * unit))
        chooser.chances[ARRIVAL, j] = chooser.chances[MEANWHILE, j] = 0
    for i in range(HORIZONS * PARTS):
        share, slope = np.float32(outlook[SHARE + i]), np.float32(outlook[SLOPE + i])
        centre, horizon = np.float32(outlook[CENTRE + i]), i // PARTS
        for j in range(CANDIDATES):
            chooser.chances[horizon, j] += share / (np.float32(1) + exp(slope * chooser.squashed[j] - centre))


@part
def _choose(chooser: Record, held: int, current: float) -> None:
    budget, counts, chances = chooser.budget, chooser.counts, chooser.chances
    best, least_cost = CANDIDATES - 1, math.inf
    chooser.peak = counts[best]
    for j in range(CANDIDATES - 1, -1, -1):
        arrival = chances[ARRIVAL, j]
        overload = (1 - KEEPING) * arrival + KEEPING * chances[MEANWHILE, min(j, held)]
        cost = counts[j] + budget.price * overload + START_CHARGE * max(0.0, counts[j] - current)
        if cost <= least_cost and arrival <= budget.most_chance:
            best, least_cost = j, cost
        if max(arrival, chances[MEANWHILE, j]) <= budget.risk:
            chooser.peak = counts[j]
    chooser.count, chooser.chance = counts[best], chances[ARRIVAL, best]
