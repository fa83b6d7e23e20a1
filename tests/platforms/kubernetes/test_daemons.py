"""A DaemonSet's pod gets more only where its own node has the room, and a job's gets its sizes back."""

import json
from dataclasses import replace
from types import SimpleNamespace

import pytest
from builders import kubernetes as k
from fakes.kubernetes import FakeKubernetes
from live.lab.controllers import Room
from prometheus_client import CollectorRegistry

from foresail.config.spec import Spec
from foresail.core.resizing.state import ResizeState, sizes_of
from foresail.inventory.kubernetes import node_from, pod_from
from foresail.model.pods import Ref
from foresail.platforms.kubernetes.admission.room import fits_its_node
from foresail.platforms.kubernetes.admission.webhook import Webhook
from foresail.platforms.kubernetes.annotations import SIZED, annotations_of
from foresail.platforms.kubernetes.restore import restore_pods
from foresail.platforms.kubernetes.restore.sizes import Due
from foresail.platforms.kubernetes.targets import cron_job_of

NODES = [node_from(k.node(name, cpu="4")) for name in ("roomy", "full")]


def daemon(node, name="logs", cpu="1"):
    """A pod as the DaemonSet controller creates it."""
    terms = [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    return k.running(k.workload(name, cpu=cpu, kind="DaemonSet", affinity={"nodeAffinity": required}), None)[
        1
    ]


def is_changed(node, cores, *others):
    pod, ballast = daemon(node), pod_from(k.running(k.workload("ballast", cpu="3"), "full")[1])
    cpu, memory = declared = sizes_of(pod_from(pod).spec)
    autoscaler = SimpleNamespace(
        spec=Spec.parse({"sizing": {"mode": "Auto"}, "placement": {"choose_nodes": True}}),
        sizing=ResizeState(declared=declared, sizes=(replace(cpu, request=cores), memory)).dump(),
    )
    webhook = Webhook(
        lambda _: autoscaler,
        CollectorRegistry(),
        "packer",
        lambda new, sized: fits_its_node(new, sized, NODES, [ballast, *others]),
    )
    request = {"uid": "u", "operation": "CREATE", "namespace": "default", "object": pod}
    return "patch" in webhook.review(json.dumps({"request": request}).encode())["response"]


@pytest.mark.parametrize(
    ("node", "cores", "changed"),
    [
        ("roomy", 2, True),
        ("full", 2, False),
        ("unseen", 2, False),
        ("full", 0.5, True),
        ("unseen", 0.5, True),
    ],
)
def test_a_cut_always_applies_and_a_rise_only_where_it_fits(node, cores, changed):
    assert is_changed(node, cores) == changed


def test_other_daemons_that_wait_for_the_node_take_room_and_its_predecessor_none():
    assert not is_changed("roomy", 2, pod_from(daemon("roomy", "mesh", "3")))
    assert is_changed("roomy", 2, replace(pod_from(daemon("roomy", cpu="3")), node="roomy", terminating=True))


@pytest.mark.parametrize(
    ("job", "cron_job"),
    [("a-b-29000000", "a-b"), ("backup-20270102", None), ("migrate-2", None), ("migrate", None)],
)
def test_a_job_is_told_from_a_cron_jobs_run_by_its_name(job, cron_job):
    assert cron_job_of(Ref("Job", "shop", job)) == (cron_job and Ref("CronJob", "shop", cron_job))


@pytest.mark.parametrize(("minded", "cpu"), [(True, "100m"), (False, "500m")])
def test_a_cron_jobs_running_pod_grows_back_unless_its_autoscaler_minds_it(tmp_path, minded, cpu):
    def spec(cpu):
        return {"containers": [{"name": "app", "image": "app:1", "resources": {"requests": {"cpu": cpu}}}]}

    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "report-29000000", "controller": True}
    metadata = {"name": "run", "ownerReferences": [owner], "annotations": {SIZED: "cut"}}
    with FakeKubernetes(tmp_path / "kubeconfig") as cluster, Room(cluster, "shop") as room:
        job = {"metadata": {"name": owner["name"]}, "spec": {"template": {"spec": spec("500m")}}}
        room.create("/apis/batch/v1/namespaces/shop/jobs", {"apiVersion": "batch/v1", "kind": "Job"} | job)
        room.create(room.path("Pod"), {"metadata": metadata, "spec": spec("100m")})
        target = {"apiVersion": "batch/v1", "kind": "CronJob", "name": "report"}
        room.add("Autoscaler", "report", {"target": target})
        room.edit("Autoscaler", "report/status", status={"controller": "shop/foresail"})
        assert not restore_pods(room, ("shop",), lambda _: Due(sizes=not minded)).failed
        pod = room.read("Pod", "run")
    assert pod["spec"]["containers"][0]["resources"]["requests"] == {"cpu": cpu}
    assert (SIZED in annotations_of(pod)) == minded
