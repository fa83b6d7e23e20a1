"""Editing the files that need no program to render them."""

from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from builders.repositories import Repository, deployment, hpa, resized

from foresail.cli.options.patching import Patching
from foresail.inventory.manifests import cluster_from
from foresail.model.errors import InputError
from foresail.model.pods import Owner
from foresail.model.units import MIB
from foresail.report.outputs import Outputs
from foresail.report.patches.patch import Patch, ResourceField

WEB, SCALER = deployment(namespace="shop"), hpa(namespace="shop")
LIMITED = WEB + "            limits: {cpu: 1}\n"
CUT = resized(WEB, cpu="200m")
RETARGETED = resized(WEB, SCALER, cpu="250m", target=1.0)
PAIR = deployment(namespace="shop", containers=["app", "log"])
SLOW = SCALER + "  behavior: {scaleDown: {stabilizationWindowSeconds: 1800}}\n"


def tuned(*running):
    return replace(resized(*running, target=0.7), tuned=True)


def test_a_size_and_its_hpas_target_change_together_and_once(tmp_path):
    repository = Repository(tmp_path, {"web.yaml": WEB, "hpa.yaml": SCALER, "api.yaml": deployment("api")})
    assert repository.edit(RETARGETED) == (
        {
            "hpa.yaml": ["target: {type: Utilization, averageUtilization: 100}"],
            "web.yaml": ["cpu: 250m # for the sale"],
        },
        [],
    )
    assert repository.edit(RETARGETED) == ({}, [])
    assert "already had" in repository.notes[0]


def test_an_hpa_is_edited_in_the_files_own_version(tmp_path):
    old = SCALER.replace("/v2", "/v1").partition("  metrics:")[0] + "  targetCPUUtilizationPercentage: 50\n"
    added, _ = Repository(tmp_path, {"all.yaml": f"{WEB}---\n{old}"}).edit(RETARGETED)
    assert added == {"all.yaml": ["cpu: 250m # for the sale", "targetCPUUtilizationPercentage: 100"]}


def test_a_tuned_hpa_gets_the_keys_that_it_lacked(tmp_path):
    patch = replace(tuned(WEB, SCALER), hpa_min=3, hpa_window=60)
    repository = Repository(tmp_path, {"web.yaml": WEB, "hpa.yaml": SCALER})
    repository.edit(patch)
    assert repository.edit(patch) == ({}, [])
    spec = yaml.safe_load((tmp_path / "hpa.yaml").read_text())["spec"]
    assert (spec["minReplicas"], spec["behavior"]) == (3, {"scaleDown": {"stabilizationWindowSeconds": 60}})


@pytest.mark.parametrize(
    ("files", "patch", "why"),
    [
        ({"web.yaml": WEB}, RETARGETED, "HPA web must change with it"),
        ({"web.yaml": WEB, "hpa.yaml": hpa(target=70)}, RETARGETED, "HPA web in Git is not the one that ran"),
        ({"web.yaml": WEB, "hpa.yaml": SCALER}, CUT, "scales on a share of its requests and was not seen"),
        ({"apps/web.yaml": WEB, "hpas/web.yaml": SCALER}, CUT, "was not seen"),
        ({"web.yaml": deployment(cpu="2"), "hpa.yaml": SCALER}, tuned(WEB, SCALER), "Git has 2 for app cpu"),
        ({"web.yaml": PAIR, "hpa.yaml": SCALER}, RETARGETED, "the container log, which did not run"),
        (
            {"web.yaml": "2".join(PAIR.rsplit("500m", 1)), "hpa.yaml": SCALER},
            resized(PAIR, SCALER, cpu="250m", target=0.67),
            "Git has 2 for log cpu request",
        ),
        ({"web.yaml": WEB, "hpa.yaml": SCALER}, tuned(WEB, SLOW), "not the one that ran"),
        (
            {"web.yaml": WEB, "hpa.yaml": SLOW.replace("scaleDown", "scaleUp")},
            tuned(WEB, SCALER),
            "not the one that ran",
        ),
        ({"web.yaml": deployment(cpu="2")}, CUT, "Git has 2 for app cpu request, where 500m ran"),
        ({"web.yaml": deployment(cpu="${CPU}")}, resized(WEB, cpu="3"), "Git has ${CPU}"),
        ({"web.yaml": WEB}, replace(CUT, enough=dict.fromkeys(CUT.sizes, 0.3)), "where 300m ran"),
        ({"web.yaml": WEB}, resized(LIMITED, cpu_limit="2"), "Git no longer has the app cpu limit"),
        ({"web.yaml": deployment(namespace="bank")}, CUT, "no file was found"),
        ({"web.yaml": deployment(containers=["server"])}, CUT, "it has no container app"),
        ({"eu/web.yaml": WEB, "us/web.yaml": WEB}, CUT, "it may run from any of eu/web.yaml, us/web.yaml"),
        ({"staging/web.yaml": deployment()}, resized(deployment(namespace="prod"), cpu="1m"), "no file"),
    ],
)
def test_a_doubtful_change_is_listed_and_nothing_is_written(tmp_path, files, patch, why):
    added, (failure,) = Repository(tmp_path, files).edit(patch)
    assert not added
    assert why in failure


