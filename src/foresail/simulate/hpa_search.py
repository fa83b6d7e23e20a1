"""An HPA's target, minimum and scale-down window, chosen on the earlier days for the days that follow.

The cheapest settings that just kept a risk seldom keep it again, so the search leaves room, and more where
the overload differed from day to day. `simulate.tuning` is its counterpart with hindsight.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from foresail.model.compiled import row_kernel
from foresail.model.history import Floats, History
from foresail.model.units import DAY, HOUR, MINUTE
from foresail.scale import loop
from foresail.scale.policies.hpa import USAGE, HpaPolicy
from foresail.scale.policy import ScaleContext
from foresail.scale.scaler import Scaler
from foresail.scale.settings import HpaBehavior, HpaSettings
from foresail.simulate.loop import pointer
from foresail.simulate.outcome import DemandTrace

WINDOWS = (15 * MINUTE, 30 * MINUTE, HOUR)
"""Longer scale-down windows to try. Kubernetes accepts none above an hour."""
SHARE_OF_RISK = 0.6
"""How much of the risk the earlier days' overload may take, with its standard error added."""
PRICE_OF_RISK = 0.1
"""The share of the bill that the whole risk is worth, so that safety is bought wherever it is cheap."""
PRICE_OF_HEAT = 0.02
"""The same for the highest target. An HPA that rests at its minimum would otherwise get it for nothing."""
_COARSE = (1, 0.8, 0.6, 0.4, 0.25, 0.12)
_STRIDES = (1.16, 1.08, 1.04, 1.02)
_MINIMUMS = 64


@dataclass(frozen=True)
class HpaValues:
    """What tuning changes in an HPA."""

    target: float
    """A share of the request, or else the load on one replica."""
    min: int
    window: float
    """Seconds for which the highest count is kept before scaling down."""


@dataclass(frozen=True, eq=False)
class SimulatedHpa:
    """One workload's HPA, to be replayed under other values."""

    context: ScaleContext
    """With the HPA's maximum, tolerance and behaviour."""
    history: History
    request: float | None
    """The load that counts as 100% of a replica. None for a target that is an average value."""
    reach: float = math.inf
    """The most load that a replica can show, at its CPU limit."""

    @property
    def window(self) -> float:
        """The scale-down window that it has now."""
        hpa = self.context.settings.hpa
        own = hpa.behavior.down.window if hpa.behavior else None
        return hpa.window if own is None else own

    @property
    def tolerance(self) -> float:
        """How far above its target usage may be before it scales up."""
        hpa = self.context.settings.hpa
        own = hpa.behavior.up.tolerance if hpa.behavior else None
        return hpa.tolerance if own is None else own

    def settings(self, values: HpaValues) -> HpaSettings:
        """Return its settings under these values. A new window takes a `behavior`, with its own rates."""
        hpa = self.context.settings.hpa
        changes: dict[str, object] = {"request": self.request, "average": None, "metrics": {}}
        changes["target" if self.request else "average"] = values.target
        if values.window != self.window:
            behavior = hpa.behavior or HpaBehavior()
            down = behavior.down.model_copy(update={"window": round(values.window)})
            changes["behavior"] = behavior.model_copy(update={"down": down})
        return hpa.model_copy(update=changes)

    def run(self, values: HpaValues) -> Floats:
        """Return the count that it asks for after each row."""
        scale = self.context.settings.model_copy(update={"hpa": self.settings(values), "min": values.min})
        scaler = Scaler(replace(self.context, settings=scale), "hpa")
        state, trail = scaler.start(), np.zeros((len(self.history), loop.TRAIL))
        inputs = scaler.policy.prepare(state, self.history, self._observed[:, loop.DEMAND])
        most = 100 * self.reach / (self.request or values.target)
        _run(pointer(HpaPolicy.propose), scaler.loop_state(state), self._observed, inputs, trail, most)
        return trail[:, loop.REPLICAS].copy()

    @cached_property
    def _observed(self) -> Floats:
        return Scaler(self.context, "hpa").observe(self.history)


