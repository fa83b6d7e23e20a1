"""What a review makes of the sizes that changed within its history."""

import numpy as np
import pytest
from builders.reviews import ROWS, demand, deployed, kills_on, recorded, under_hpa, weeks
from builders.sizing import ROWS_A_DAY, advice, hpa, on_cpu, size_of, sized, thing, why
from hypothesis import assume, given
from hypothesis import strategies as st

from foresail.commands.rightsize.last_review import freed_by_changes
from foresail.model.units import GIB, MIB

MEMORY_CUT = {"memory_request": weeks(GIB, 400 * MIB), "memory_limit": weeks(1000 * MIB + GIB, 400 * MIB)}
CUT_MEMORY = {"memory": "400Mi", "memory_limit": "400Mi"}
CPU_CUT = {"cpu_request": weeks(1.01, 0.25), "cpu_limit": weeks(2.01, 0.5)}
CUT_CPU = {"cpu": "250m", "cpu_limit": "500m"}
BUSY = demand(1) > 0.8


def changes(recommendation):
    return [change for found in recommendation.findings.values() for change in found.changes]


def test_a_harmless_cut_is_reported_with_what_it_freed():
    result = advice(recorded(**CPU_CUT), deployed(**CUT_CPU))
    (change,) = changes(result)
    assert (change.before, change.after, change.troubles, change.unseen) == (
        (1.01, 2.01),
        (0.25, 0.5),
        (),
        (),
    )
    assert freed_by_changes(result) == {"cpu": pytest.approx(3 * 0.76)}
    assert not result.short


def test_a_cut_that_oom_kills_followed_is_taken_back_exactly():
    result = advice(recorded(**MEMORY_CUT, oom_kills=kills_on(8, 11.5)), deployed(**CUT_MEMORY))
    assert size_of(result, "memory").new == (GIB, 2024 * MIB)
    assert "was followed by 2 OOM kills, where the load explains none" in why(size_of(result, "memory"))
    assert not size_of(result, "cpu").changed
    assert result.count_stays in why(size_of(result, "cpu"))


def test_a_cut_that_throttling_followed_is_taken_back_exactly():
    result = advice(recorded(**CPU_CUT, throttled=weeks(0, 0.4) * BUSY), deployed(**CUT_CPU))
    assert size_of(result, "cpu").new == (1.01, 2.01)


def test_a_need_above_the_earlier_size_is_still_met():
    history = recorded(memory_request=weeks(420, 400) * MIB, memory_limit=weeks(420, 400) * MIB)
    result = advice(history.with_columns(oom_kills=kills_on(9)), deployed(**CUT_MEMORY))
    assert size_of(result, "memory").limit >= 500 * MIB


def test_trouble_that_was_there_before_is_not_blamed_on_the_cut():
    history = recorded(**CPU_CUT, **MEMORY_CUT, throttled=0.4 * BUSY, oom_kills=kills_on(2, 5, 8, 12))
    assert not advice(history, deployed(**CUT_CPU, **CUT_MEMORY)).harmed


def test_trouble_at_a_load_never_seen_before_is_not_blamed_on_the_cut():
    surge = np.abs(np.arange(ROWS) / ROWS_A_DAY - 10.5) < 0.3
    columns = {
        "cpu": np.where(surge, 0.45, demand(0.2)),
        "throttled": 0.5 * surge,
        "oom_kills": kills_on(10.5),
    }
    result = advice(recorded(**CPU_CUT, **MEMORY_CUT, **columns), deployed(**CUT_CPU, **CUT_MEMORY))
    assert [trouble.explained for change in changes(result) for trouble in change.troubles] == [True, True]
    assert not result.harmed
    assert size_of(result, "memory").limit > 400 * MIB


def test_the_cpu_of_a_crash_loop_does_not_pass_for_load():
    looping = np.arange(ROWS) >= ROWS // 2
    history = recorded(**MEMORY_CUT, cpu=np.where(looping, 0.9, demand(0.2)), oom_kills=looping)
    assert advice(history, deployed(**CUT_MEMORY)).harmed


