"""Under a node autoscaler, the bill is what really ran, and only smaller pods lower it."""

import pytest
from builders import kubernetes as k
from builders.histories import daily_load, history
from builders.pools import GROUP, KARPENTER, on, oversized, planned, pool, steady

from foresail import api
from foresail.inventory.kubernetes import node_from
from foresail.model.node_pools import PastNode
from foresail.nodes.history import pools_of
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


def ran(instance_type, *spans, count=1, **options):
    nodes = map(node_from, pool(instance_type, count, **options))
    return [
        PastNode(f"gone-{node.name}", node.labels, node.allocatable, *span)
        for node in nodes
        for span in spans
    ]


def reviewed(nodes, past, *more):
    return planned([steady("web", 4)], nodes, on(nodes, k.workload("web"), 4), *more, past=past).nodes


def test_a_groups_maximum_has_the_capacity_of_its_busiest_night():
    nodes = pool("r5.4xlarge", 6)
    [advice] = reviewed(nodes, runs(nodes) + ran("r5.4xlarge", *DAYTIMES, count=34)).types
    assert advice.group.maximum * advice.largest_pod["cpu"] >= 40 * 15.8


@pytest.mark.parametrize(
    ("other", "cause"), [("g5.12xlarge", "several kinds"), ("r5.24xlarge", "have since gone")]
)
def test_types_that_gone_pods_needed_are_not_forbidden(other, cause):
    nodes = pool("r5.4xlarge", 6, label=KARPENTER)
    [advice] = reviewed(nodes, runs(nodes) + ran(other, (0.3, 0.32), label=KARPENTER)).types
    assert (list(advice.types), cause in advice.reason) == ([], True)


def test_a_new_pool_is_billed_over_its_own_life_and_a_deleted_one_not_at_all():
    nodes = pool("m5.xlarge", 4, label=KARPENTER)
    past = [run._replace(since=6 / 7) for run in runs(nodes)]
    past += ran("m5.4xlarge", (0, 6 / 7), count=3, name="old", label=KARPENTER)
    assert [(row.name, row.present.nodes) for row in reviewed(nodes, past).pools] == [("general", 4)]


def test_nodes_whose_pool_is_not_known_leave_the_present_bill():
    nodes = pool("m5.xlarge", 4, label=KARPENTER)
    past = [run._replace(since=0.9) for run in runs(nodes)]
    past += [run._replace(labels={}) for run in ran("c5.4xlarge", (0, 0.9))]
    [row] = reviewed(nodes, past).pools
    assert (row.present.nodes, row.measured) == (4, False)


def test_a_pool_at_zero_is_billed_and_keeps_the_workloads_that_name_it():
    nodes, spot = pool("m5.xlarge", 3), {"eks.amazonaws.com/capacityType": "SPOT"}
    worker = k.workload("worker", 0, nodeSelector={GROUP: "jobs"})
    past = runs(nodes) + ran("m5.xlarge", *DAYTIMES, count=2, name="jobs", labels=spot)
    plan = planned(
        [steady("web", 4), steady("worker", 6)], nodes, on(nodes, k.workload("web"), 4), worker, past=past
    ).nodes
    assert ({row.name: row.present.nodes for row in plan.pools}, plan.unplaced) == (
        {"general": 3, "jobs": pytest.approx(1)},
        {},
    )


def test_the_control_plane_is_never_autoscaled():
    nodes = pool("m5.2xlarge", 3, labels={"node-role.kubernetes.io/control-plane": ""})
    assert pools_of(k.cluster(nodes, k.workload("cluster-autoscaler")))[0].autoscaler is None


def test_an_autoscaler_that_only_observes_saves_nothing_by_the_merge():
    nodes = pool("m5.xlarge", 4, label=KARPENTER)
    load = history(
        "web",
        step=600,
        labels={"namespace": "default"},
        load=daily_load(8, step=600, peak=9),
        replicas=12,
        capacity=1,
    )
    result = planned([load], nodes, on(nodes, k.workload("web"), 12))
    assert result.workloads[0].autoscaling
    assert result.nodes.saving == 0 < result.nodes.planned.monthly_cost - result.nodes.scaled.monthly_cost
