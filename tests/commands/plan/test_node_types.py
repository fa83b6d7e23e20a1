"""The recommended instance types hold the pods for less, and are otherwise like the present ones."""

import pytest
from builders import kubernetes as k
from builders.pools import KARPENTER, node_pool, on, planned, pool, steady
from hypothesis import given, settings
from hypothesis import strategies as st

from foresail import api
from foresail.nodes.labels import TYPE
from foresail.nodes.list_prices import list_price
from foresail.report.plan.data import as_model

SPOT = {"eks.amazonaws.com/capacityType": "SPOT"}
FAMILY, CATEGORY = "karpenter.k8s.aws/instance-family", "karpenter.k8s.aws/instance-category"


def instance(name):
    return list_price(name, "", spot=False).instance


def advised(nodes, *more, replicas=24, cpu="1", memory="1Gi", options=(), **spec):
    web = on(nodes, k.workload("web", cpu=cpu, memory=memory, **spec), replicas)
    return planned([steady("web", replicas)], nodes, web, *more, **dict(options)).nodes.types[0]


@pytest.mark.parametrize(
    ("present", "category"), [("r6i.2xlarge", "c"), ("n2-highmem-8", "n2d"), ("Standard_E8s_v5", "D")]
)
def test_pods_that_need_cpu_leave_nodes_that_are_rich_in_memory(present, category):
    advice = advised(pool(present, 6), memory="512Mi")
    new = instance(advice.types[0])
    assert (new.traits.category, new.arch, len(advice.fallbacks)) == (category, "amd64", 2)
    assert 3 <= advice.group.minimum == advice.group.nodes <= advice.group.maximum
    assert advice.monthly_saving > 0 < advice.spot_saving


@settings(max_examples=12)
@given(
    st.sampled_from(["m5.4xlarge", "r7g.4xlarge", "m6id.4xlarge", "n2-standard-16", "Standard_D16ds_v5"]),
    st.integers(2, 6),
    st.integers(1, 20),
    st.sampled_from([0.25, 1, 3]),
    st.sampled_from([0.5, 2, 6]),
    st.integers(0, 2),
)
def test_a_new_group_holds_the_pods_after_the_loss_of_its_spare(present, count, replicas, cpu, gib, spare):
    replicas, agent = min(replicas, 4 * count), k.workload("agent", cpu="400m", kind="DaemonSet")
    nodes, sizes = pool(present, count), {"cpu": str(cpu), "memory": f"{gib}Gi"}
    advice = advised(nodes, agent, replicas=replicas, options={"spare": spare}, **sizes)
    for name in (*advice.types, *advice.fallbacks):
        new, old, left = instance(name), instance(present), advice.group.nodes - spare
        assert (new.arch, new.traits.burstable, new.traits.speed >= old.traits.speed) == (
            old.arch,
            False,
            True,
        )
        assert new.traits.features >= old.traits.features
        packed = api.pack(
            k.cluster(pool(name, left), agent, k.workload("web", replicas, **sizes)), time_limit=0
        )
        assert not packed.plan.unplaced
        assert advice.group.nodes >= min(count, 3)


def test_small_pods_are_bound_by_the_limit_on_pods():
    advice = advised(pool("m5.4xlarge", 4), replicas=300, cpu="10m", memory="16Mi")
    assert (advice.group.nodes - 1) * min(instance(advice.types[0]).max_pods, 110) >= 300 * 1.25


def test_pods_that_keep_apart_get_a_node_each():
    assert advised(pool("m5.4xlarge", 8), replicas=6, **k.apart("web")).group.nodes >= 6 + 1


def test_a_pod_keeps_room_to_grow_to_its_memory_limit():
    app = k.container()
    app["resources"]["limits"] = {"memory": "24Gi"}
    assert advised(pool("m5.4xlarge", 6), replicas=6, containers=[app]).largest_pod["memory"] >= 24 * 2**30


