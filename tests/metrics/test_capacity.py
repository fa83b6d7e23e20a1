import numpy as np
import pytest
from builders.histories import history
from hypothesis import given
from hypothesis import strategies as st

from foresail.metrics.capacity import with_capacity


def hours(*values):
    return np.repeat(values, 60)


@pytest.mark.parametrize(
    ("columns", "capacity", "basis"),
    [
        ({"cpu": hours(0.1, 0.2), "cpu_request": 1}, 1, "assumed"),
        ({"cpu": hours(1, 1), "cpu_request": 1}, 1, "assumed"),
        ({"cpu": hours(0.1, 1.5, 0.1), "cpu_request": 1}, 1.5, "learned"),
        ({"cpu": np.r_[hours(0.1), 3, hours(0.1)], "cpu_request": 1}, 1, "assumed"),
        ({"cpu": hours(0.1, 1.5), "cpu_request": 1, "throttled": hours(0, 0.9)}, 0.1, "learned"),
        ({"cpu": hours(0.5, 2), "cpu_request": 1, "cpu_limit": 2}, 1, "assumed"),
        ({"cpu": hours(0.6, 0.9), "cpu_request": 4, "latency": hours(0.1, 9)}, 0.6, "learned"),
        ({"cpu": hours(0.1, 0.1), "cpu_request": hours(0.5, 2)}, 0.5, "assumed"),
        ({"cpu": hours(0.1, 0.1), "cpu_limit": 2}, 2, "assumed"),
        ({"cpu": hours(0.3, 0.1)}, 0.3, "assumed"),
        ({"cpu": hours(1.5, 0.1), "cpu_request": 1, "cpu_limit": hours(4, 1.2)}, 1.2, "learned"),
    ],
)
def test_capacity_is_the_request_until_history_shows_otherwise(columns, capacity, basis):
    found = with_capacity(history(**columns), slo=0.3)
    assert (found["capacity"][-1], found.labels["capacity_basis"]) == (pytest.approx(capacity), basis)


@given(st.integers(0, 99), st.integers(1, 199))
def test_later_rows_change_no_capacity(seed, kept):
    cpu, throttled, request = np.random.default_rng(seed).random((3, 200))
    whole = history(cpu=2 * cpu, throttled=throttled**9, cpu_request=request)
    np.testing.assert_array_equal(
        with_capacity(whole.rows(0, kept))["capacity"], with_capacity(whole)["capacity"][:kept]
    )


TWO_DAYS = 48 * 60


def at(row, value=1, rows=1):
    column = np.zeros(TWO_DAYS)
    column[row : row + rows] = value
    return column


def carried(peak=0.8, later=(), slo=None, **changes):
    """Half a core for two days, with a peak in the third hour. `later` are pods that start on the way."""
    cpu = np.maximum(min(0.5, peak), at(120, peak, 30))
    columns = {"cpu": cpu, "cpu_request": 1, "restarts": 0, "oom_kills": 0, "unready": 0} | changes
    whole = history(**{name: values for name, values in columns.items() if values is not None})
    pods = [
        whole.with_labels(image="web:1"),
        *(whole.rows(row).with_labels(image=image) for row, image in later),
    ]
    found = with_capacity(whole, slo, pods)
    return pytest.approx(found["capacity"][-1], abs=0.04), found.labels["capacity_basis"]


@pytest.mark.parametrize(
    "signs",
    [
        {},
        {"cpu_limit": 2, "throttled": 0.01},
        {"slo": 0.3, "latency": 0.1},
        {"later": [(2000, "web:1")]},
        {"unready": at(0, rows=10)},
        {"unready": at(TWO_DAYS - 1)},
        {"cpu_request": 1 + at(2000, rows=TWO_DAYS)},
    ],
)
def test_the_most_that_pods_carried_without_trouble_is_proved(signs):
    assert carried(**signs) == (0.8, "carried")


@pytest.mark.parametrize(
    "trouble",
    [
        {"unready": at(134)},
        {"cpu_limit": 2, "throttled": at(120, 0.2, 30)},
        {"restarts": at(160)},
        {"oom_kills": at(1000)},
        {"cpu_request": 1 + at(0, rows=1000)},
    ],
)
def test_a_peak_with_trouble_or_at_a_larger_size_does_not_count(trouble):
    capacity, basis = carried(**trouble)
    assert basis == "carried"
    assert 0.5 <= capacity.expected < 0.79


@pytest.mark.parametrize(
    "unknown", [{"unready": None}, {"cpu_limit": 2}, {"slo": 0.3}, {"unready": np.full(TWO_DAYS, np.nan)}]
)
def test_a_sign_that_was_not_measured_proves_nothing(unknown):
    assert carried(**unknown) == (1, "assumed")


def test_idle_pods_prove_nothing():
    assert carried(peak=0.3) == (1, "assumed")


@pytest.mark.parametrize("change", [{"later": [(2000, "web:2")]}, {"oom_kills": at(2000)}])
def test_a_new_image_or_a_kill_voids_what_was_carried(change):
    assert carried(**change) == (1, "assumed")


@given(st.integers(0, 99), st.integers(1, 399))
def test_later_rows_change_no_carried_load_and_it_was_really_carried(seed, kept):
    cpu, unready, restarts = np.random.default_rng(seed).random((3, 400))
    whole = history(step=900, cpu=cpu, cpu_request=1, unready=unready < 0.05, restarts=restarts < 0.004)
    capacity = with_capacity(whole, None, [whole])["capacity"]
    earlier = whole.rows(0, kept)
    np.testing.assert_array_equal(with_capacity(earlier, None, [earlier])["capacity"], capacity[:kept])
    assert ((capacity == 1) | (capacity <= np.maximum.accumulate(cpu) + 1e-6)).all()
