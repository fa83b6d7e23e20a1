"""A catalogue's bound: the cheapest mix of whole servers whose totals cover what is asked."""

import numpy as np

from foresail.place.packing.best import Best, Steps
from foresail.place.packing.covering import Covering

KINDS = 200


def bound_by_mix(best: Best) -> Steps:
    instance = best.instance
    if len(instance.prices) == 1:
        return
    demand = instance.counts.astype(float) @ instance.sizes
    hardest = np.argsort(-instance.counts / instance.most.mean(axis=0))[:KINDS]
    # Rows are scaled to their largest server, since HiGHS's tolerances are absolute.
    supply = np.column_stack([instance.capacities, instance.most[:, hardest]]).astype(float)
    scale = supply.max(axis=0)
    covering = Covering(np.concatenate([demand, instance.counts[hardest]]) / scale, instance.prices)
    types, rows = np.nonzero(supply)
    starts = np.searchsorted(types, np.arange(len(supply)))
    covering.add(instance.prices, starts, rows, np.maximum(supply / scale, 1e-8)[types, rows])
    best.prove(covering.solve(best.time_left() / 10, best.target)[1])
    yield
