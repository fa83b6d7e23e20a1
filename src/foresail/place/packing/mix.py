"""The cheapest mix of whole servers whose totals cover a demand: a catalogue's bound, and a guide."""

import numpy as np

from foresail.model.history import Floats, Ints
from foresail.place.packing.best import Best, Steps
from foresail.place.packing.covering import Covering
from foresail.place.packing.instance import Instance
from foresail.place.packing.knapsack import NOISE

ROWS = 30
"""How many groups of kinds, and how many single kinds, get a constraint of their own."""


def bound_by_mix(best: Best) -> Steps:
    instance = best.instance
    if len(instance.prices) > 1:
        covering = _mix(instance, instance.counts, 0.0)
        if relaxed := covering.relax(best.time_left()):
            best.prove(relaxed.cost * (1 - NOISE))
        best.prove(covering.solve(best.time_left() / 20, best.target)[1])
    yield


def cheaper_mix(
    instance: Instance, counts: Ints, margin: float, ceiling: float, seconds: float
) -> Ints | None:
    """How many of each type leave this margin of every resource, if they can cost less than the ceiling."""
    return _mix(instance, counts, margin).solve(seconds, ceiling, nodes=20)[0]


def _mix(instance: Instance, counts: Ints, margin: float) -> Covering:
    supply, demand = _totals(instance, counts)
    hardest = np.argsort(-counts / instance.most.mean(axis=0))[:ROWS]
    supply = np.column_stack([supply, instance.most[:, hardest]])
    demand = np.concatenate([demand * (1 + margin), counts[hardest]])
    # Each row is scaled to its largest server, since HiGHS's tolerances are absolute.
    scale = np.maximum(supply.max(axis=0), 1)
    covering = Covering(demand / scale, instance.prices)
    covering.add_dense(instance.prices, np.where(supply > 0, np.maximum(supply / scale, 1e-8), 0))
    return covering


def _totals(instance: Instance, counts: Ints) -> tuple[Floats, Floats]:
    """Each resource of all types, and of each set of types that some kinds are confined to."""
    takes, volumes = instance.most.T > 0, counts[:, None] * instance.sizes.astype(float)
    fingerprints = takes @ np.random.default_rng(0).random(len(instance.prices))
    _, first, group = np.unique(fingerprints, return_index=True, return_inverse=True)
    largest = np.argsort(-np.bincount(group, counts * instance.worth))[:ROWS]
    sets = [np.ones(len(instance.prices), bool), *takes[first[largest]]]
    supply = np.column_stack([instance.capacities * types[:, None].astype(float) for types in sets])
    return supply, np.concatenate([volumes[~takes[:, ~types].any(axis=1)].sum(axis=0) for types in sets])