def test_the_api_servers_defaults_are_no_change_of_behavior(tmp_path):
    doubling = "{type: Percent, value: 100, periodSeconds: 15}"
    live = SCALER + (
        "  behavior:\n"
        f"    scaleDown: {{stabilizationWindowSeconds: 1800, selectPolicy: Max, policies: [{doubling}]}}\n"
        "    scaleUp:\n"
        "      stabilizationWindowSeconds: 0\n"
        f"      policies: [{{type: Pods, value: 4, periodSeconds: 15}}, {doubling}]\n"
    )
    added, _ = Repository(tmp_path, {"web.yaml": WEB, "hpa.yaml": SLOW}).edit(tuned(WEB, live))
    assert list(added) == ["hpa.yaml"]


@pytest.mark.parametrize(
    ("scalers", "edited"),
    [
        (["eu/hpa.yaml"], []),
        (["universal/hpa.yaml"], []),
        (["eu/hpa.yaml", "us/hpa.yaml"], ["us/hpa.yaml", "us/web.yaml"]),
        (["hpas/eu.yaml", "hpas/us.yaml"], ["hpas/us.yaml", "us/web.yaml"]),
    ],
)
def test_an_hpa_that_may_be_another_clusters_stays(tmp_path, scalers, edited):
    files = {"eu/web.yaml": WEB, "us/web.yaml": WEB} | dict.fromkeys(scalers, SCALER)
    assert list(Repository(tmp_path, files).edit(RETARGETED, environment="us")[0]) == edited


def test_another_clusters_hpa_holds_up_no_cut(tmp_path):
    files = {"eu/web.yaml": WEB, "eu/hpa.yaml": SCALER, "us/web.yaml": WEB}
    assert list(Repository(tmp_path, files).edit(CUT, environment="us")[0]) == ["us/web.yaml"]


def test_an_hpa_that_is_ahead_on_cpu_does_not_hold_up_memory(tmp_path):
    repository = Repository(tmp_path, {"web.yaml": WEB, "hpa.yaml": hpa(target=70)})
    assert repository.edit(resized(WEB, SCALER, memory="2Gi")) == ({"web.yaml": ['memory: "2Gi"']}, [])


def test_a_rise_overwrites_a_lower_value_in_git(tmp_path):
    added, _ = Repository(tmp_path, {"web.yaml": deployment(cpu="600m")}).edit(resized(WEB, cpu="2"))
    assert added == {"web.yaml": ["cpu: 2000m # for the sale"]}


def test_a_manifest_that_two_namespaces_run_stays(tmp_path):
    twin = resized(deployment(namespace="bank"))
    assert Repository(tmp_path, {"web.yaml": deployment()}).edit(CUT, twin) == (
        {},
        ["web.yaml deploys bank/web too"],
    )


@pytest.mark.parametrize("choice", [{"folder": "us"}, {"environment": "us"}])
def test_the_folder_or_a_setting_says_which_cluster_was_measured(tmp_path, choice):
    added, _ = Repository(tmp_path, {"eu/web.yaml": WEB, "us/web.yaml": WEB}).edit(CUT, **choice)
    assert list(added) == ["us/web.yaml"]


def test_a_dump_and_files_of_other_kinds_are_passed_over(tmp_path):
    others = {
        "dump.yaml": WEB.replace("namespace: shop", "namespace: shop, uid: abc"),
        "odd.yaml": "kind: {a: b}\nmetadata: {name: web}\n---\n- 1\n---\n{{ if }}\n",
        "empty/kustomization.yaml": "",
        "odd/kustomization.yaml": "resources: 3\npatches: [4, null, {patch: 5}]\n",
        "odd/chart/Chart.yaml": "- 1\n",
    }
    assert list(Repository(tmp_path, {"web.yaml": deployment(), **others}).edit(CUT)[0]) == ["web.yaml"]


