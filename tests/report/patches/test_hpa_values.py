"""An HPA's minimum, window and average value, in patches and across reviews."""

import pytest
import yaml
from builders.shop import hpa, workload

from foresail.inventory.manifests import cluster_from
from foresail.report.patches import revise
from foresail.report.patches.patch import Patch

TUNED = {"hpa_targets": {0: 0.8}, "hpa_min": 6, "tuned": True}
HALF_AN_HOUR = {"scaleDown": {"stabilizationWindowSeconds": 1800}}


def patch(scaler, **changes):
    cluster = cluster_from([workload("web", 3), *filter(None, [scaler])], "the test")
    return Patch(cluster.workloads[0], hpa=cluster.hpa_of(cluster.workloads[0]), reviewed=True, **changes)


def spec(folder):
    return yaml.safe_load(folder.files["shop-web-hpa.yaml"])["spec"]


@pytest.fixture
def earlier():
    return revise({}, [patch(hpa("web", 2, 20), **TUNED, hpa_window=1800)], "kustomize")


def test_a_patch_holds_all_three_and_nothing_else(earlier):
    metrics = hpa("web", 2, 20, target=80)["spec"]["metrics"]
    assert spec(earlier) == {"metrics": metrics, "minReplicas": 6, "behavior": HALF_AN_HOUR}


def test_they_stay_once_merged_and_when_the_hpa_is_not_seen(earlier):
    merged = hpa("web", 2, 20)
    merged["spec"] |= spec(earlier)
    for scaler in (merged, None):
        assert spec(revise(earlier.files, [patch(scaler)], "kustomize")) == spec(earlier)


def test_against_the_base_the_rises_stay_and_the_target_gives_way(earlier):
    base = hpa("web", 2, 20)
    assert spec(revise(earlier.files, [patch(base)], "kustomize")) == spec(earlier) | {
        "metrics": base["spec"]["metrics"]
    }


def test_a_minimum_never_passes_a_maximum_that_was_lowered(earlier):
    assert spec(revise(earlier.files, [patch(hpa("web", 2, 4))], "kustomize"))["minReplicas"] == 4


def test_a_new_tuning_replaces_the_earlier_one_whole(earlier):
    again = spec(
        revise(earlier.files, [patch(hpa("web", 2, 20), hpa_targets={0: 0.6}, tuned=True)], "kustomize")
    )
    assert (again["minReplicas"], "behavior" in again) == (2, False)


def test_an_average_value_is_carried_and_is_not_for_helm():
    scaler = hpa("web", 2, 20)
    target = scaler["spec"]["metrics"][0]["resource"]["target"] = {
        "type": "AverageValue",
        "averageValue": "300m",
    }
    first = revise({}, [tuned := patch(scaler, **TUNED)], "kustomize")
    assert spec(first)["metrics"][0]["resource"]["target"] == target | {"averageValue": "800m"}
    assert spec(revise(first.files, [patch(None)], "kustomize")) == spec(first)
    assert "average value" in revise({}, [tuned], "helm").patches[0].left_out


def test_helm_values_carry_the_minimum():
    first = revise({}, [patch(hpa("web", 2, 20), **TUNED)], "helm")
    (text,) = first.files.values()
    assert yaml.safe_load(text) == {"autoscaling": {"targetCPUUtilizationPercentage": 80, "minReplicas": 6}}
    assert revise(first.files, [patch(hpa("web", 6, 20, target=80))], "helm").files == first.files


def test_helm_values_never_hold_a_target_without_its_window():
    folder = revise({}, [patch(hpa("web", 2, 20), **TUNED, hpa_window=1800)], "helm")
    assert not folder.files
    assert "scale.tune_window" in folder.patches[0].left_out
