"""Finding a series' periods, from two steps to a week, in its autocovariance."""

from dataclasses import dataclass

import numpy as np

from foresail.forecast.series import filled, lagged_products, running_sums
from foresail.model.history import Floats, Ints
from foresail.model.units import DAY, HOUR, WEEK

MOST = 5
MOST_ROWS = 45_000
ECHOES = 4
"""A period must show at this many of its multiples, as far as the history reaches."""
WEAKEST = 0.08
SURE, SURE_OF_CALENDAR = 3.5, 1.3
"""Standard errors that a correlation must reach. Of all lags some stand out by chance; of three, seldom."""
CALENDAR = (HOUR, DAY, WEEK)


@dataclass(frozen=True)
class Period:
    rows: float
    """Not always whole: a job may run every 7.5 rows."""
    power: float
    """The share of the series' variance that repeats with it."""


def find_periods(load: Floats, step: float) -> list[Period]:
    """Shortest first. Each is averaged away before the next is sought, so its multiples are not reported."""
    values = filled(load)
    if len(values) <= MOST_ROWS:
        return _search(values, step, 2)
    width = -(-len(values) // MOST_ROWS)
    fine = _search(values[-MOST_ROWS:], step, 2)
    coarse = values[len(values) % width :].reshape(-1, width).mean(axis=1)
    longer = _search(coarse, step * width, MOST_ROWS // 2 // width)
    return fine + [Period(one.rows * width, one.power) for one in longer]


def _search(values: Floats, step: float, shortest: int) -> list[Period]:
    covariance = _autocovariance(values)
    original = _Comb(covariance)
    longest = min(len(values) // 2, int(1.05 * WEEK / step))
    found: list[Period] = []
    while len(found) < MOST and shortest <= longest and covariance[0] > 1e-9:
        comb = _Comb(covariance)
        rows = comb.first_period(shortest, longest, step)
        if rows is None:
            break
        lag = np.array([round(rows)])
        # Averaging leaves faint ripples of its own, which the series itself does not have.
        if (power := float(original.contrast(lag, lag)[0])) > 0:
            found.append(Period(rows, power))
        covariance, shortest = _averaged_over(covariance, round(rows)), int(1.3 * rows) + 1
    return found


def _autocovariance(values: Floats) -> Floats:
    """Of the series without its trend, and with its extremes tamed so that one spike cannot rule."""
    length = len(values)
    tamed = np.sqrt(values)
    if (ceiling := np.partition(tamed, -5)[-5] if length > 50 else np.inf) > tamed.min():
        tamed = np.minimum(tamed, ceiling)
    line = np.linspace(-1, 1, length)
    rest = tamed - line * ((line * tamed).sum() / (line * line).sum())
    if rest.std() <= 1e-7 * tamed.max():
        return np.zeros(length)
    covariance = lagged_products((rest / rest.std()).astype(np.float32)) / np.arange(length, 0, -1)
    return covariance[: int(0.78 * length) + 1]


def _averaged_over(covariance: Floats, width: int) -> Floats:
    """The autocovariance that the series' moving average of this width would have."""
    values = np.pad(covariance, width - 1, "reflect")
    for _ in range(2):
        sums = running_sums(values)
        values = (sums[width:] - sums[:-width]) / width
    return values


class _Comb:
    """Measures how far the autocovariance at a lag stands above its mean over the cycle around it."""

    def __init__(self, covariance: Floats) -> None:
        self.covariance, self.sums = covariance, running_sums(covariance)

    def first_period(self, shortest: int, longest: int, step: float) -> float | None:
        calendar = {round(span / step): span / step for span in CALENDAR if shortest <= span / step <= longest}
        lags = np.union1d(self._hilltops(shortest, longest), list(calendar)).astype(np.int64)
        lags = lags[lags + lags // 2 < len(self.covariance)]
        power = self._power(lags)
        on_calendar = np.isin(lags, list(calendar))
        sure = self._certainty(lags, power) >= np.where(on_calendar, SURE_OF_CALENDAR, SURE)
        if not sure.any():
            return None
        close = sure & (lags <= 1.25 * lags[sure][0])
        best = int(lags[np.argmax(np.where(close, power * (1 + 0.3 * on_calendar), -np.inf))])
        rows = calendar.get(best) or self._refined(best)
        hours = round(rows * step / HOUR) * HOUR / step
        return hours if abs(rows - hours) <= 0.002 * rows else rows

    def contrast(self, at: Ints, period: Ints) -> Floats:
        half = period // 2
        low, high = at - half, at + half
        ends = (self.covariance[low] + self.covariance[high]) / 2 * (period % 2 == 0)
        return self.covariance[at] - (self.sums[high + 1] - self.sums[low] - ends) / period

    def _hilltops(self, shortest: int, longest: int) -> Ints:
        """Every short lag, and of longer ones the highest in each stretch of 6%."""
        lags = np.arange(shortest, min(longest, len(self.covariance) * 2 // 3 - 1) + 1)
        height = self.contrast(lags, lags)
        edges = np.flatnonzero(np.diff(np.floor(np.log(lags) / 0.06), prepend=-1))
        tops = np.repeat(np.maximum.reduceat(height, edges), np.diff(edges, append=len(lags)))
        return np.asarray(lags[(height == tops) & (height > 0)])

    def _power(self, lags: Ints) -> Floats:
        """The least contrast at a lag's multiples. A harmonic fails at some, and a slow curve at half of it."""
        power = np.full(len(lags), np.inf)
        for multiple in range(1, ECHOES + 1):
            fits = multiple * lags + lags // 2 < len(self.covariance)
            period = lags[fits]
            on, between = (self.contrast(multiple * period - back, period) for back in (0, period // 2))
            power[fits] = np.minimum(power[fits], np.minimum(on, on - between))
        return power

    def _certainty(self, lags: Ints, power: Floats) -> Floats:
        """In standard errors, by Bartlett's formula, for what is left after a moving average of the lag."""
        half = lags // 2
        inner, squares = self.sums[half + 1], running_sums(self.covariance**2)[half + 1]
        mean = (2 * inner - self.covariance[0] - self.covariance[half] * (lags % 2 == 0)) / lags
        variance = np.maximum(self.covariance[0] - mean, 1e-12)
        spread = 2 * (squares - 2 * mean * inner + (half + 1) * mean**2) / variance**2 - 1
        correlation = np.clip(power / variance, 0, 0.999)
        error = np.sqrt(np.maximum(spread, 1) / (len(self.covariance) / 0.78 - lags))
        return np.where((correlation >= WEAKEST) & (power > 2e-4), np.arctanh(correlation) / error, 0)

    def _refined(self, lag: int) -> float:
        """Sharpened on ever higher multiples, since an error of a fraction grows with each cycle ahead."""
        period, multiple, reach = float(lag), 1, max(1, lag // 8)
        first = self.contrast(np.array([lag]), np.array([lag]))[0]
        while multiple < 512 and 2 * multiple * period + 2 * lag < len(self.covariance):
            at = round(2 * multiple * period) + np.arange(-reach, reach + 1)
            height = self.contrast(at, np.full(len(at), lag))
            if height.max() < first / 2:
                break
            multiple *= 2
            period = float(at[np.argmax(height)] / multiple)
        return float(lag) if abs(period - lag) * multiple <= 1 and multiple > 4 else period
