"""DaemonSets and jobs against the real API server and its controllers: sized at admission, and no more."""

import json

import numpy as np
from live.lab import controllers
from live.lab.services import eventually
from live.lab.sizing import QUICK, Running, Usage, pods, resources

from foresail.clients.kubernetes.api import Resource
from foresail.model.units import MIB
from foresail.platforms.kubernetes.overview import read_overview
from foresail.platforms.kubernetes.targets import ONLY_SIZED

DECLARED = {"requests": {"cpu": "500m", "memory": "1Gi"}, "limits": {"memory": "2Gi"}}


def create(room, kind, name, spec):
    resource = Resource(ONLY_SIZED[kind], f"{kind.lower()}s")
    thing = {"apiVersion": resource.api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}
    room.create(resource.path(room.namespace), thing)


def template(name, **spec):
    containers = [{"name": "app", "image": "localhost/busybox:1", "resources": DECLARED}]
    return {"metadata": {"labels": {"app": name}}, "spec": {"containers": containers, **spec}}


def in_runs(amount):
    return lambda times: np.where(times % 10 < 5, amount, np.nan)


def test_only_new_pods_are_sized_and_the_saving_counts_once_they_run(room, tmp_path):
    controllers.install(room.cluster)
    job = {"template": template("report", restartPolicy="Never")}
    create(
        room,
        "DaemonSet",
        "logs",
        {"selector": {"matchLabels": {"app": "logs"}}, "template": template("logs")},
    )
    create(
        room, "CronJob", "report", {"schedule": "0 0 * * *", "suspend": True, "jobTemplate": {"spec": job}}
    )
    create(room, "Job", "report-29000000", job)
    before = eventually(lambda: pods(room, "logs") and pods(room, "report") and pods(room, "logs"))
    for kind, name in (("DaemonSet", "logs"), ("CronJob", "report")):
        target = {"apiVersion": ONLY_SIZED[kind], "kind": kind, "name": name}
        sizing, size = {"mode": "Auto", "probation": "1s"}, QUICK | {"lower_memory_limit": True}
        room.add("Autoscaler", name, {"target": target, "stage": "full", "sizing": sizing, "size": size})
    usage = Usage(logs=(0.05, 200 * MIB), report=(in_runs(0.1), in_runs(300 * MIB)))

    def summary(name):
        return room.status(name).get("sizing", {}).get("summary", {})

    try:
        with Running(room.cluster, room.namespace, tmp_path, usage) as running:
            for name in usage:
                eventually(lambda name=name: "Changed" in room.condition("Sized", name).get("message", ""))
                assert room.condition("Active", name)["reason"] == "NeverScaled"
                assert summary(name)["declared"] == summary(name)["applied"] == "500m, 1Gi"
                assert room.status(name)["monthlySaving"] == 0
            running.pass_steps(2)
            assert pods(room, "logs").keys() == before.keys()
            assert all(held == DECLARED for name in usage for held in resources(room, name))

            create(room, "Job", "report-29000060", job)
            room.cluster.kubectl("delete", "pods", "-n", room.namespace, "-l", "app=logs", "--now")
            eventually(lambda: len(pods(room, "report")) == 2 and len(pods(room, "logs")) == len(before))
            sized = [held for name in usage for held in resources(room, name) if held != DECLARED]
            assert len(sized) == len(before) + 1
            assert {json.dumps(held["limits"]) for held in sized} == {'{"memory": "2Gi"}'}
            eventually(lambda: summary("logs")["applied"] == summary("logs")["recommended"])
            eventually(lambda: room.status("logs")["monthlySaving"] > 0)
            (total,) = read_overview(room, (room.namespace,)).namespaces
            assert total.applied.cpu < total.declared.cpu
    finally:
        room.cluster.kubectl("delete", "mutatingwebhookconfiguration", room.namespace, "--ignore-not-found")


def test_a_daemons_new_pod_gets_more_where_its_node_has_the_room(room, tmp_path):
    controllers.install(room.cluster)
    spec = {"selector": {"matchLabels": {"app": "logs"}}, "template": template("logs")}
    create(room, "DaemonSet", "logs", spec)
    target = {"apiVersion": ONLY_SIZED["DaemonSet"], "kind": "DaemonSet", "name": "logs"}
    room.add("Autoscaler", "logs", {"target": target, "sizing": {"mode": "Initial"}, "size": QUICK})
    try:
        with Running(room.cluster, room.namespace, tmp_path, Usage(logs=(0.7, 1024 * MIB))) as running:
            eventually(lambda: "Changed" in room.condition("Sized", "logs").get("message", ""))
            running.pass_steps(2)
            room.cluster.kubectl("delete", "pods", "-n", room.namespace, "-l", "app=logs", "--now")
            eventually(lambda: {held["requests"]["cpu"] for held in resources(room, "logs")} == {"740m"})
    finally:
        room.cluster.kubectl("delete", "mutatingwebhookconfiguration", room.namespace, "--ignore-not-found")
