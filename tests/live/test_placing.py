"""The extender, affinity and deletion costs, under a real kube-scheduler and ReplicaSet controller."""

import json
from collections import Counter

import numpy as np
import pytest
from live.lab import controllers, services
from live.lab.services import eventually
from live.lab.sizing import Running, Usage, deploy, pods

from foresail.model.units import MIB

SMALL = {"requests": {"cpu": "500m", "memory": "2Gi"}}
USAGE = Usage(
    day=(lambda times: 2 + np.sin(times / 9), 100 * MIB),
    night=(lambda times: 2 - np.sin(times / 9), 100 * MIB),
)


@pytest.fixture(scope="module")
def room(new_lab, tmp_path_factory):
    cluster, folder = services.kubernetes_with_fake_nodes(new_lab()), tmp_path_factory.mktemp("placing")
    controllers.install(cluster)
    address = f"127.0.0.1:{services.free_ports()}"
    extender = {"urlPrefix": f"http://{address}", "filterVerb": "filter", "prioritizeVerb": "prioritize"}
    spreading = ("NodeResourcesFit", "NodeResourcesBalancedAllocation", "PodTopologySpread")
    config = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": str(cluster.kubeconfig)},
        "leaderElection": {"leaderElect": False},
        "profiles": [
            {"schedulerName": "packer", "plugins": {"score": {"disabled": [{"name": n} for n in spreading]}}}
        ],
        "extenders": [extender | {"weight": 5, "nodeCacheCapable": True}],
    }
    (folder / "scheduler.json").write_text(json.dumps(config))
    cluster.lab.start("packer", "kube-scheduler", "--secure-port=0", f"--config={folder}/scheduler.json")
    with (
        Running(cluster, "default", folder, USAGE, extender=address, scheduler="packer") as running,
        controllers.Room(cluster, "default") as room,
    ):
        room.running = running
        deploy(room, "ballast", 1, {"requests": {"cpu": "1", "memory": "4Gi"}}, nodeName="fake-1")
        eventually(lambda: room.settled("ballast"))
        yield room


def nodes(room, name):
    return Counter(pod["spec"].get("nodeName") for pod in pods(room, name).values())


def scale(room, name, replicas):
    room.edit("Deployment", name, spec={"replicas": replicas})
    eventually(lambda: room.settled(name) and len(pods(room, name)) == replicas)


def opt_in(room, name, **placement):
    deploy(room, name, 0, SMALL)
    room.autoscaler(name, "observe", placement=placement)
    eventually(lambda: room.status(name))
    room.running.pass_steps(2)


def test_the_extender_fills_a_node_where_the_default_scheduler_spreads(room):
    opt_in(room, "packed", choose_nodes=True)
    scale(room, "packed", 5)
    assert nodes(room, "packed") == {"fake-1": 5}
    assert {pod["spec"]["schedulerName"] for pod in pods(room, "packed").values()} == {"packer"}
    for verb in ("filter", "prioritize"):
        assert room.running.registry.get_sample_value("foresail_extender_seconds_count", {"verb": verb}) >= 5
    deploy(room, "spread", 4, SMALL)
    eventually(lambda: room.settled("spread"))
    assert nodes(room, "spread").keys() >= {"fake-0", "fake-2"}
    for name in ("packed", "spread"):
        scale(room, name, 0)


def test_a_replica_set_removes_from_the_emptiest_node_first(room):
    def costs():
        found = (pod["metadata"].get("annotations", {}) for pod in pods(room, "web").values())
        return [one.get("controller.kubernetes.io/pod-deletion-cost") for one in found]

    room.cluster.add_fake_nodes("full", labels={"pool": "own"})
    deploy(room, "heavy", 1, {"requests": {"cpu": "3"}}, nodeName="full")
    deploy(room, "web", 2, SMALL, nodeSelector={"pool": "own"})
    eventually(lambda: room.settled("web") and room.settled("heavy"))
    room.cluster.add_fake_nodes("empty", labels={"pool": "own"})
    scale(room, "web", 3)
    room.autoscaler("web", "observe", placement={"emptiest_first": True})
    eventually(lambda: sorted(map(str, costs())) == ["100", "100", "12"])
    scale(room, "web", 2)
    assert nodes(room, "web") == {"full": 2}  # left to itself, a ReplicaSet thins out the crowded node
    room.edit("Autoscaler", "web", spec={"placement": None})
    eventually(lambda: costs() == [None, None])


def test_opposite_cpu_becomes_a_preference_for_the_same_node(room):
    for name in ("day", "night"):
        deploy(room, name, 0, SMALL)
        room.autoscaler(name, "observe", placement={"affinity": True})
    stored = eventually(lambda: room.status("day").get("affinity") and room.status("night").get("affinity"))
    assert stored["reason"].endswith("prefer the same node: their CPU correlates at -1.00")
    room.running.pass_steps(2)
    for name in ("day", "night"):
        scale(room, name, 1)
    [night] = pods(room, "night").values()
    [term] = night["spec"]["affinity"]["podAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"]
    assert term["podAffinityTerm"]["labelSelector"]["matchLabels"] == {"app": "day"}
    assert nodes(room, "night") == nodes(room, "day")
    room.edit("Autoscaler", "day", spec={"placement": None})
    eventually(lambda: "affinity" not in room.status("night"))