def test_a_job_that_is_not_running_still_fits():
    job = k.thing(
        "CronJob", "etl", spec={"jobTemplate": {"spec": {"template": k.template("etl", "12", "40Gi")}}}
    )
    for advice in (advised(pool("r5.4xlarge", 6), job), *mixed([job, node_pool()]).nodes.types):
        assert advice.largest_pod["cpu"] >= 12
        assert advice.largest_pod["memory"] >= 40 * 2**30


def test_a_pod_that_selects_its_type_keeps_it():
    assert not advised(pool("r5.4xlarge", 6), nodeSelector={TYPE: "r5.4xlarge"}).types


def test_a_gpu_pool_keeps_its_model_of_gpu():
    nodes = pool("g5.4xlarge", 4, more={"nvidia.com/gpu": "1"})
    app = k.container(more={"nvidia.com/gpu": "1"})
    advice = advised(nodes, replicas=2, containers=[app])
    assert (advice.types, advice.fallbacks, advice.arm_saving) == (
        ["g5.xlarge"],
        ["g5.2xlarge", "g5.4xlarge"],
        None,
    )


@pytest.mark.parametrize(
    ("nodes", "more", "cause"),
    [
        (pool("r5.4xlarge", 6, labels=SPOT), (), "a spot pool"),
        (pool("r5.4xlarge", 6, label=KARPENTER), node_pool(capacity=()), "a spot pool"),
        (
            pool("r5.4xlarge", 6, label=KARPENTER),
            node_pool(("kubernetes.io/arch", "In", ["arm64"])),
            "no longer allows",
        ),
        (pool("r5.4xlarge", 5) + pool("r6g.4xlarge", 1), (), "several kinds"),
        (pool("r5.4xlarge", 2) + pool("m5.4xlarge", 4, label=KARPENTER), node_pool(), "share its name"),
        (pool("r5.4xlarge", 6, labels={"kubernetes.io/os": "windows"}), (), "Windows"),
        (
            pool("r5.4xlarge", 6, label=KARPENTER),
            k.running(k.workload("db", **k.apart("web")), "general-r5.4xlarge-0"),
            "rules between",
        ),
        (
            pool("r5.4xlarge", 6, label=KARPENTER),
            node_pool(capacity=("spot", "on-demand")),
            "a spot pool",
        ),
        (pool("r5.4xlarge", 6, label=KARPENTER), node_pool((FAMILY, "Exists", [], 5)), "minValues"),
        (
            pool("r5.4xlarge", 6, label=KARPENTER),
            node_pool(("karpenter.k8s.aws/instance-network-bandwidth", "Gt", ["1"])),
            "not known of other types",
        ),
        (pool("r5.4xlarge", 6, labels={TYPE: "z9.odd"}), (), "z9.odd is not in the price list"),
        (pool("r5.4xlarge", 3) + pool("i4i.4xlarge", 3), (), "several kinds"),
        (pool("n1-highmem-16", 6, more={"nvidia.com/gpu": "1"}), (), "GPUs are attached"),
        (pool("r5.4xlarge", 6, labels={"node-role.kubernetes.io/control-plane": ""}), (), "control plane"),
        (
            pool("r5.4xlarge", 6),
            k.running(k.workload("odd", containers=[{"name": "app"}]), "general-r5.4xlarge-0"),
            "size of default/odd",
        ),
        (
            pool("r5.4xlarge", 6),
            k.running(
                k.workload("db", nodeSelector={"kubernetes.io/hostname": "general-r5.4xlarge-0"}),
                "general-r5.4xlarge-0",
            ),
            "default/db could not start",
        ),
    ],
)
def test_types_stay_with_a_reason(nodes, more, cause):
    advice = advised(nodes, more or [])
    assert (list(advice.types), advice.monthly_saving) == ([], 0)
    assert cause in advice.reason


def test_a_spot_group_of_one_type_is_told_of_others_of_its_size():
    others = advised(pool("m6i.2xlarge", 6, labels=SPOT)).fallbacks
    assert [(instance(name).cpu, instance(name).memory) for name in others] == [(8, 32 * 2**30)] * 2


def test_a_discount_on_the_present_type_is_not_assumed_for_others():
    prices = api.Settings.parse({"prices": {"hourly": {"r6i.2xlarge": 0.2}}})
    assert not advised(pool("r6i.2xlarge", 5), options={"settings": prices}).types


