"""Chronos-2, a pretrained model by Amazon. The store loads it; this chooses what it sees."""

from collections.abc import Sequence

import numpy as np

from foresail.forecast.protocol import CannotForecastError, Forecaster, Prediction
from foresail.forecast.series import latest, rows_in
from foresail.forecast.settings import ForecastSettings
from foresail.model.history import History

CONTEXT = 8192
MOST_STEPS = 10_080


class Chronos(Forecaster):
    def __init__(self, settings: ForecastSettings) -> None:
        self.settings = settings
        self.pipeline = settings.opened_store().chronos(settings.chronos.model)

    def memory(self, step: float) -> int:
        return CONTEXT

    def stride(self, step: float) -> int:
        return rows_in(self.settings.refresh, step)

    def predict(self, history: History, steps: int, levels: Sequence[float]) -> Prediction:
        if steps > MOST_STEPS:
            raise CannotForecastError(f"it looks at most {MOST_STEPS} steps ahead")
        load = latest(history, CONTEXT, needed=3)
        # The model computes in single precision, which bytes or tiny rates would overflow or lose.
        unit = np.nanmax(load)
        quantiles = self.pipeline(load / (unit or 1), steps, levels) * unit
        reason = f"{self.settings.chronos.model} on the last {len(load)} rows"
        return Prediction("chronos", np.sort(np.maximum(quantiles, 0.0), axis=0), (reason,))
