"""Whether the next stage is safe, and the record that says so."""

import pytest
from fakes.platform import pod

from foresail.model.status import PROMOTABLE

RECORD = 70
"""The steps that `full` needs here. `up` needs a seventh of them."""


@pytest.fixture
def bench(bench):
    bench.start(history=RECORD * 60)
    return bench


def verdict(bench):
    condition = bench.condition(PROMOTABLE)
    assert condition not in bench.status().troubles
    return condition.ok, condition.reason


def edit(bench, **changes):
    """Change the spec, and keep what was published."""
    before = bench.platform.workloads["web"]
    bench.add(**{"current": before.current, "stage": before.spec.stage} | changes, published=before.published)


def test_each_stage_needs_its_record_and_raising_the_stage_keeps_it(bench):
    bench.add(stage="observe")
    bench.run(9, load=3)
    assert verdict(bench) == (False, "RecordTooShort")
    bench.run(3)
    assert verdict(bench) == (True, "RecordKept")
    bench.restage("up")
    bench.run(RECORD - 14)
    assert verdict(bench) == (False, "RecordTooShort")
    bench.run(4)
    assert verdict(bench) == (True, "RecordKept")
    bench.restage("full")
    bench.run()
    assert bench.status().condition(PROMOTABLE) is None


def test_steps_without_a_load_prove_nothing(bench):
    bench.add(stage="observe")
    bench.run(30, load=None)
    bench.run(3, load=3)
    assert verdict(bench) == (False, "RecordTooShort")


def test_everything_that_is_lacking_is_named_with_the_days(bench):
    bench.start()
    bench.add(stage="up", scale={"max": None, "capacity": None})
    bench.run(3, load=3)
    assert verdict(bench) == (False, "NoMaximum")
    message = bench.condition(PROMOTABLE).message
    assert all(part in message for part in ("scale.max", "scale.capacity", "lacks 7 days"))


def test_an_assumed_capacity_is_enough_to_add_but_not_to_remove(bench):
    bench.add(stage="observe", scale={"capacity": None})
    bench.run(RECORD + 2, load=0.2)
    assert verdict(bench) == (True, "RecordKept")
    bench.restage("up")
    bench.run()
    assert verdict(bench) == (False, "CapacityAssumed")


def test_a_request_far_below_usage_may_not_multiply_the_replicas(bench):
    bench.add(stage="observe", scale={"capacity": None})
    bench.platform.pods["web"] = [pod(f"p{n}", request=0.01) for n in range(4)]
    bench.run(15, load=1)
    assert verdict(bench) == (False, "CapacityAssumed")


def test_replicas_that_up_keeps_do_not_hide_counts_that_would_have_been_short(bench):
    bench.add(current=20, stage="up")
    for _ in range(8):
        bench.run(7, load=6)
        bench.run(3, load=9)
    assert bench.status().score.actual_overload == 0
    assert verdict(bench) == (False, "RiskNotKept")


def test_a_record_beyond_the_risk_passes_if_what_ran_was_worse(bench):
    bench.start(history=RECORD * 60, writes=False)
    bench.add(current=7, stage="up")
    for _ in range(8):
        bench.run(7, load=6)
        bench.run(3, load=9)
    assert 0.01 < bench.status().score.overload < bench.status().score.actual_overload
    assert verdict(bench) == (True, "RecordKept")


def test_a_workload_in_trouble_is_not_promotable(bench):
    bench.add(stage="observe")
    bench.run(15, load=3)
    bench.platform.pods["web"] = [pod("a"), pod("b", crashing=True)]
    bench.run()
    assert verdict(bench) == (False, "CrashLooping")


@pytest.mark.parametrize(
    ("changes", "kept"),
    [
        ({"scale": {"max": 3}}, True),
        ({"spec": {"sizing": {"mode": "Auto"}, "size": {"warm_up": "1m"}}}, True),
        ({"scale": {"max": 2}}, False),
        ({"scale": {"capacity": 2}}, False),
        ({"spec": {"risk": "5%"}}, False),
        ({"signals": {"load": "sum(rate(requests_total[1m]))"}}, False),
    ],
)
def test_the_record_starts_afresh_only_when_the_counts_could_have_differed(bench, changes, kept):
    bench.add(current=3, stage="observe", scale={"max": None})
    bench.run(15, load=3)
    edit(bench, **changes)
    bench.run(3)
    assert (bench.status().score.steps > 10) == kept


def test_a_steady_record_is_stored_a_few_times_a_day_and_survives_a_restart(bench, tmp_path):
    bench.start(step=300)
    bench.add(current=3, stage="observe")
    bench.run(12, load=3)
    before = bench.platform.publications
    bench.run(12 * 13)
    assert bench.platform.publications - before == 2
    bench.start(step=300, folder=tmp_path / "another")
    bench.run(2)
    assert bench.status().score.steps > 12 * 12
