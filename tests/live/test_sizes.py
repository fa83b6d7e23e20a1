"""Sizes against the real API server: admission, resizes, evictions, budgets and HPAs."""

import pytest
from live.lab import controllers
from live.lab.services import eventually, free_ports
from live.lab.sizing import QUICK, Running, Usage, deploy, pods, resources, webhook

from foresail.model.units import MIB

DECLARED = {"requests": {"cpu": "50m", "memory": "100Mi"}, "limits": {"cpu": "200m", "memory": "250Mi"}}
GROWN = {"requests": {"cpu": "120m", "memory": "300Mi"}, "limits": {"cpu": "480m", "memory": "750Mi"}}
GROWING = 0.1125, 300 * MIB


@pytest.fixture(scope="module", autouse=True)
def _installed(kubernetes):
    controllers.install(kubernetes)


@pytest.fixture
def room(room):
    yield room
    room.cluster.kubectl("delete", "mutatingwebhookconfiguration", room.namespace, "--ignore-not-found")


@pytest.fixture
def start(room, tmp_path):
    return lambda **usage: Running(room.cluster, room.namespace, tmp_path, Usage(usage))


def opt_in(room, mode, name="web", size=None, **sizing):
    room.autoscaler(
        name, "observe", sizing={"mode": mode, "probation": "2s", **sizing}, size=QUICK | (size or {})
    )


def says(room, reason, name="web"):
    return eventually(
        lambda: (one := room.condition("Sized", name)).get("reason") == reason and one["message"]
    )


def add_pod(room, name="web"):
    before = pods(room, name)
    room.edit("Deployment", name, spec={"replicas": len(before) + 1})
    [new] = eventually(lambda: [pod for key, pod in pods(room, name).items() if key not in before])
    return new["spec"]["containers"][0]["resources"]


def test_r7_new_pods_get_fresh_sizes_then_stored_ones_and_else_their_own(room, start):
    for name, mode in (("web", "Initial"), ("advised", "Off")):
        deploy(room, name, 1, DECLARED)
        opt_in(room, mode, name)
    with start(web=GROWING, advised=GROWING):
        assert "memory of app from 100Mi (limit 250Mi) to 300Mi (limit 750Mi)" in says(room, "Sized")
        assert "cpu of app from 50m (limit 200m) to 120m (limit 480m)" in says(
            room, "Recommending", "advised"
        )
        assert (add_pod(room), add_pod(room, "advised")) == (GROWN, DECLARED)
        assert resources(room, "web").count(DECLARED) == 1
    # Within this process, the API server's open connection would outlive the controller.
    room.cluster.apply(webhook(room.cluster, room.namespace, f"127.0.0.1:{free_ports()}"))
    eventually(lambda: add_pod(room) == DECLARED)
    with start() as running:
        says(room, "InsufficientData")
        running.pass_steps(2)
        assert add_pod(room) == GROWN


def test_r1_an_hpa_keeps_its_trigger_until_the_resized_pods_have_gone(room, start):
    def target():
        return room.read("HorizontalPodAutoscaler", "web")["spec"]["metrics"][0]["resource"]["target"]

    deploy(room, "web", 2, {"requests": {"cpu": "1", "memory": "100Mi"}, "limits": {"cpu": "2"}})
    room.hpa(percent=70)
    opt_in(room, "Auto", size={"min_cpu": "250m"}, probation="1h")
    names = eventually(lambda: room.settled() and pods(room, "web")).keys()
    with start(web=(0.1, 100 * MIB)):
        smaller = {"requests": {"cpu": "250m", "memory": "100Mi"}, "limits": {"cpu": "880m"}}
        assert eventually(lambda: resources(room, "web").count(smaller)) == 1
        assert target() == {"type": "AverageValue", "averageValue": "700m"}
        room.edit("Autoscaler", "web", spec={"sizing": {"probation": "1s"}})
        eventually(lambda: resources(room, "web") == [smaller] * 2)
        assert pods(room, "web").keys() == names
        room.edit("Autoscaler", "web", spec={"sizing": {"mode": "Off"}})
        says(room, "Recommending")
        assert target()["type"] == "AverageValue"
        for name in names:
            room.delete("Pod", name)
        eventually(lambda: target() == {"type": "Utilization", "averageUtilization": 70})


def test_o5_evictions_keep_to_budgets_and_their_count_survives_a_restart(room, start):
    deploy(room, "web", 3, {})  # requests change its QoS class, which no resize may
    budget = {"minAvailable": 3, "selector": {"matchLabels": {"app": "web"}}}
    pdb = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "web"}}
    room.cluster.apply(pdb | {"spec": budget}, namespace=room.namespace)
    opt_in(room, "Auto", disruptions=2)
    names = eventually(lambda: room.settled() and pods(room, "web")).keys()
    with start(web=GROWING):
        assert "disruption budget allows no eviction" in says(room, "Blocked")
        assert pods(room, "web").keys() == names
        room.cluster.apply(pdb | {"spec": budget | {"minAvailable": 2}}, namespace=room.namespace)
        eventually(lambda: "allows 2 an hour" in room.condition("Sized")["message"])
    with start(web=GROWING) as running:
        running.pass_steps(3)
        assert len(names & pods(room, "web").keys()) == 1
        assert resources(room, "web").count({"requests": GROWN["requests"]}) == 2


def test_o5_a_change_that_does_not_stick_is_not_tried_again(room, start):
    deploy(room, "web", 3, DECLARED)
    names = eventually(lambda: room.settled() and pods(room, "web")).keys()
    with start(web=GROWING) as running:
        room.cluster.kubectl("delete", "mutatingwebhookconfiguration", room.namespace)
        opt_in(room, "Auto", size={"in_place": False})
        assert "came back without 120m" in says(room, "DidNotStick")
        running.pass_steps(3)
    assert len(names & pods(room, "web").keys()) == 2
