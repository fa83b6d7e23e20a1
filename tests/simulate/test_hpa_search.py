"""Choosing an HPA's values for days that are not seen."""

import numpy as np
import pytest
from builders.histories import daily_load, history
from hypothesis import given, settings
from hypothesis import strategies as st

from foresail.config.settings import Settings
from foresail.core.replay import run_policy, trace_of, with_capacity
from foresail.scale.policy import ScaleContext
from foresail.simulate.hpa_search import HpaValues, SimulatedHpa, search_hpa

STEP = 300


def simulated(load, reach=np.inf, **scale):
    own = Settings().override(scale=scale).of("web")
    rows = with_capacity(history(step=STEP, load=load, capacity=1), own)
    context = ScaleContext(own.scale, own.risk, STEP, own.forecast)
    return SimulatedHpa(context, rows, 1.0, reach), trace_of(rows, own)


def test_it_runs_as_the_hpa_policy_does_under_the_same_manifest():
    hpa, _ = simulated(daily_load(2, step=STEP, noise=0.3))
    behavior = {"scaleDown": {"stabilizationWindowSeconds": 1800}}
    own = Settings().override(scale={"min": 4, "hpa": {"target": "70%", "behavior": behavior}}).of("web")
    assert (hpa.run(HpaValues(0.7, 4, 1800)) == run_policy("hpa", hpa.history, own)[0].replicas).all()


def test_pods_at_their_cpu_limit_hide_the_height_of_a_surge():
    load, values = np.repeat([4.0, 40.0], 30), HpaValues(0.8, 1, 300)
    free, limited = (simulated(load, reach)[0].run(values) for reach in (np.inf, 1))
    assert (free[30], limited[30]) == (50, 7)
    assert limited[-1] > 40


def test_bursts_that_no_target_catches_get_a_minimum():
    load = np.where(np.arange(2016) % 30 == 0, 9.5, 0.5)
    assert search_hpa(*simulated(load), 0.01, 0.9, [300]).min == 10


def test_an_hpa_that_rests_at_its_minimum_gets_no_hotter_than_it_needs():
    assert search_hpa(*simulated(np.full(2016, 1.0), min=4), 0.01, 0.9, [300, 900]).target <= 0.3


def test_nothing_is_found_where_the_maximum_is_too_low():
    assert search_hpa(*simulated(daily_load(4, step=STEP), max=10), 0.01, 0.9, [300]) is None


@pytest.mark.parametrize("seed", range(3))
def test_the_values_keep_the_risk_in_the_next_week_too(seed):
    load = daily_load(14, step=STEP, seed=seed, noise=0.15)
    values = search_hpa(*simulated(load[:2016]), 0.01, 0.9, [300, 900, 3600])
    hpa, trace = simulated(load)
    assert trace.judge(hpa.run(values), begin=2016).keeps(0.01)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.floats(0.1, 300), st.integers(1, 9), st.floats(0.05, 1))
def test_the_values_stay_within_their_bounds(seed, peak, lowest, highest):
    load = daily_load(2, step=STEP, seed=seed, peak=peak, noise=0.2)
    load[100:150] = np.nan
    values = search_hpa(*simulated(load, min=lowest, max=900), 0.01, highest, [300, 900])
    assert lowest <= values.min <= 900
    assert 0.01 <= values.target <= highest + 1e-9
    assert values.window in (300, 900)
