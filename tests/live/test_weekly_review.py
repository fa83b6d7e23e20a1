"""The example's workflows, against a real Prometheus that holds generated rollouts of smaller sizes."""

import time

import numpy as np
import pytest
import yaml
from builders.reviews import deployed
from fakes.forge import EXAMPLE, Forge
from live.lab import generated as made
from live.lab.generated import DAY, HOUR, MIB, MINUTE

from foresail.clients.prometheus.access import Access
from foresail.commands.export import export
from foresail.commands.rightsize import rightsize
from foresail.metrics.prometheus.source import Prometheus
from foresail.model.units import parse_quantity
from foresail.report.last_review import last_review_models

END = time.time() // MINUTE * MINUTE
CUT, BEGIN, SHOP = END - 1.3 * DAY, END - 3 * DAY, {"namespace": "shop"}
BEFORE = {"requests cpu": 1, "limits cpu": 2, "requests memory": 1024 * MIB, "limits memory": 1024 * MIB}
AFTER = {
    "killed": {"requests memory": 256 * MIB, "limits memory": 256 * MIB},
    "slowed": {"requests cpu": 0.45, "limits cpu": 0.9},
    "cheaper": {"requests cpu": 0.5},
}


def rollout(name):
    after = made.deployment(SHOP, name, (CUT, END), sizes=BEFORE | AFTER[name])
    if name == "slowed":
        after = [one for one in after if "_cfs_" not in one.labels["__name__"]]
        usages = [one for one in after if one.labels["__name__"] == "container_cpu_usage_seconds_total"]
        after += [counter for usage in usages for counter in made.throttling(usage, 0.4)]
    if name == "killed":
        pod = SHOP | {
            "pod": next(one.labels["pod"] for one in after if "pod" in one.labels),
            "container": "app",
        }
        first, status = CUT + 5 * HOUR, "kube_pod_container_status"
        after += [
            made.series(
                f"{status}_restarts_total", pod, CUT, END, lambda t: np.clip((t - first) // HOUR + 1, 0, 3)
            ),
            made.series(f"{status}_last_terminated_reason", pod | {"reason": "OOMKilled"}, first, END),
        ]
    return [*made.deployment(SHOP, name, (BEGIN, CUT - 1), sizes=BEFORE), *after]


@pytest.fixture(scope="module")
def everything():
    return [series for name in AFTER for series in rollout(name)]


def test_prometheus_and_its_export_show_what_followed_each_cut(url, tmp_path):
    source = Prometheus(Access(url), until=END, cache=None, use_kubectl=False)
    export(source, tmp_path / "history.parquet")
    for history in (source, tmp_path / "history.parquet"):
        reviews = {review.workload: review for review in last_review_models(rightsize(history).workloads)}
        found = {
            name: [
                (change.verdict, [trouble.symptom for trouble in change.troubles])
                for change in review.changes
            ]
            for name, review in reviews.items()
        }
        assert found == {
            "shop/killed": [("take back", ["OOM kills"])],
            "shop/slowed": [("take back", ["throttling"])],
            "shop/cheaper": [("fine", [])],
        }
        assert reviews["shop/cheaper"].freed == {"cpu": pytest.approx(2 * 0.5, rel=0.01)}
        assert reviews["shop/killed"].changes[0].at == pytest.approx(CUT, abs=5 * MINUTE)


def test_the_weekly_job_takes_back_what_did_harm_and_the_check_refuses_too_little(url, tmp_path):
    manifests = {
        "killed.yaml": deployed(name="killed", memory="256Mi", memory_limit="256Mi", replicas=2),
        "slowed.yaml": deployed("450m", name="slowed", cpu_limit="900m", replicas=2),
        "cheaper.yaml": deployed("500m", name="cheaper", replicas=2),
    }
    manifests["kustomization.yaml"] = {"namespace": "shop", "resources": list(manifests)}
    files = {f"deploy/production/{name}": yaml.safe_dump(tree) for name, tree in manifests.items()}
    forge = Forge(tmp_path, files | {".github/review.sh": (EXAMPLE / "review.sh").read_text()})

    def run(workflow):
        (job,) = yaml.safe_load((EXAMPLE / workflow).read_text())["jobs"].values()
        return forge.run("bash", "-ec", job["steps"][-1]["run"], PROMETHEUS=url, RUNNER_TEMP=str(tmp_path))

    done = run("review.yaml")
    assert done.returncode == 0, done.stderr
    assert [pull["title"] for pull in forge.pulls] == ["Take back the cuts to 2 workloads"]
    forge.git("merge", "origin/foresail/review")
    slowed = yaml.safe_load((forge.checkout / "deploy/production/slowed.yaml").read_text())
    resources = slowed["spec"]["template"]["spec"]["containers"][0]["resources"]
    assert [parse_quantity(resources[side]["cpu"]) for side in ("requests", "limits")] == [1, 2]

    forge.push(
        {"deploy/production/cheaper.yaml": yaml.safe_dump(deployed("100m", name="cheaper", replicas=2))}
    )
    done = run("check.yaml")
    assert done.returncode == 3
    assert "shop/cheaper: app cpu: 500m (limit 2) -> 100m" in done.stderr
    assert "Checked 3 workloads: 1 would become under-provisioned." in done.stderr