def mixed(requirements=(), last="m6a.8xlarge"):
    """Pods of two shapes on Karpenter's memory-rich nodes."""
    nodes = pool("r6a.16xlarge", 3, label=KARPENTER) + pool(last, 1, label=KARPENTER)
    apps = [
        on(nodes[:3], k.workload("web", memory="4Gi"), 150),
        on(nodes, k.workload("api", memory="3Gi"), 40),
    ]
    return planned([steady("web", 150), steady("api", 40)], nodes, *apps, *requirements)


def test_a_node_pool_is_narrowed_within_its_requirements_to_several_types():
    plan = mixed([node_pool((CATEGORY, "In", ["m", "r"]), ("karpenter.k8s.aws/instance-cpu", "Gte", ["8"]))])
    [advice] = plan.nodes.types
    types = list(map(instance, advice.types))
    assert {(one.traits.category in "mr", one.cpu >= 8, one.traits.burstable) for one in types} == {
        (True, True, False)
    }
    assert len({one.traits.family for one in types}) >= 3
    assert {"m6a", "r6a"} & {one.traits.family for one in types}
    assert plan.nodes.retyped.monthly_cost == pytest.approx(
        plan.nodes.planned.monthly_cost - advice.monthly_saving
    )
    assert any("replaces the nodes" in note and "Reserved capacity" in note for note in as_model(plan).notes)


def test_what_a_node_pool_forbids_is_reported_and_not_recommended():
    [advice] = mixed([node_pool((FAMILY, "In", ["r6a"]))], "r6a.8xlarge").nodes.types
    assert all(name.startswith("r6a.") for name in advice.types)
    assert advice.wider_saving > 0
    assert "m6a.8xlarge" in advice.wider_types


def test_the_type_and_its_fallbacks_suit_every_pod_and_daemon():
    def only(*names):
        term = {"matchExpressions": [{"key": TYPE, "operator": "In", "values": list(names)}]}
        return {"affinity": {"nodeAffinity": {k.REQUIRED: {"nodeSelectorTerms": [term]}}}}

    both = ["r5.4xlarge", "m5.2xlarge", "m6i.2xlarge", "m7i.2xlarge"]
    agent = k.workload("agent", kind="DaemonSet", cpu="100m", **only(*both, "c6a.2xlarge"))
    advice = advised(pool("r5.4xlarge", 6), agent, **only(*both, "c6i.2xlarge"))
    assert {*advice.types, *advice.fallbacks} == set(both[1:])


def test_a_small_type_has_less_local_disk_and_on_azure_fewer_volumes():
    nodes = pool("m6id.8xlarge", 6, more={"ephemeral-storage": "1700Gi"})
    app = k.container(more={"ephemeral-storage": "800Gi"})
    assert instance(advised(nodes, replicas=4, containers=[app]).types[0]).cpu >= 16
    nodes, objects = pool("Standard_D16s_v5", 4, zones="a"), []
    for number in range(60):
        disk = k.volume(f"data{number}", driver="disk.csi.azure.com")
        db = k.workload(
            f"db{number}", cpu="50m", memory="64Mi", kind="StatefulSet", **k.claims(f"data{number}")
        )
        objects += [disk, on(nodes[number % 4 :], db, 1)]
    advice = advised(nodes, *objects, replicas=1)
    assert (advice.group.nodes - 1) * 2 * instance(advice.types[0]).cpu >= 60


def test_a_node_that_is_being_drained_changes_nothing():
    calm, draining = pool("r5.4xlarge", 6), pool("r5.4xlarge", 6)
    draining[0]["spec"]["taints"] = [{"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}]
    assert advised(draining).types == advised(calm).types != ()


def test_a_job_that_waits_for_a_node_must_fit():
    job = k.running(k.workload("train", cpu="40", memory="300Gi", kind="Job"), None)
    [advice] = mixed([job, node_pool()]).nodes.types
    assert not advice.types or advice.largest_pod["memory"] >= 300 * 2**30
