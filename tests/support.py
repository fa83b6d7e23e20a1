"""Builders that many tests share."""

import numpy as np

from foresail.model.history import History

MONDAY = 1_767_571_200


def history(name="web", *, step=60, start=MONDAY, labels=None, **columns):
    """A history from sequences; a single number is repeated for every row."""
    arrays = np.broadcast_arrays(*(np.asarray(values, dtype=float) for values in columns.values()))
    return History(name, start, step, dict(zip(columns, map(np.array, arrays), strict=True)), labels or {})
