"""Arithmetic on series that several models share."""

from collections.abc import Callable, Sequence

import numpy as np

from foresail.forecast.protocol import CannotForecastError
from foresail.model.history import Floats, History


def rows_in(seconds: float, step: float) -> int:
    return max(1, round(seconds / step))


def latest(history: History, rows: int, needed: int = 1) -> Floats:
    """The load of the last rows, of which at least `needed` are known."""
    load = np.maximum(history["load"][-rows:], 0.0)
    if (known := np.count_nonzero(~np.isnan(load))) < needed:
        raise CannotForecastError(f"{known} of the last {len(load)} rows have a load, and it needs {needed}")
    return load


def filled(values: Floats) -> Floats:
    """Gaps bridged by straight lines, and held level at either end."""
    unknown = np.isnan(values)
    if not unknown.any():
        return values
    result = values.copy()
    result[unknown] = np.interp(np.flatnonzero(unknown), np.flatnonzero(~unknown), values[~unknown])
    return result


def lagged_products(values: Floats) -> Floats:
    """Σ x[i]·x[i + lag] along the last axis, about the mean, for each lag from 0."""
    length = values.shape[-1]
    size = next(
        size for size in (n << (length // 4).bit_length() for n in (4, 5, 6, 8)) if size >= 2 * length
    )
    spectrum = np.fft.rfft(values - values.mean(axis=-1, keepdims=True), size)
    return np.fft.irfft(spectrum.real**2 + spectrum.imag**2, size)[..., :length]


def running_sums(values: Floats) -> Floats:
    """Element `i` is the sum of the first `i` values."""
    return np.concatenate([[0.0], np.cumsum(values)])


def fan(point: Floats, levels: Sequence[float], errors: Callable[[int], Floats]) -> Floats:
    """Quantiles about a point forecast, which stays the median, from past errors at a given lead."""
    if list(levels) == [0.5]:
        return np.maximum(point, 0.0)[None]
    leads, spreads = np.unique(np.geomspace(1, len(point), 8).astype(int)), [np.zeros(len(levels))]
    for lead in leads.tolist():
        known = (found := errors(lead))[~np.isnan(found)]
        spreads.append(np.quantile(known, levels) - np.median(known) if len(known) > 1 else spreads[-1])
    offsets = [np.interp(np.arange(1, len(point) + 1), leads, row) for row in np.transpose(spreads[1:])]
    return np.asarray(np.maximum(point + np.array(offsets), 0.0))


def changes(values: Floats, lag: int) -> Floats:
    """The errors of forecasting each value by the one `lag` rows before it."""
    return values[lag:] - values[:-lag]
