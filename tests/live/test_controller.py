"""The controller against a real API server, Deployment controller and HPA controller."""

import time

import pytest
from live.lab.controllers import Room, Stepped, cpu_metric, custom_resource, install, pod_spec
from live.lab.services import eventually

from foresail.clients.kubernetes.api import Api, ApiError
from foresail.core.workload import ManagedWorkload
from foresail.metrics.direct.metrics_api import MetricsApi
from foresail.platforms.kubernetes.fields import is_held

HPA, PAUSED = "HorizontalPodAutoscaler", "foresail.dev/paused"
SCALE = {
    "specReplicasPath": ".spec.size",
    "statusReplicasPath": ".status.size",
    "labelSelectorPath": ".spec.pods",
}


@pytest.fixture(scope="module", autouse=True)
def _installed(kubernetes):
    """KEDA's resource stands alone here. test_keda.py runs its operator too."""
    widget = custom_resource("example.com", "v1", "Widget", scale=SCALE)
    install(kubernetes, widget, custom_resource("keda.sh", "v1alpha1", "ScaledObject"))


@pytest.fixture
def cli(foresail, kubernetes, namespace):
    return lambda *words: foresail(*words, "--kubeconfig", kubernetes.kubeconfig, "--namespace", namespace)


def test_from_observe_through_up_to_full(room, start, proxy, cli):
    room.deployment(replicas=4)
    room.add(
        "Autoscaler",
        "web",
        {"target": {"name": "web"}, "scale": {"policy": "hpa", "capacity": 0.1, "max": 9}},
    )
    control = start(proxy.kubeconfig)
    control.until(lambda: room.status().get("wanted") == 7, web=0.45)
    assert (room.count(), room.status()["stage"]) == (4, "observe")
    assert all("/autoscalers/web/status" in path or "/events" in path for _, path in proxy.writes)

    room.edit("Autoscaler", "web", spec={"stage": "up"})
    control.until(lambda: room.count() == 7 and room.settled())
    control.until(lambda: room.status()["wanted"] == 2, web=0.12)
    assert room.count() == 7

    room.edit("Autoscaler", "web", spec={"stage": "full"})
    control.until(lambda: room.count() == 2 and room.settled() and len(control.sees().pods) == 2)
    room.cluster.kubectl("-n", room.namespace, "wait", "--for=condition=Active", "autoscaler/web")
    control.step(30)
    assert room.cluster.kubectl("-n", room.namespace, "get", "fsa").splitlines()[1].split()[:7] == [
        *("web", "Deployment/web", "full", "2", "2", "True", "Scaling")
    ]
    events = [
        item["reason"]
        for item in room.read("Event")["items"]
        if item["involvedObject"]["kind"] == "Autoscaler"
    ]
    assert {"ScaledUp", "ScaledDown"} <= set(events)
    (status,) = cli("status", "web", "--json").json["statuses"]
    assert [(change["before"], change["after"]) for change in status["changes"] if change["applied"]] == [
        (4, 7),
        (7, 2),
    ]


def test_a_field_that_foresail_owns_is_given_up_only_once_it_may_write_the_workload(room, start, proxy):
    room.deployment()
    room.edit("Deployment", "web/scale", "foresail", spec={"replicas": 3})
    room.autoscaler(stage="observe")
    control = start(proxy.kubeconfig)
    control.until(lambda: room.status().get("wanted") == 3, web=0.25)
    control.platform.deploy_watcher.sweep()
    assert not [path for _, path in proxy.writes if "/deployments" in path]
    assert is_held(room.read("Deployment", "web"))
    room.edit("Autoscaler", "web", spec={"stage": "up"})
    control.until(
        lambda: control.platform.deploy_watcher.sweep() or not is_held(room.read("Deployment", "web"))
    )
    assert room.count() == 3


def test_nothing_is_written_while_nothing_changes(room, start, proxy):
    room.deployment(replicas=3)
    room.autoscaler()
    eventually(room.settled)
    control = start(proxy.kubeconfig)
    control.until(lambda: room.status().get("score"), web=0.25)
    control.step(15)
    writes = len(proxy.writes)
    control.step(30)
    assert proxy.writes[writes:] == []


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"stage": "on"}, "Unsupported value"),
        ({"scale": {"min": 5, "max": 2}}, "min is above max"),
        ({"target": {"name": "../web"}}, "spec.target.name"),
        ({"sizing": {"mode": "Always"}}, "Unsupported value"),
    ],
)
def test_the_api_server_refuses_a_wrong_autoscaler(room, spec, cause):
    with pytest.raises(ApiError, match=cause):
        room.add("Autoscaler", "web", {"target": {"name": "web"}} | spec)


