"""The time model: new replicas serve once they have started, and removal is immediate.

`coming[k]` is how many will serve k rows from now if none is removed. So `coming[0]` serve now, and
`coming[-1]` are asked for.
"""

import math

from foresail.model.compiled import row_kernel
from foresail.model.history import Floats


@row_kernel
def ask(coming: Floats, replicas: float) -> None:
    """Ask for this count and move on one row. The youngest replicas are the first to go."""
    for k in range(len(coming) - 1):
        coming[k] = min(coming[k + 1], replicas)
    coming[-1] = replicas


@row_kernel
def correct(coming: Floats, current: float, ready: float) -> None:
    """Believe the cluster over the model, where it has spoken."""
    if not math.isnan(current):
        for k in range(len(coming)):
            coming[k] = current if math.isnan(coming[k]) else min(coming[k], current)
        coming[-1] = current
    if not math.isnan(ready) and len(coming) > 1:
        coming[0] = min(ready, coming[-1])
        for k in range(1, len(coming)):
            coming[k] = max(coming[k], coming[0])
