import itertools
import random
from collections import Counter
from dataclasses import replace

import pytest
from builders import kubernetes as k

from foresail.model.cluster import Node
from foresail.model.pods import Ref
from foresail.model.scheduling import ZONE, Taint
from foresail.nodes.pools import pool_of
from foresail.place.consolidate.reserve import Reserve
from foresail.place.needs import nodes_needed

POOL = "eks.amazonaws.com/nodegroup"
WEB = Ref("Deployment", "default", "web")


def pool(name, count, *, tainted=False, zones="", **options):
    taints = {"taints": [{"key": name, "effect": "NoSchedule"}]} if tainted else {}
    return [
        k.node(
            f"{name}{n}",
            labels={POOL: name},
            zone=zones[n % len(zones)] if zones else None,
            **taints | options,
        )
        for n in range(count)
    ]


def on(name):
    return {"nodeSelector": {POOL: name}, "tolerations": [{"key": name, "operator": "Exists"}]}


def need(*objects, unknown=(), **reserve):
    return nodes_needed(replace(k.cluster(*objects), unknown=frozenset(unknown)), reserve=Reserve(**reserve))


def kept(result):
    return Counter(map(pool_of, result.nodes))


@pytest.mark.parametrize(("spare", "nodes"), [(0, 3), (1, 4), (2, 5)])
def test_a_surge_fits_after_the_spare_nodes_are_lost(spare, nodes):
    web = k.running(k.workload("web"), *(f"a{n}" for n in range(8)))
    assert need(pool("a", 8), web, spare=spare).needed == nodes


def test_a_workload_that_does_not_surge_needs_no_room_for_it():
    database = k.running(k.workload("db", kind="StatefulSet"), *(f"a{n}" for n in range(8)))
    assert need(pool("a", 8), database).needed == 3


def test_the_node_that_is_lost_is_the_largest():
    nodes = [*pool("a", 6), k.node("big", "64", "128Gi", labels={POOL: "a"})]
    assert len(need(nodes, k.running(k.workload("web"), *["big"] * 8)).stays) == 4


def test_pods_are_not_piled_onto_a_pool_of_one():
    web = k.running(k.workload("web", cpu="2"), *(f"a{n}" for n in range(6)))
    assert kept(need(pool("a", 6), pool("big", 1, cpu="64", memory="128Gi"), web))["a"] >= 4


def test_an_empty_pool_keeps_two_nodes_in_two_zones():
    result = need(pool("a", 2), pool("b", 6, zones="xxy"), k.running(k.workload("web"), "a0"))
    assert sorted(node.labels[ZONE] for node in result.nodes if pool_of(node) == "b") == ["x", "y"]


def test_replicas_that_keep_apart_have_a_node_to_go_to():
    database = k.running(k.workload("db", cpu="100m", kind="StatefulSet", **k.apart("db")), "a0", "a1", "a2")
    assert need(pool("a", 6), database).needed == 4


def test_a_volume_has_a_second_node_in_its_zone():
    database = k.running(k.workload("db", kind="StatefulSet", **k.claims("data")), "a2")
    result = need(pool("a", 9, zones="xyz"), k.volume("data", "z"), database)
    assert Counter(node.labels[ZONE] for node in result.nodes)["z"] == 2


def test_a_pool_without_the_room_today_is_left_as_it_is():
    gpu = {"nvidia.com/gpu": "1"}
    model = k.workload("model", containers=[k.container(more=gpu)], **on("gpu"))
    result = need(pool("a", 4), pool("gpu", 2, tainted=True, more=gpu), k.running(model, "gpu0", "gpu1"))
    assert (kept(result), result.added, list(result.short)) == ({"a": 2, "gpu": 2}, 0, ["gpu"])


def test_a_pod_that_no_other_node_could_take_does_not_hold_its_pool():
    local = k.workload("local", nodeSelector={"kubernetes.io/hostname": "a0"})
    result = need(pool("a", 6), k.running(local, "a0"))
    assert (result.needed, result.short) == (2, {})


def test_a_workload_at_zero_keeps_the_node_that_it_will_need():
    nodes = pool("a", 2), pool("batch", 1, tainted=True), pool("unused", 1, tainted=True)
    result = need(*nodes, k.running(k.workload("web"), "a0"), k.workload("worker", 0, **on("batch")))
    assert result.removable == ("unused0",)


def test_a_cronjob_has_room_between_its_runs():
    job = {"spec": {"parallelism": 3, "template": k.template("etl", cpu="4", **on("batch"))}}
    cron = k.thing("CronJob", "etl", spec={"jobTemplate": job})
    result = need(pool("a", 2), pool("batch", 6, tainted=True), k.running(k.workload("web"), "a0"), cron)
    assert kept(result)["batch"] == 4