def test_a_cut_is_seen_while_its_rollout_is_stuck():
    old = recorded().with_labels(pod="old", container="app")
    new = recorded(memory_request=200 * MIB, memory_limit=200 * MIB, memory=190 * MIB, oom_kills=1)
    new = new.rows(ROWS - 6).with_labels(pod="new", container="app")
    result = advice([old, new], deployed(memory="200Mi", memory_limit="200Mi"))
    assert size_of(result, "memory").new == (GIB, GIB)


def test_pods_of_the_old_size_that_start_during_a_slow_rollout_do_not_hide_the_cut():
    small, half = {"memory_request": 400 * MIB, "memory_limit": 400 * MIB}, ROWS // 2
    pods = [recorded().rows(0, half + 200), recorded(**small, oom_kills=kills_on(10)).rows(half)]
    pods += [recorded().rows(begin, begin + 5) for begin in range(half + 10, half + 190, 15)]
    named = [pod.with_labels(pod=f"web-{number}", container="app") for number, pod in enumerate(pods)]
    (change,) = changes(advice(named, deployed(**CUT_MEMORY)))
    assert (change.at, len(change.harms)) == (pods[1].start, 1)


@pytest.mark.parametrize(("target", "expected"), [(70, 70), (150, pytest.approx(70, abs=3))])
def test_taking_back_a_cut_that_brought_replicas_brings_the_trigger_back_too(target, expected):
    history = under_hpa(demand(6), weeks(1, 0.25), weeks(0.7, target / 100))
    result = advice(history, deployed(cpu="250m"), hpa(on_cpu(target)))
    assert size_of(result, "cpu").request == 1
    assert next((100 * change.new for change in result.retargets), target) == expected
    assert result.pods_after == pytest.approx(history["replicas"][: ROWS // 2].mean(), rel=0.05)


def test_extra_replicas_are_charged_to_the_saving():
    history = under_hpa(demand(6), weeks(1, 0.25), 0.7)
    before, after = (week.mean() for week in np.split(history["replicas"], 2))
    freed = freed_by_changes(advice(history, deployed(cpu="250m"), hpa(on_cpu(70))))
    assert freed["cpu"] == pytest.approx(before - after / 4, abs=0.02 * before)
    assert freed["memory"] == pytest.approx((before - after) * GIB, rel=0.02)


def test_taking_back_a_cut_whose_target_moved_with_it_keeps_the_trigger():
    history = under_hpa(demand(6), weeks(1, 0.8), weeks(0.7, 0.875), throttled=weeks(0, 0.4))
    (change,) = advice(history, deployed(cpu="800m"), hpa(on_cpu(88))).retargets
    assert change.new == 0.7


@given(growth=st.floats(0.5, 3), seed=st.integers(0, 99))
def test_replicas_that_follow_the_load_are_never_blamed_on_a_cut(growth, seed):
    history = under_hpa(demand(6, seed) * weeks(1, growth), weeks(1, 0.8), weeks(0.7, 0.875))
    assert not advice(history, deployed(cpu="800m"), hpa(on_cpu(88))).harmed


def test_replicas_that_a_person_added_are_not_blamed_on_a_cut():
    history = recorded(**CPU_CUT, replicas=weeks(2, 6), cpu=demand(0.4) / weeks(2, 6))
    assert not advice(history, deployed(**CUT_CPU, replicas=6)).harmed
    scaler = hpa(on_cpu(280))
    scaler["spec"]["minReplicas"] = 6
    assert not advice(history, deployed(**CUT_CPU, replicas=6), scaler).harmed


def test_replicas_that_went_when_the_target_was_mended_take_nothing_back():
    mended = np.arange(ROWS) > 11 * ROWS_A_DAY
    history = under_hpa(demand(6), weeks(1, 0.25), np.where(mended, 2.8, 0.7))
    assert not advice(history, deployed(cpu="250m"), hpa(on_cpu(280))).harmed


def test_the_next_review_does_not_cut_again_though_the_cut_has_left_its_history():
    history = recorded(cpu_request=weeks(0.25, 1), cpu_limit=weeks(0.5, 2), throttled=weeks(0.4, 0) * BUSY)
    size = size_of(advice(history, deployed(), cpu_limits="ratio"), "cpu")
    assert not size.changed
    assert "but at 250m (limit 500m), until 2026-01-12, it had throttling" in why(size)


def test_a_rise_that_cured_nothing_may_be_cut_again():
    assert size_of(advice(recorded(cpu_request=weeks(0.25, 1)), deployed()), "cpu").request < 0.3


def test_a_cut_that_was_undone_within_minutes_is_not_made_again():
    tried = np.abs(np.arange(ROWS) - 2000) < 3
    sizes = np.where(tried, 320 * MIB, GIB)
    history = recorded(memory_request=sizes, memory_limit=sizes, oom_kills=np.arange(ROWS) == 2000)
    assert not size_of(advice(history, deployed(), lower_memory_limit=True), "memory").changed


def test_a_size_that_has_since_run_well_is_not_taken_back():
    days = np.arange(ROWS) / ROWS_A_DAY
    small = (days < 3) | (days > 7)
    history = recorded(cpu_request=np.where(small, 0.25, 1), throttled=0.4 * (days < 3))
    assert not advice(history, deployed(cpu="250m")).harmed


def test_a_size_that_someone_chose_since_is_neither_overruled_nor_cut():
    history = recorded(**CPU_CUT, throttled=weeks(0, 0.4) * BUSY)
    assert not size_of(advice(history, deployed(cpu="600m", cpu_limit="1200m")), "cpu").changed


def test_what_the_history_does_not_record_is_not_called_fine():
    history = recorded(**MEMORY_CUT, oom_kills=np.nan)
    assert [change.unseen for change in changes(advice(history, deployed(**CUT_MEMORY)))] == [("OOM kills",)]


def test_a_size_that_is_set_live_is_no_review():
    assert not changes(advice(recorded(cpu_request=np.round(demand(1), 1)), deployed()))


def test_taking_back_keeps_within_a_limit_range():
    bounds = thing("LimitRange", "cap", spec={"limits": [{"type": "Container", "max": {"memory": "800Mi"}}]})
    result = advice(recorded(**MEMORY_CUT, oom_kills=kills_on(8)), deployed(**CUT_MEMORY), bounds)
    assert size_of(result, "memory").new == (800 * MIB, 800 * MIB)


def test_taking_back_comes_before_any_other_shortage():
    harmed = recorded(**CPU_CUT, throttled=weeks(0, 0.4) * BUSY)
    killed = recorded("api", oom_kills=kills_on(1, 2, 3))
    assert [sizes.name for sizes in sized([killed, harmed]).workloads] == ["web", "api"]


@given(
    requests=st.lists(st.sampled_from([200, 333, 400, 1000]), min_size=2, max_size=2),
    ratios=st.lists(st.sampled_from([1, 1.5, 4]), min_size=2, max_size=2),
    cpu_limit=st.sampled_from(["1", "2"]),
    policy=st.sampled_from(["auto", "krr", "vpa"]),
)
def test_after_harm_nothing_is_under_either_size_and_the_class_stays(requests, ratios, cpu_limit, policy):
    new, old = sorted(requests)
    before, after = (old * MIB, int(old * ratios[0]) * MIB), (new * MIB, int(new * ratios[1]) * MIB)
    assume(after[0] < before[0] or after[1] < before[1])
    columns = dict(zip(("memory_request", "memory_limit"), map(weeks, before, after), strict=True))
    history = recorded(**columns, memory=150 * MIB, oom_kills=kills_on(9))
    manifest = deployed(memory=str(after[0]), memory_limit=str(after[1]), cpu_limit=cpu_limit)
    result = advice(history, manifest, policy=policy, lower_memory_limit=True, max_cut="10%")
    size = size_of(result, "memory")
    assert size.taken_back
    assert result.template.qos == result.workload.template.qos
    assert max(before[0], after[0]) - MIB <= size.request <= size.limit
    assert size.limit >= max(before[1], after[1])
