"""Under a node autoscaler, the bill is what really ran, and only smaller pods lower it."""

import pytest
from builders import kubernetes as k
from builders.pools import KARPENTER, on, oversized, planned, pool, steady

from foresail import api
from foresail.inventory.kubernetes import node_from
from foresail.model.node_pools import PastNode
from foresail.nodes.pools import pools_of
from foresail.report.plan.data import as_model

HOURLY = 0.192
FIXED_COUNT = api.Settings.parse({"defaults": {"scale": {"min": 24}}})


def runs(nodes, *spans, labelled=True):
    """The present nodes throughout, and one more for each span."""
    present = list(map(node_from, nodes))
    labels, size = present[0].labels if labelled else {}, present[0].allocatable
    gone = (PastNode(f"gone-{number}", labels, size, *span) for number, span in enumerate(spans))
    return [*(PastNode(node.name, {}, node.allocatable, 0, 1) for node in present), *gone]


DAYTIMES = [(day / 7, (day + 0.5) / 7) for day in range(7)]


@pytest.mark.parametrize("labelled", [True, False])
def test_todays_bill_is_the_mean_of_the_nodes_that_ran(labelled):
    nodes = pool("m5.xlarge", 4)
    past = runs(nodes, *DAYTIMES * 2, labelled=labelled)
    plan = planned([steady("web", 4)], nodes, on(nodes, k.workload("web"), 4), past=past).nodes
    assert (plan.today.nodes, plan.today.monthly_cost) == pytest.approx((5, 5 * HOURLY * 730))
    assert (plan.pools[0].autoscaler, plan.pools[0].measured) == ("cluster-autoscaler", True)


@pytest.mark.parametrize(
    ("spans", "more", "autoscaler"),
    [
        ([], [], None),
        ([(0.2, 0.6)], [], None),
        ([(0.5 + n / 500, 0.501 + n / 500) for n in range(8)], [], None),
        (DAYTIMES, [], "cluster-autoscaler"),
        ([], [k.workload("aws-cluster-autoscaler")], None),
        ([(0.2, 0.6)], [k.workload("aws-cluster-autoscaler")], "cluster-autoscaler"),
        (None, [k.workload("aws-cluster-autoscaler")], "cluster-autoscaler"),
    ],
    ids=["steady", "resized once", "upgraded", "daily", "never resized", "resized by it", "no history"],
)
def test_a_pool_is_autoscaled_if_its_nodes_come_and_go(spans, more, autoscaler):
    nodes = pool("m5.xlarge", 4)
    [found] = pools_of(k.cluster(nodes, *more), [] if spans is None else runs(nodes, *spans))
    assert found.autoscaler == autoscaler


def test_repacking_is_no_saving_and_no_node_is_named():
    nodes = pool("m5.xlarge", 8, label=KARPENTER)
    plan = planned([steady("web", 8)], nodes, on(nodes, k.workload("web"), 8)).nodes
    assert (plan.saving, plan.repacked, list(plan.removable), dict(plan.short)) == (0, plan.today, [], {})


def test_smaller_pods_save_no_more_than_the_room_that_they_free():
    nodes = pool("m5.xlarge", 20, label=KARPENTER)
    result = planned(
        [oversized("web", 24)], nodes, on(nodes, k.workload("web", memory="2Gi"), 24), settings=FIXED_COUNT
    )
    model = as_model(result)
    assert 0 < result.nodes.saving <= 24 / 3 * HOURLY * 730
    assert sum(row.planned_monthly_cost for row in model.namespaces) == pytest.approx(
        model.nodes.planned.monthly_cost
    )
    assert model.nodes.pools[0].planned == model.nodes.planned


def test_a_fixed_pool_is_not_emptied_into_an_autoscaled_one():
    fixed, scaled = pool("m5.xlarge", 6, name="system"), pool("m5.4xlarge", 3, label=KARPENTER)
    apps = on(fixed, k.workload("db", kind="StatefulSet"), 12), on(scaled, k.workload("web"), 3)
    plan = planned([steady("db", 12), steady("web", 3)], fixed, scaled, *apps).nodes
    assert {row.name: row.planned.nodes for row in plan.pools} == {"general": 3, "system": 5}


def test_an_autoscaled_groups_maximum_holds_every_hpas_maximum():
    nodes = pool("r5.4xlarge", 4)
    target = {"kind": "Deployment", "name": "web"}
    hpa = k.thing("HorizontalPodAutoscaler", "web", spec={"scaleTargetRef": target, "maxReplicas": 200})
    web = on(nodes, k.workload("web"), 40)
    [advice] = planned([steady("web", 40)], nodes, web, hpa, past=runs(nodes, *DAYTIMES)).nodes.types
    assert advice.group.minimum == 3
    assert advice.group.maximum * int(advice.largest_pod["cpu"]) >= 200
