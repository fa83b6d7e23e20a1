import pytest
import yaml
from size.builders import container, hpa, on_cpu, workload

from foresail.model.cluster import Workload
from foresail.model.cluster_pods import Container, PodSpec
from foresail.model.errors import InputError
from foresail.model.units import MIB
from foresail.report.patches import choose_form, patch_files
from foresail.report.patches_data import Patch
from foresail.sources.cluster.files import cluster_from

SMALLER = {"app": {"cpu": 0.25, "memory": 300 * MIB}}


def written(form, *documents, **changes):
    cluster = cluster_from(documents, "test")
    patch = Patch(cluster.workloads[0], hpa=cluster.hpa_of(cluster.workloads[0]), **changes)
    return {name: yaml.safe_load(text) for name, text in patch_files([patch], form).items()}


def test_a_cron_job_is_patched_in_its_job_template():
    files = written("kustomize", workload(container(), kind="CronJob"), requests=SMALLER)
    pod = files["web-cronjob.yaml"]["spec"]["jobTemplate"]["spec"]["template"]["spec"]
    assert pod == {
        "containers": [{"name": "app", "resources": {"requests": {"cpu": "250m", "memory": "300Mi"}}}]
    }


def test_a_sidecar_keeps_its_place_among_the_init_containers():
    first = [container("migrate"), container("app", restartPolicy="Always"), container("warm")]
    files = written("kustomize", workload(container("main"), initContainers=first), requests=SMALLER)
    patched = files["web-deployment.yaml"]["spec"]["template"]["spec"]["initContainers"]
    assert [one["name"] for one in patched] == ["migrate", "app"]


def test_a_custom_kind_gets_a_json_patch_that_keeps_its_other_resources():
    app = container(limits={"example.com/gpu": "1"})
    files = written("kustomize", workload(container("proxy"), app, kind="Rollout"), requests=SMALLER)
    test, change = files["web-rollout.yaml"]
    assert test == {"op": "test", "path": "/spec/template/spec/containers/1/name", "value": "app"}
    assert change["value"]["limits"] == {"example.com/gpu": "1"}
    assert files["kustomization.yaml"]["patches"][0]["target"] == {"kind": "Rollout", "name": "web"}


def test_an_hpa_keeps_its_other_metrics():
    queue = {
        "type": "Pods",
        "pods": {"metric": {"name": "queue"}, "target": {"type": "AverageValue", "averageValue": "5"}},
    }
    files = written(
        "kustomize", workload(container()), hpa(queue, on_cpu(70)), hpa_targets={1: 1.4}, hpa_min=3
    )
    assert files.keys() == {"kustomization.yaml", "web-hpa.yaml"}
    assert files["web-hpa.yaml"]["spec"] == {"minReplicas": 3, "metrics": [queue, on_cpu(140)]}


def test_an_hpa_of_the_first_api_is_patched_in_its_own_terms():
    old = hpa() | {"apiVersion": "autoscaling/v1"}
    files = written("kustomize", workload(container()), old, hpa_targets={0: 1.6})
    assert files["web-hpa.yaml"]["spec"] == {"targetCPUUtilizationPercentage": 160}


def test_helm_values_follow_the_usual_chart():
    changes = {
        "requests": SMALLER | {"proxy": {"cpu": 0.05}},
        "hpa_targets": {0: 2.8},
        "affinity": {"podAffinity": {}},
    }
    (values,) = written(
        "helm", workload(container(), container("proxy")), hpa(on_cpu(70)), **changes
    ).values()
    assert values == {
        "resources": {"requests": {"cpu": "250m", "memory": "300Mi"}},
        "proxy": {"resources": {"requests": {"cpu": "50m"}}},
        "autoscaling": {"targetCPUUtilizationPercentage": 280},
        "affinity": {"podAffinity": {}},
    }


def test_an_autoscaler_is_a_new_object_or_on_swarm_labels():
    spec = {"stage": "observe", "scale": {"min": 2}}
    files = written("kustomize", workload(container()), autoscaler=spec)
    assert files["kustomization.yaml"]["resources"] == ["web-autoscaler.yaml"]
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    assert files["web-autoscaler.yaml"]["spec"] == {"target": target, **spec}
    (stack,) = written("stack", {"services": {"web": {"image": "web"}}}, autoscaler=spec).values()
    assert stack["services"]["web"]["deploy"] == {
        "labels": {"foresail.stage": "observe", "foresail.scale.min": "2"}
    }


def test_a_name_stays_text_and_its_file_stays_in_the_folder():
    names = ["../../a\nkind: Secret\u2028x: y", "../../A kind: secret x y"]
    pod = PodSpec((Container("app"),))
    files = patch_files(
        [Patch(Workload("Deployment", name, pod), SMALLER, reasons=[name]) for name in names], "kustomize"
    )
    assert list(files)[1:] == [f"default-a-kind-secret-x-y-deployment{end}.yaml" for end in ("", "-2")]
    for name, text in zip(names, list(files.values())[1:], strict=True):
        patch = yaml.safe_load(text)
        assert (patch["metadata"]["name"], list(patch)) == (name, ["apiVersion", "kind", "metadata", "spec"])


def test_the_form_follows_the_platform():
    assert (choose_form(None, "kubernetes"), choose_form(None, "swarm")) == ("kustomize", "stack")
    with pytest.raises(InputError, match="Swarm stack cannot"):
        choose_form("helm", "swarm")