def test_a_file_that_another_environment_links_to_is_shared(tmp_path):
    repository = Repository(tmp_path, {"prod/web.yaml": deployment(), "dev/README": ""})
    (tmp_path / "dev/web.yaml").symlink_to("../prod/web.yaml")
    added, (failure,) = repository.edit(CUT)
    assert not added
    assert "shared" in failure


def test_a_manifest_that_is_not_yaml_is_named(tmp_path):
    repository = Repository(tmp_path, {"web.yaml": WEB.replace("  template", "\ttemplate")})
    assert not repository.edit(CUT)[0]
    assert "web.yaml cannot be read as YAML" in repository.notes[0]


def test_a_link_out_of_the_folder_is_not_followed(tmp_path):
    Repository(tmp_path / "other", {"web.yaml": WEB})
    repository = Repository(tmp_path / "own", {"api.yaml": deployment("api")})
    (tmp_path / "own/web.yaml").symlink_to(tmp_path / "other/web.yaml")
    (tmp_path / "own/more").symlink_to(tmp_path / "other")
    assert repository.edit(CUT) == ({}, ["no file was found that deploys it"])


def test_a_proxy_gets_all_its_annotations_since_one_drops_the_defaults(tmp_path):
    running = deployment(namespace="shop", containers=["app", "istio-proxy"])
    added, _ = Repository(tmp_path, {"web.yaml": WEB}).edit(
        resized(running, container="istio-proxy", cpu="1")
    )
    assert sorted(added["web.yaml"]) == [
        "annotations:",
        "metadata:",
        "sidecar.istio.io/proxyCPU: 1000m",
        "sidecar.istio.io/proxyMemory: 1Gi",
    ]


SIZES = {"requests": {"cpu": "500m", "memory": "1Gi"}}
ECK_POD = {"spec": {"containers": [{"name": "elasticsearch", "resources": SIZES}]}}


@pytest.mark.parametrize(
    ("kind", "spec", "workload", "owner", "container"),
    [
        ("Prometheus", {"resources": SIZES}, "prometheus-main", Owner("Prometheus", "main"), "prometheus"),
        ("Cluster", {"resources": SIZES}, "main", Owner("Cluster", "main"), "postgres"),
        (
            "Kafka",
            {"kafka": {"resources": SIZES}},
            "main-kafka",
            Owner("StrimziPodSet", "main-kafka"),
            "kafka",
        ),
        ("KafkaNodePool", {"resources": SIZES}, "bus-main", Owner("StrimziPodSet", "bus-main"), "kafka"),
        (
            "Elasticsearch",
            {"nodeSets": [{"name": "cold"}, {"name": "hot", "podTemplate": ECK_POD}]},
            "main-es-hot",
            Owner("Elasticsearch", "main"),
            "elasticsearch",
        ),
        ("Queue", {"broker": {"size": SIZES}}, "main-broker", Owner("Queue", "main"), "broker"),
    ],
)
def test_an_owned_workload_is_sized_in_its_owner(tmp_path, kind, spec, workload, owner, container):
    metadata = {"name": "main", "labels": {"strimzi.io/cluster": "bus"}}
    text = yaml.safe_dump({"apiVersion": "example/v1", "kind": kind, "metadata": metadata, "spec": spec})
    patch = resized(
        deployment(workload, "shop", containers=[container]), container=container, owner=owner, cpu="9m"
    )
    added = [{"kind": "Queue", "container": "broker", "path": "spec.broker.size"}]
    assert Repository(tmp_path, {"owner.yaml": text}).edit(patch, operators=added) == (
        {"owner.yaml": ["cpu: 9m"]},
        [],
    )


def test_a_field_that_sizes_two_shards_stays(tmp_path):
    text = yaml.safe_dump({"kind": "Prometheus", "metadata": {"name": "main"}, "spec": {"resources": SIZES}})
    first, second = (
        resized(
            deployment(name, "shop", containers=["prometheus"]),
            container="prometheus",
            owner=Owner("Prometheus", "main"),
            **sizes,
        )
        for name, sizes in (("prometheus-main", {"cpu": "9m"}), ("prometheus-main-shard-1", {}))
    )
    added, (failure,) = Repository(tmp_path, {"owner.yaml": text}).edit(first, second)
    assert not added
    assert "sizes shop/prometheus-main-shard-1 too" in failure


RELEASE = """\
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: web, namespace: shop}
spec:
  chart: {spec: {chart: far-away}}
  values:
    server:
      resources:
        requests:
          cpu: 500m
      autoscaling:
        targetCPUUtilizationPercentage: 50
    cache:
      resources: {requests: {cpu: 100m}}
"""


