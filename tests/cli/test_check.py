"""`rightsize --fail-under-provisioned`."""

from pathlib import Path

import pytest
import yaml
from builders.histories import save
from builders.reviews import demand, deployed, kills_on, recorded, under_hpa, weeks
from builders.sizing import hpa, on_cpu, usage


@pytest.fixture
def check(foresail):
    def run(history, *manifests, options=()):
        Path("app.yaml").write_text(yaml.safe_dump_all(manifests))
        source = save(Path("usage.parquet"), history)
        return foresail("rightsize", source, "--cluster", "app.yaml", "--fail-under-provisioned", *options)

    return run


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"cpu": "100m"}, "web: app cpu: 1 (limit 2) -> 100m (limit 2): it needs"),
        ({"memory": "256Mi", "memory_limit": "256Mi"}, "web: app memory: 1Gi (limit 1Gi) -> 256Mi"),
        ({"cpu": "300m", "replicas": 1}, "web: replicas: 3 -> 1: app would need"),
    ],
)
@pytest.mark.parametrize("options", [(), ("--only", "memory", "--summary", "pr.md")])
def test_a_change_that_would_be_short_fails_with_its_own_code(check, change, said, options):
    run = check(recorded(), deployed(**change), options=options)
    assert run.code == 3
    assert said in run.err
    assert Path("pr.md").exists() == bool(options)


@pytest.mark.parametrize(
    "change", [{}, {"cpu": "250m"}, {"memory": "400Mi"}, {"replicas": 1}, {"replicas": 0}]
)
def test_a_change_that_leaves_enough_passes(check, change):
    run = check(recorded(), deployed(**change))
    assert (run.code, run.err) == (0, "Checked 1 workload: none would become under-provisioned.\n")


@pytest.mark.parametrize(("cpu", "code"), [("1", 0), ("1200m", 0), ("900m", 3)])
def test_a_shortage_that_is_only_inherited_or_eased_fails_no_pull_request(check, cpu, code):
    assert check(recorded(cpu=demand(1.6), oom_kills=kills_on(3)), deployed(cpu)).code == code


def test_a_count_that_an_hpa_overrules_is_no_change(check):
    assert check(recorded(cpu=demand(0.7)), deployed(replicas=1), hpa(on_cpu(70))).code == 0


@pytest.mark.parametrize(("maximum", "code"), [(30, 0), (12, 0), (5, 3)])
def test_an_hpa_s_maximum_must_leave_enough_pods(check, maximum, code):
    scaler = hpa(on_cpu(50))
    scaler["spec"]["maxReplicas"] = maximum
    run = check(under_hpa(demand(8), 1, 0.5), deployed(), scaler)
    assert (run.code, "HPA maximum: 5" in run.err) == (code, code == 3)


def test_a_size_that_did_harm_before_fails(check):
    history = recorded(cpu_request=weeks(0.3, 1), cpu_limit=weeks(0.6, 2), throttled=weeks(0.4, 0))
    run = check(history, deployed("300m", cpu_limit="600m"))
    assert run.code == 3
    assert "it had throttling" in run.err


def test_a_new_limit_under_the_peak_fails(check):
    history = recorded(memory_request=2**27, memory_limit=0)
    assert check(history, deployed(memory="128Mi", memory_limit="200Mi")).code == 3


def test_every_size_is_judged_where_the_history_records_none(check):
    assert [check(usage(), deployed(cpu)).code for cpu in ("100m", "1")] == [3, 0]


def test_a_check_of_nothing_does_not_pass(check, foresail):
    run = check(recorded(), deployed(name="other"))
    assert (run.code, "nothing was checked" in run.err) == (2, True)
    assert foresail("rightsize", "--fail-under-provisioned").code == 2


def test_a_workload_without_a_history_is_named(check):
    assert (
        "Not checked, for want of a usable history: default/new"
        in check(recorded(), deployed(), deployed(name="new")).err
    )


def test_smaller_pods_pass_if_there_are_more_of_them(check):
    history = recorded(cpu=demand(0.7))
    assert [check(history, deployed("500m", replicas=count)).code for count in (3, 6)] == [3, 0]
