"""The recommended NodePool, read from and applied to a cluster that the real Karpenter runs."""

import shutil

import pytest
import yaml
from builders import kubernetes as k
from builders.pools import steady
from live.lab import karpenter, services
from live.lab.services import eventually

from foresail import api
from foresail.inventory.api_server import objects_from_api
from foresail.inventory.kubernetes import cluster_from
from foresail.report.patches import revise_types

pytestmark = pytest.mark.skipif(
    not shutil.which(karpenter.PROGRAM),
    reason="Karpenter is not packaged: put its kwok provider on the PATH as karpenter",
)
REPLICAS = 15


@pytest.fixture(scope="module")
def kubernetes():
    with services.Lab() as lab, karpenter.cluster_with_karpenter(lab, karpenter.node_pool()) as cluster:
        yield cluster


def ready(cluster):
    return cluster.get("deployment", "web")["status"].get("readyReplicas") == REPLICAS


def test_karpenter_replaces_its_nodes_with_cheaper_ones_under_the_patch(kubernetes, tmp_path):
    web = k.workload("web", REPLICAS, "4", "16Gi") | {"apiVersion": "apps/v1"}
    web["spec"]["selector"] = {"matchLabels": {"app": "web"}}
    web["spec"]["template"]["spec"]["containers"][0]["image"] = "app"
    kubernetes.apply(web)
    eventually(lambda: ready(kubernetes), 120)
    before, cluster = (
        karpenter.hourly_bill(kubernetes),
        cluster_from(objects_from_api(kubernetes.kubeconfig, None)[0]),
    )
    plan = api.plan([steady("web", REPLICAS)], cluster=cluster).nodes
    [advice] = plan.types
    assert plan.today.monthly_cost == pytest.approx(before * 730)
    assert set() < set(advice.types) < set(karpenter.TYPES), (advice, karpenter.running_types(kubernetes))
    assert not plan.doubts

    (tmp_path / "nodes").mkdir()
    (tmp_path / "pool.yaml").write_text(yaml.safe_dump(karpenter.node_pool()))
    (tmp_path / "kustomization.yaml").write_text("resources: [pool.yaml]\ncomponents: [nodes]\n")
    for name, text in revise_types({}, plan, cluster).items():
        (tmp_path / name).write_text(text)
    kubernetes.kubectl("apply", "-k", tmp_path)
    eventually(
        lambda: set(karpenter.running_types(kubernetes)) <= set(advice.types) and ready(kubernetes), 300
    )
    assert karpenter.hourly_bill(kubernetes) < before
