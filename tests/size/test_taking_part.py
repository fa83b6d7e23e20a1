"""Taking one resource alone, and cutting a little at a time."""

import pytest
from builders.reviews import demand, deployed, kills_on, recorded
from builders.sizing import advice, hpa, on_cpu, size_of, why
from hypothesis import given
from hypothesis import strategies as st

from foresail.model.units import GIB

LOWERING = {"cpu_limits": "ratio", "lower_memory_limit": True}


@pytest.mark.parametrize(
    ("only", "changed"), [("cpu", {"cpu"}), ("memory", {"memory"}), ("sizes", {"cpu", "memory"})]
)
def test_only_what_is_taken_changes_and_the_hpa_follows(only, changed):
    result = advice(recorded(), deployed(), hpa(on_cpu(70)), only=only, **LOWERING)
    assert {resource for _, resource, size in result.each() if size.changed} == changed
    assert {resource for resource in ("cpu", "memory") if result.saving(resource)} == changed
    assert bool(result.retargets) == ("cpu" in changed)
    assert f"--only {only}" in result.count_stays


def test_a_shortage_that_is_not_taken_is_still_said():
    result = advice(recorded(oom_kills=kills_on(3)), deployed(), only="cpu")
    assert result.status == "under-provisioned"
    assert not size_of(result, "memory").changed
    assert "it needs 1229Mi, but --only cpu" in why(size_of(result, "memory"))


def test_the_target_follows_the_cut_that_is_really_made():
    result = advice(recorded(), deployed(), hpa(on_cpu(70)), max_cut="30%")
    assert size_of(result, "cpu").request == 0.7
    assert [change.new for change in result.retargets] == [1]
    assert result.saving("cpu") == pytest.approx(3 * 0.3)


def test_a_bound_under_the_smallest_change_still_makes_progress():
    assert size_of(advice(recorded(), deployed(), max_cut="5%"), "cpu").request == 0.95


def test_no_rise_is_bounded():
    result = advice(recorded(cpu=demand(1.8)), deployed(), max_cut="0%")
    assert size_of(result, "cpu").request > 1.8
    assert size_of(result, "memory").request == GIB


@given(
    percent=st.integers(0, 100),
    cpu=st.sampled_from(["333m", "1", "4"]),
    memory=st.sampled_from(["700M", "1Gi", "3Gi"]),
    guaranteed=st.booleans(),
    policy=st.sampled_from(["auto", "krr"]),
)
def test_nothing_falls_by_more_than_the_bound_or_rises_for_it(percent, cpu, memory, guaranteed, policy):
    limits = (
        {"cpu_limit": cpu, "memory_limit": memory}
        if guaranteed
        else {"cpu_limit": "8", "memory_limit": "4Gi"}
    )
    manifest = deployed(cpu, memory, **limits)
    result = advice(recorded(), manifest, max_cut=f"{percent}%", policy=policy, **LOWERING)
    assert result.template.qos == result.workload.template.qos
    for _, _, size in result.each():
        for old, new in zip(size.old, size.new, strict=True):
            assert (1 - percent / 100) * old * (1 - 1e-9) <= new <= old
