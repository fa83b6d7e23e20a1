"""Load, measured in replicas."""

import math

import numpy as np

from foresail.model.compiled import kernel
from foresail.model.history import Floats, History


def demand_of(block: History, capacity: float | None = None) -> Floats:
    """Load over capacity, which is the block's own unless one is given. Unsound rows become unknown."""
    load = np.ascontiguousarray(block["load"], np.float64)
    each = np.full(len(load), capacity, np.float64) if capacity else block["capacity"]
    demand = np.empty(len(load))
    _divide(load, np.ascontiguousarray(each, np.float64), demand)
    return demand


@kernel
def _divide(load: Floats, capacity: Floats, demand: Floats) -> None:
    for t in range(len(load)):
        share = load[t] / capacity[t]
        demand[t] = share if 0 <= share < math.inf and 0 < capacity[t] < math.inf else math.nan