def test_without_the_chart_the_only_block_with_the_measured_sizes_is_edited(tmp_path):
    repository = Repository(tmp_path, {"release.yaml": RELEASE})
    added, _ = repository.edit(RETARGETED)
    assert added == {"release.yaml": ["cpu: 250m", "targetCPUUtilizationPercentage: 100"]}
    assert "not checked by rendering" in repository.notes[0]


def test_without_the_chart_equal_blocks_need_the_path_stated(tmp_path):
    repository = Repository(tmp_path, {"release.yaml": RELEASE.replace("100m", "500m")})
    assert "edit.values_paths" in repository.edit(CUT)[1][0]
    added, _ = repository.edit(CUT, values_paths={"shop/web": {"app": "cache.resources"}})
    assert added == {"release.yaml": ["resources: {requests: {cpu: 200m}}"]}


def test_a_block_that_fits_two_workloads_of_a_release_stays(tmp_path):
    worker = resized(deployment("web-worker", "shop"))
    added, (failure,) = Repository(tmp_path, {"release.yaml": RELEASE}).edit(CUT, worker)
    assert not added
    assert "web-worker" in failure


STACK = """\
version: "3.9"
x-small: &small
  resources:
    reservations: {cpus: "0.5", memory: 512M}
services:
  web:
    image: example/web
    deploy: *small
  api:
    image: example/api
    deploy:
      <<: *small
      replicas: 2
"""


def service_patch(name):
    running = next(each for each in cluster_from([yaml.safe_load(STACK)], "").workloads if each.name == name)
    container = running.template.containers[0].name
    workload = replace(running, name=f"prod_{name}", stack="prod")
    return Patch(workload, {ResourceField(container, "requests", "memory"): 200 * MIB})


@pytest.mark.parametrize(("name", "other"), [("web", "api"), ("api", "web")])
def test_a_service_changes_without_the_others_that_share_its_anchor(tmp_path, name, other):
    assert not Repository(tmp_path, {"stack.yml": STACK}).edit(service_patch(name), platform="swarm")[1]
    services = yaml.safe_load((tmp_path / "stack.yml").read_text())["services"]
    assert services[name]["deploy"]["resources"]["reservations"] == {"cpus": "0.5", "memory": "200M"}
    assert services[other]["deploy"]["resources"]["reservations"]["memory"] == "512M"


def test_an_override_gets_whole_reservations_where_its_base_is_shared(tmp_path):
    override = "services:\n  web:\n    deploy:\n      replicas: 3\n"
    repository = Repository(
        tmp_path, {"stack.yml": STACK, "stack.prod.yml": override, "stack.dev.yml": override}
    )
    added, _ = repository.edit(service_patch("web"), platform="swarm")
    assert added == {"stack.prod.yml": ["resources:", "reservations:", 'cpus: "0.5"', "memory: 200M"]}


def write(folder, *patches):
    with Outputs(folder / "web.yaml") as outputs:
        return Patching(None, None, folder).write(outputs, patches, "kubernetes")


def test_line_endings_marks_and_modes_stay_and_the_rest_is_listed(tmp_path, capsys):
    Repository(tmp_path, {})
    (file := tmp_path / "web.yaml").write_bytes(before := ("\ufeff" + WEB.replace("\n", "\r\n")).encode())
    file.chmod(0o640)
    written = write(tmp_path, CUT, resized(deployment("api", "shop"), memory="64Mi"))
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (before.replace(b"500m", b"200m"), 0o640)
    assert [patch.left_out for patch in written] == ["", "no file was found that deploys it"]
    assert (
        "shop/api, since no file was found that deploys it. Set app memory request to 64Mi."
        in capsys.readouterr().err
    )


@pytest.mark.parametrize(
    ("failure", "raised"),
    [(PermissionError(13, "Permission denied"), InputError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_all_files_change_or_none_do(tmp_path, monkeypatch, failure, raised):
    Repository(tmp_path, files := {"hpa.yaml": SCALER, "web.yaml": WEB})
    move = Path.replace

    def failing(staged, target):
        if target.name == "web.yaml":
            raise failure
        return move(staged, target)

    monkeypatch.setattr(Path, "replace", failing)
    outputs = Outputs()
    outputs.text(tmp_path / "summary.md", ["The edits."])
    with pytest.raises(raised), outputs:
        Patching(None, None, tmp_path).write(outputs, [RETARGETED], "kubernetes")
    assert {file.name: file.read_text() for file in tmp_path.iterdir() if file.name != ".git"} == files