def test_room_to_grow_keeps_nodes_and_never_adds_any():
    objects = pool("a", 6), k.running(k.workload("web"), "a0", "a1")
    assert need(*objects, growth={WEB: 12}).needed == 5
    crowded = need(*objects, growth={WEB: 100})
    assert (crowded.needed, list(crowded.short)) == (6, ["a"])


def test_pods_whose_rules_were_not_seen_stay_in_their_pool_under_its_taints():
    web = k.running(k.workload("web", cpu="1"), *(f"spot{n}" for n in range(8)))
    result = need(pool("a", 2, cpu="32"), pool("spot", 8, tainted=True), web, unknown=["tolerations"])
    assert kept(result) == {"a": 2, "spot": 4}


def test_a_pod_without_requests_keeps_its_node():
    bare = k.workload("bare", containers=[{"name": "app"}])
    result = need(pool("a", 6), k.running(bare, "a0", "a1", "a2"))
    assert set(result.stays) == {"a0", "a1", "a2"}
    assert "neither requests nor" in result.stays["a0"]


def test_two_kinds_of_one_name_are_changed_apart():
    cluster = k.cluster(pool("a", 9), k.workload("web", 4), k.workload("web", 4, kind="StatefulSet"))
    assert nodes_needed(cluster, replicas={WEB: 8}).needed == 3


@pytest.mark.parametrize(
    ("labels", "taints", "name"),
    [
        ({"cloud.google.com/gke-nodepool": "main"}, (), "main"),
        ({"eks_amazonaws_com_nodegroup": "main"}, (), "main"),
        ({"karpenter_sh_nodepool": "main"}, (), "main"),
        ({"node.kubernetes.io/instance-type": "m6i.large"}, (Taint("a", "b"),), "m6i.large, a=b:NoSchedule"),
        ({}, (Taint("node.kubernetes.io/unschedulable"),), "4 cores, 16 GiB"),
    ],
)
def test_a_nodes_pool_is_its_label_or_else_its_type_size_and_taints(labels, taints, name):
    assert pool_of(Node("n", {"cpu": 4, "memory": 2**34 - 4096}, labels, taints)) == name


def fits(pods, nodes):
    """By exhaustive search. A pod is (workload, cores, labels asked, apart); a node is (cores, labels)."""
    pods, held, dead_ends = sorted(pods, key=lambda pod: (-pod[1], pod[0])), [[] for _ in nodes], set()

    def place(index):
        if index == len(pods):
            return True
        state = tuple((sum(p[1] for p in one), frozenset(p[0] for p in one if p[3])) for one in held)
        if state in dead_ends:
            return False
        pod = _, cores, asked, apart = pods[index]
        for (size, labels), here, (used, _) in zip(nodes, held, state, strict=True):
            if used + cores <= size and asked.items() <= labels.items() and not (apart and pod in here):
                here.append(pod)
                if place(index + 1):
                    return True
                here.pop()
        dead_ends.add(state)
        return False

    return place(0)


def generated(draw):
    nodes = {
        f"{name}{n}": (draw.choice(sizes), {POOL: name, ZONE: "xy"[n % 2]})
        for name, sizes in (("a", (4, 8)), ("b", draw.choice([(4,), (8,)])))
        for n in range(draw.randint(4, 6))
    }
    objects = [k.node(name, str(cores), "64Gi", labels=labels) for name, (cores, labels) in nodes.items()]
    free, workloads = {name: cores for name, (cores, _) in nodes.items()}, []
    for name in "pqrs":
        cores, apart, hosts = draw.randint(1, 3), draw.random() < 0.25, []
        asked = draw.choice([{}, {}, {POOL: "a"}, {POOL: "b"}, {ZONE: "x"}])
        for _ in range(draw.randint(1, 2 if apart else 4)):
            roomy = [
                node for node in nodes if free[node] >= cores and asked.items() <= nodes[node][1].items()
            ]
            if roomy := [one for one in roomy if not (apart and one in hosts)]:
                hosts.append(draw.choice(roomy))
                free[hosts[-1]] -= cores
        if hosts:
            rules = {"nodeSelector": asked, **(k.apart(name) if apart else {})}
            objects += k.running(k.workload(name, cpu=str(cores), **rules), *hosts)
            workloads.append([(name, cores, asked, apart)] * len(hosts))
    return objects, nodes, workloads


def test_every_pod_and_a_surge_fit_after_the_removals_and_any_loss_in_each_pool():
    checked = 0
    for seed in range(60):
        objects, nodes, workloads = generated(random.Random(seed))
        result = need(objects)
        assert not any(name[0] in result.short for name in result.removable)
        if result.short or not result.removable:
            continue
        checked += 1
        left, pods = (
            [name for name in nodes if name not in result.removable],
            list(itertools.chain(*workloads)),
        )
        for lost in itertools.product(*([name for name in left if name[0] == one] for one in "ab")):
            for workload in workloads:
                assert fits([*pods, workload[0]], [nodes[name] for name in left if name not in lost]), seed
    assert checked >= 30