def test_each_workload_that_cannot_be_controlled_says_why_and_stalls_no_other(room, start):
    for name in ("web", "typo", "twice"):
        room.deployment(name)
    room.autoscaler()
    room.autoscaler("typo", scale={"startup": "soon"})
    room.autoscaler("absent")
    room.autoscaler("unscalable", target={"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "web"})
    room.autoscaler("web-again", target={"name": "web"}, scale={"min": 9})
    room.autoscaler("twice")
    room.hpa("twice")
    room.hpa("again", scaleTargetRef={"apiVersion": "apps/v1", "kind": "Deployment", "name": "twice"})
    reasons = {
        "typo": "InvalidSpec",
        "absent": "TargetNotFound",
        "unscalable": "TargetNotFound",
        "web-again": "DuplicateTarget",
        "twice": "SeveralOwners",
    }
    control = start()
    control.until(lambda: room.count() == 5, web=0.45, typo=0.9, twice=0.9)
    control.until(lambda: {name: room.condition("Ready", name).get("reason") for name in reasons} == reasons)
    assert "'soon' is not a duration" in room.condition("Ready", "typo")["message"]
    assert [room.count(name) for name in ("web", "typo", "twice")] == [5, 2, 2]


def test_anything_with_a_scale_subresource_is_scaled(room, start):
    room.deployment("store", kind="StatefulSet")
    room.autoscaler("store", target={"kind": "StatefulSet", "name": "store"}, signals={"load": "jobs"})
    room.add("Widget", "odd", {"size": 2, "pods": "app=store"})
    room.autoscaler(
        "odd",
        target={"apiVersion": "example.com/v1", "kind": "Widget", "name": "odd"},
        signals={"load": "jobs"},
    )
    control = start()
    control.until(lambda: room.count("store", "StatefulSet") == 3, store=0.25, odd=0.55)
    control.until(
        lambda: room.read("Widget", "odd")["spec"]["size"] == 6 and len(control.sees("odd").pods) == 3
    )
    assert room.condition("Uncontested", "odd")["status"] == "True"


def test_a_real_rollout_changes_no_count(room, start):
    room.deployment(replicas=8, strategy={"rollingUpdate": {"maxSurge": "25%", "maxUnavailable": 0}})
    room.autoscaler()
    eventually(room.settled)
    control = start()
    control.until(lambda: room.status().get("wanted") == 8, web=0.75)
    control.step(8)
    room.edit(
        "Deployment",
        "web",
        spec={"template": {"metadata": {"annotations": {"lab/unmanaged": "never ready"}}}},
    )
    control.until(lambda: len(control.sees().pods) == 10 and control.sees().changing)
    control.step(10)
    control.step(10, web=0.2)
    assert (room.count(), room.status()["changes"]) == (8, [])


def test_finished_pods_are_ignored(room, start):
    room.deployment(replicas=4)
    eventually(room.settled)
    for number in range(20):
        spec = pod_spec() | {"schedulerName": "none"}
        room.add("Pod", f"done-{number}", spec, labels={"app": "web"})
        status = {"phase": "Failed", "reason": "Evicted"} if number % 2 else {"phase": "Succeeded"}
        room.edit("Pod", f"done-{number}/status", status=status)
    room.autoscaler(scale={"hpa": {"target": "60%"}})
    control = start()
    control.until(lambda: room.count() != 4, web=4 * 0.09)
    assert (room.count(), len(control.sees().pods)) == (6, 4)


def test_crash_looping_pods_are_reported(room, start):
    room.deployment(replicas=2)
    eventually(room.settled)
    room.add("Pod", "bad", pod_spec() | {"schedulerName": "none"}, labels={"app": "web"})
    state = {"name": "app", "image": "x", "imageID": "", "ready": False, "restartCount": 4}
    waiting = state | {"state": {"waiting": {"reason": "CrashLoopBackOff"}}}
    room.edit("Pod", "bad/status", status={"phase": "Running", "containerStatuses": [waiting]})
    room.autoscaler()
    control = start()
    control.until(lambda: room.condition("Healthy").get("reason") == "CrashLooping", web=0.05)
    control.step(10)
    assert room.count() == 2


def test_zero_and_each_pause_are_respected(room, start):
    room.deployment(replicas=0)
    room.autoscaler(scale={"min": 2}, signals={"load": "requests"})
    control = start()
    control.until(lambda: room.condition("Active").get("reason") == "ScaledToZero", web=0.25)
    control.step(3)
    assert room.count() == 0
    room.edit("Deployment", "web", spec={"replicas": 1})
    control.until(lambda: room.count() == 3)
    for count, (kind, name) in enumerate(
        [("Autoscaler", "web"), ("Deployment", "web"), ("Lease", "foresail")], start=3
    ):
        room.edit(kind, name, metadata={"annotations": {PAUSED: "true"}})
        control.until(lambda: room.condition("Active")["reason"] == "Paused")
        control.step(3, web=count / 10 + 0.05)
        assert room.count() == count
        room.edit(kind, name, metadata={"annotations": {PAUSED: None}})
        control.until(lambda count=count: room.count() == count + 1)


def test_a_reverting_gitops_tool_is_named_and_the_load_still_met(room, start):
    room.deployment(replicas=1)
    room.autoscaler(signals={"load": "requests"})
    control = start()
    for _ in range(6):
        control.until(lambda: room.count() == 4, web=0.35)
        room.edit("Deployment", "web", "argocd-controller", spec={"replicas": 1})
        eventually(lambda: control.platform.snapshot()[0].current == 1)
    control.step()
    assert room.count() == 4
    assert room.condition("Uncontested")["message"].startswith(
        "argocd-controller keeps reverting the replica count"
    )
    assert room.status()["memory"]["reversals"] == 6


def steer(room, control, stage="full"):
    """The lab's pods use 10m each, a fifth of this HPA's target, so by itself it wants its minimum of 3."""
    room.deployment(replicas=3)
    room.hpa(least=3)
    room.autoscaler(stage=stage, scale={"max": None, "capacity": "90m"})
    control.until(lambda: room.steering() == (8, 90 if stage == "full" else 50, True), web=0.7)


def test_an_hpa_is_steered_named_and_left_to_write_the_count(room, start, proxy):
    control = start(proxy.kubeconfig)
    steer(room, control, "up")
    control.until(lambda: room.count() == 8)
    assert room.condition("Active")["message"].startswith("HorizontalPodAutoscaler web owns the count")
    assert not [path for _, path in proxy.writes if "/deployments" in path]
    room.delete("Autoscaler", "web")
    control.until(lambda: room.steering() == (3, 50, False))


def test_what_a_user_sets_on_a_steered_hpa_is_its_new_original(room, start):
    control = start()
    steer(room, control)
    memory = {
        "type": "Resource",
        "resource": {"name": "memory", "target": {"type": "AverageValue", "averageValue": "1Gi"}},
    }
    room.edit(HPA, "web", spec={"minReplicas": 4, "metrics": [memory, cpu_metric(90)]})
    control.until(lambda: room.read(HPA, "web")["spec"]["minReplicas"] == 8)
    room.edit("Autoscaler", "web", spec={"stage": "observe"})
    control.until(lambda: room.read(HPA, "web")["spec"]["minReplicas"] == 4)
    assert room.read(HPA, "web")["spec"]["metrics"] == [memory, cpu_metric(50)]


def test_the_watchdog_restores_only_once_the_lease_is_stale(room, start, cli):
    control = start()
    steer(room, control)
    control.close()
    assert cli("restore", "--stale", "5m").out == "Nothing needs restoring.\n"
    room.edit("Lease", "foresail", spec={"renewTime": "2020-01-01T00:00:00.000000Z"})
    assert "Would restore" in cli("restore", "--stale", "5m", "--dry-run").out
    assert "has been silent" in cli("status").out
    assert room.steering() == (8, 90, True)
    assert cli("restore", "--stale", "5m").out == f"Restored {HPA} {room.namespace}/web.\n"
    assert room.steering() == (3, 50, False)


def test_the_watchdog_restores_when_the_controller_comes_back_read_only(room, start, cli):
    with start() as control:
        steer(room, control)
    control = start(writes=False)
    control.until(lambda: room.condition("Active")["reason"] == "ReadOnly", web=0.7)
    assert room.steering() == (8, 90, True)
    assert cli("restore", "--stale", "5m").code == 0
    assert room.steering() == (3, 50, False)


def test_restore_pauses_a_living_controller_so_that_it_does_not_steer_again(room, start, cli):
    control = start()
    steer(room, control)
    room.edit("Lease", "foresail", spec={"leaseDurationSeconds": 1})
    assert "Paused all of the controller" in cli("restore").out
    control.step(10)
    assert (room.steering(), room.condition("Active")["reason"]) == ((3, 50, False), "Paused")


def test_keda_is_steered_through_its_scaled_object(room, start):
    query = "sum(rate(requests_total[2m]))"
    triggers = [{"type": "prometheus", "metadata": {"query": query, "threshold": "60"}}]
    original = {"scaleTargetRef": {"name": "web"}, "maxReplicaCount": 12, "triggers": triggers}
    room.deployment()
    uid = room.add("ScaledObject", "web", original)["metadata"]["uid"]
    owner = {"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "name": "web", "uid": uid}
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    room.add(HPA, "keda-hpa-web", {"scaleTargetRef": target, "maxReplicas": 12}, ownerReferences=[owner])
    room.autoscaler(scale={"max": None, "capacity": 100}, signals={"load": query})
    control = start()
    control.until(lambda: room.read("ScaledObject", "web")["spec"]["triggers"] != triggers, web=450)
    spec = room.read("ScaledObject", "web")["spec"]
    assert (spec["minReplicaCount"], float(spec["triggers"][0]["metadata"]["threshold"])) == (5, 100)
    assert room.read(HPA, "keda-hpa-web")["spec"]["minReplicas"] == 1
    room.delete("Autoscaler", "web")
    control.until(lambda: room.read("ScaledObject", "web")["spec"] == original)


def test_shards_share_a_cluster_and_an_overlap_has_one_writer(room, start):
    for name, labels in {"a": {"a": "1"}, "b": {"b": "1"}, "both": {"a": "1", "b": "1"}}.items():
        room.deployment(name)
        room.autoscaler(name, labels=labels, signals={"load": "requests"})
    first, second = start(lease="first", selector="a"), start(folder="second", lease="second", selector="b")
    first.loads.cores, second.loads.cores = (
        dict.fromkeys(("a", "b", "both"), 0.25),
        dict.fromkeys(("a", "b", "both"), 0.45),
    )
    first.until(lambda: room.count("both") == room.count("a") == 3)
    second.until(lambda: room.count("b") == 5)
    for _ in range(8):
        first.step()
        second.step()
    assert [room.count(name) for name in ("a", "b", "both")] == [3, 5, 3]

    room.edit("Autoscaler", "both", metadata={"labels": {"a": None}})
    second.until(lambda: first.step() or room.count("both") == 5)
    assert room.status("both")["controller"] == f"{room.namespace}/second"

    first.close()
    room.edit("Autoscaler", "a", metadata={"labels": {"b": "1"}})
    second.step(8)
    assert room.count("a") == 3
    room.edit("Lease", "first", spec={"renewTime": "2020-01-01T00:00:00.000000Z"})
    second.until(lambda: room.count("a") == 5)


def test_of_two_shards_that_both_find_a_workload_unclaimed_one_writes(room, start, proxy):
    room.deployment()
    room.autoscaler(signals={"load": "requests"})
    quick, slow = start(lease="quick"), start(proxy.kubeconfig, "slow", lease="slow")

    def overtake(method, path):
        if method == "PATCH" and "/autoscalers/" in path:
            proxy.before = lambda *_: None
            quick.until(lambda: room.count() == 3, web=0.25)

    proxy.before = overtake
    slow.until(lambda: room.count() != 2, web=0.85)
    slow.step(5)
    assert (room.count(), room.status()["controller"]) == (3, f"{room.namespace}/quick")


def test_shards_by_namespace_see_nothing_of_each_other(room, start, kubernetes, tmp_path):
    kubernetes.kubectl("create", "namespace", other := f"{room.namespace}-other")
    with Room(kubernetes, other) as far, Stepped(kubernetes.kubeconfig, other, tmp_path / "far") as second:
        for place in (room, far):
            place.deployment()
            place.autoscaler(signals={"load": "requests"})
        first = start()
        first.until(lambda: room.count() == 3, web=0.25)
        assert (far.count(), far.status()) == (2, {})
        second.until(lambda: far.count() == 5, web=0.45)
        assert room.count() == 3
    kubernetes.kubectl("delete", "namespace", other, "--wait=false")


def test_without_prometheus_cpu_comes_from_the_metrics_api(room, kubernetes):
    room.deployment(replicas=3)
    eventually(room.settled)
    signals, workload = MetricsApi(room), ManagedWorkload("web", "web", "Deployment", room.namespace)
    kubernetes.kubectl("wait", "--for=condition=Available", "apiservice/v1beta1.metrics.k8s.io")
    (probe,) = signals.queries([workload], time.time())
    (sample,) = probe.run()
    assert list(sample.value.values()) == [0.01] * 3
    (probe,) = signals.queries([workload], time.time() + 600)
    assert [sample.value for sample in probe.run()] == [{}]


def test_closing_never_takes_a_socket_from_a_watch_that_is_reading_it(room):
    version = room.get(room.path("Deployment"))["metadata"]["resourceVersion"]
    room.deployment()
    with Api(room.cluster.kubeconfig) as api:
        watch = api.watch(room.path("Deployment"), version)
        assert next(watch)[0] == "ADDED"
    with pytest.raises(ApiError, match="is closed"):
        api.get(room.path("Deployment"))
    room.deployment("other")
    assert list(watch) == []