def search_hpa(
    hpa: SimulatedHpa, trace: DemandTrace, risk: float, highest: float, windows: Sequence[float]
) -> HpaValues | None:
    """Find the cheapest values that are likely to keep the risk afterwards. None if there are none.

    Args:
        hpa: On the days to tune on. Its minimum is the lowest to try.
        trace: The demand of those days.
        risk: The share of time that may be overloaded.
        highest: The highest target to try.
        windows: The scale-down windows to try.
    """
    # Targets are searched as they are written: in whole percent, or in millicores.
    notches = 100 if hpa.request else 1000
    if (top := math.floor(notches * highest + 1e-9)) < 1:
        return None
    scale = hpa.context.settings
    days, tried = _Days(trace, scale.min, scale.max or math.inf), dict[tuple[int, float], tuple[float, int]]()

    def cost(notch: int, window: float) -> float:
        if (notch, window) not in tried:
            bill, minimum = days.cheapest(hpa.run(HpaValues(notch / notches, scale.min, window)), risk)
            tried[notch, window] = bill * (1 + PRICE_OF_HEAT * notch / top), minimum
        return tried[notch, window][0]

    def best(targets: Sequence[float], window: float) -> int:
        whole = sorted({min(max(round(target), 1), top) for target in targets})
        return min(whole, key=lambda notch: cost(notch, window))

    start = best([top * share for share in _COARSE], windows[len(windows) // 2])
    for window in windows:
        notch = start
        for stride in _STRIDES:
            notch = best([notch / stride, notch, notch * stride], window)
    notch, window = min(tried, key=lambda key: (tried[key][0], key))
    bill, minimum = tried[notch, window]
    return HpaValues(notch / notches, minimum, window) if bill < math.inf else None


class _Days:
    """Prices one run under every minimum at once, since a minimum only lifts the counts below it."""

    def __init__(self, trace: DemandTrace, lowest: int, highest: float) -> None:
        self._trace = trace
        # An HPA learns nothing, so it needs no days to warm up.
        settled = max(1, round(HOUR / trace.step))
        self._rows = settled + np.flatnonzero(~np.isnan(trace.demand[settled:]))
        self._demand = trace.demand[self._rows]
        peak = max(lowest, min(highest, math.ceil(self._demand.max())))
        spaced = (
            np.geomspace(lowest, peak, _MINIMUMS)
            if peak - lowest > _MINIMUMS
            else range(lowest, int(peak) + 1)
        )
        self._minimums = np.unique(np.round(spaced))
        day = ((len(trace.demand) - 1 - self._rows) * trace.step // DAY).astype(np.int64)
        self._rows_a_day = np.bincount(day)
        self._shape = len(self._rows_a_day), len(self._minimums) + 1
        self._cells = day * self._shape[1] + np.searchsorted(self._minimums, self._demand)
        """Each row's day, and the first minimum that would carry its demand."""

    def cheapest(self, replicas: Floats, risk: float) -> tuple[float, int]:
        """Return the lowest bill, with the risk priced in, and its minimum. Infinite if none is safe."""
        missed = self._cells[self._demand > self._trace.serving(replicas)[self._rows]]
        cured = np.bincount(missed, minlength=math.prod(self._shape)).reshape(self._shape).cumsum(axis=1)
        overloaded = cured[:, -1:] - cured[:, :-1]
        mean = overloaded.sum(axis=0) / len(self._rows)
        error = np.linalg.norm(overloaded - np.outer(self._rows_a_day, mean), axis=0) / len(self._rows)
        taken = (mean + error) / risk
        counts, rows = np.unique(replicas[self._rows - 1], return_counts=True)
        bills = np.maximum(self._minimums[:, None], counts) @ rows
        costs = np.where(taken <= SHARE_OF_RISK, bills * (1 + PRICE_OF_RISK * taken), np.inf)
        return float(costs.min()), int(self._minimums[costs.argmin()])


@row_kernel
def _run(
    propose: loop.Propose, state: loop.LoopState, observed: Floats, inputs: Floats, trail: Floats, most: float
) -> None:
    """Show the HPA no more than its pods can use. Near a CPU limit it climbs to a peak in small steps."""
    for t in range(len(inputs)):
        if inputs[t, USAGE] > most * state.ready_in[0]:
            inputs[t, USAGE] = most * state.ready_in[0]
        loop.drive(propose, state, observed, inputs, trail, t, t + 1)
