"""Editing overlays and releases, rendered by the real Kustomize and Helm."""

import subprocess
import textwrap
from dataclasses import replace

import pytest
import yaml
from builders.repositories import Repository, deployment, hpa, resized

pytestmark = pytest.mark.live

WEB, SCALER = deployment(namespace="shop"), hpa(namespace="shop")
CUT = resized(WEB, cpu="200m")
RETARGETED = resized(WEB, SCALER, cpu="250m", target=1.0)


def rendered(*command):
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return {tree["kind"]: tree["spec"] for tree in yaml.safe_load_all(output) if tree and "spec" in tree}


def cpus(objects):
    containers = objects["Deployment"]["template"]["spec"]["containers"]
    return [(container["name"], container["resources"]["requests"]["cpu"]) for container in containers]


def overlays(base=None, shop=""):
    return {
        "base/web.yaml": base or deployment(),
        "base/kustomization.yaml": "resources: [web.yaml]\n",
        "shop/kustomization.yaml": f"namespace: shop\nresources:\n  - ../base # shared\n{shop}",
        "bank/kustomization.yaml": "namespace: bank\nresources: [../base]\n",
    }


def test_a_base_with_one_overlay_is_edited_itself(tmp_path):
    files = {name: text for name, text in overlays().items() if not name.startswith("bank")}
    assert Repository(tmp_path, files).edit(CUT) == ({"base/web.yaml": ["cpu: 200m # for the sale"]}, [])


def test_a_shared_base_gets_a_patch_in_the_overlay_which_the_next_review_edits(tmp_path):
    pod = {"containers": ["log", "app"]}
    repository = Repository(tmp_path, overlays(f"{deployment(**pod)}---\n{hpa()}", "namePrefix: eu-\n"))
    first = resized(deployment("eu-web", "shop", **pod), hpa("eu-web", "shop"), cpu="250m", target=0.67)
    assert list(repository.edit(first)[0]) == ["shop/kustomization.yaml"]
    shop = rendered("kustomize", "build", tmp_path / "shop")
    assert cpus(shop) == [("log", "500m"), ("app", "250m")]
    assert shop["HorizontalPodAutoscaler"]["metrics"][0]["resource"]["target"]["averageUtilization"] == 67
    running = "250m".join(deployment("eu-web", "shop", **pod).rsplit("500m", 1))
    second = resized(running, hpa("eu-web", "shop", 67), cpu="200m", target=0.7)
    assert repository.edit(second) == ({"shop/kustomization.yaml": ["cpu: 200m", "value: 70"]}, [])


POINTER = "/spec/template/spec/containers/0/resources"
JSON_PATCH = (
    f"- op: replace\n  path: {POINTER}/requests\n  value:\n    cpu: 500m # for the sale\n    memory: 1Gi\n"
)


@pytest.mark.parametrize(
    ("entry", "text"),
    [
        ("patches: [{path: own.yaml}]", deployment()),
        ("patchesStrategicMerge: [own.yaml]", deployment()),
        ("patches: [{path: own.yaml, target: {kind: Deployment}}]", JSON_PATCH),
    ],
)
def test_the_patch_that_sets_the_value_is_edited(tmp_path, entry, text):
    repository = Repository(tmp_path, overlays(deployment(cpu="9"), entry) | {"shop/own.yaml": text})
    assert repository.edit(CUT) == ({"shop/own.yaml": ["cpu: 200m # for the sale"]}, [])


def test_a_patch_that_serves_two_workloads_is_overruled_for_one(tmp_path):
    files = overlays(
        f"{deployment('api')}---\n{deployment()}",
        "patches:\n  - path: all.yaml\n    target: {kind: Deployment}\n",
    )
    added, failures = Repository(tmp_path, files | {"shop/all.yaml": JSON_PATCH}).edit(CUT)
    assert (list(added), failures) == (["shop/kustomization.yaml"], [])


def test_a_shared_component_stays(tmp_path):
    files = overlays(deployment(cpu="9"), "components: [../small]\n") | {
        "bank/kustomization.yaml": "namespace: bank\nresources: [../base]\ncomponents: [../small]\n",
        "small/kustomization.yaml": "kind: Component\npatches: [{path: web.yaml}]\n",
        "small/web.yaml": deployment(),
    }
    assert list(Repository(tmp_path, files).edit(CUT)[0]) == ["shop/kustomization.yaml"]
    assert cpus(rendered("kustomize", "build", tmp_path / "shop")) == [("app", "200m")]


def test_a_base_is_shared_with_overlays_outside_the_folder_too(tmp_path):
    added, (failure,) = Repository(tmp_path, overlays()).edit(CUT, folder="base")
    assert not added
    assert "shared, or outside the folder" in failure


def test_an_environment_that_another_builds_on_is_shared(tmp_path):
    files = {
        "prod/web.yaml": deployment(),
        "prod/kustomization.yaml": "namespace: bank\nresources: [web.yaml]\n",
        "prod-eu/kustomization.yaml": "namespace: shop\nresources: [../prod]\n",
    }
    assert list(Repository(tmp_path, files).edit(CUT)[0]) == ["prod-eu/kustomization.yaml"]


def test_a_patch_of_the_overlays_own_is_extended(tmp_path):
    own = deployment().partition("spec:")[0] + "spec:\n  replicas: 3\n"
    files = overlays(shop="patches: [{path: own.yaml, target: {kind: Deployment}}]") | {"shop/own.yaml": own}
    assert list(Repository(tmp_path, files).edit(CUT)[0]) == ["shop/own.yaml"]
    assert cpus(rendered("kustomize", "build", tmp_path / "shop")) == [("app", "200m")]


def test_a_remote_resource_is_not_fetched(tmp_path):
    files = overlays(shop="  - https://example.invalid/crds.yaml\n")
    assert list(Repository(tmp_path, files).edit(CUT)[0]) == ["shop/kustomization.yaml"]
    assert "example.invalid" in (tmp_path / "shop/kustomization.yaml").read_text()


def test_an_overlay_that_does_not_build_is_not_mistaken_for_its_twin(tmp_path):
    files = overlays(shop="  - missing.yaml\n") | {
        "bank/kustomization.yaml": "namespace: shop\nresources: [../base]\n"
    }
    added, (failure,) = Repository(tmp_path, files).edit(CUT)
    assert not added
    assert failure.startswith("kustomize cannot render shop")


def flux(namespace):
    return f"""\
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {{name: {namespace}}}
spec:
  path: ./base
  targetNamespace: {namespace}
"""


def test_a_folder_that_flux_deploys_twice_is_patched_in_its_kustomization(tmp_path):
    repository = Repository(
        tmp_path, {"base/web.yaml": deployment(), "a.yaml": flux("shop"), "b.yaml": flux("bank")}
    )
    assert list(repository.edit(CUT)[0]) == ["a.yaml"]
    assert repository.edit(resized(deployment("web", "shop", "200m"), cpu="90m"))[0] == {
        "a.yaml": ["cpu: 90m"]
    }


CHART = {
    "chart/Chart.yaml": "apiVersion: v2\nname: web\nversion: 1.0.0\n",
    "chart/values.yaml": """\
        server:
          resources:
            requests: {cpu: 500m, memory: 1Gi}
        unused:
          resources:
            requests: {cpu: 500m, memory: 1Gi}
        scaling: {busyTarget: 50, otherTarget: 50}
        """,
    "chart/templates/web.yaml": deployment("'{{ .Release.Name }}'").partition("resources:")[0]
    + "resources: {{ toJson .Values.server.resources }}\n---\n"
    + hpa("'{{ .Release.Name }}'", target="{{ .Values.scaling.busyTarget }} "),
    "chart/templates/key.yaml": "kind: Secret\nmetadata: {name: key}\ndata: {key: '{{ randAlpha 8 }}'}\n",
}


def test_the_values_path_is_found_by_rendering(tmp_path):
    added, _ = Repository(tmp_path, CHART).edit(RETARGETED)
    assert added == {
        "chart/values.yaml": [
            "requests: {cpu: 250m, memory: 1Gi}",
            "scaling: {busyTarget: 100, otherTarget: 50}",
        ]
    }
    assert cpus(rendered("helm", "template", "web", tmp_path / "chart")) == [("app", "250m")]


def test_an_environments_values_file_takes_what_the_shared_defaults_set(tmp_path):
    files = {
        f"chart/values-{name}.yaml": "# sizes\nscaling: {otherTarget: 1}\n" for name in ("prod", "staging")
    }
    patch = resized(deployment(namespace="shop-production"), hpa(namespace="shop-production"), memory="64Mi")
    added, _ = Repository(tmp_path, CHART | files).edit(patch)
    assert added == {"chart/values-prod.yaml": ["server:", "resources:", "requests:", "memory: 64Mi"]}


def test_a_release_on_the_charts_defaults_is_not_taken_for_another_environment(tmp_path):
    files = {"chart/values-prod.yaml": "server: {resources: {requests: {memory: 2Gi}}}\n"}
    added, (failure,) = Repository(tmp_path, CHART | files).edit(resized(WEB, SCALER, memory="3Gi"))
    assert not added
    assert "shared" in failure


def test_a_chart_whose_sizes_come_from_elsewhere_stays(tmp_path):
    values = {"chart/values.yaml": "server: {resources: {}}\nscaling: {busyTarget: 50}\n"}
    added, (failure,) = Repository(tmp_path, CHART | values).edit(RETARGETED)
    assert not added
    assert "does not set the app cpu request that ran" in failure


def test_a_block_that_replaces_a_preset_is_written_whole(tmp_path):
    preset = "(.Values.resources | default .Values.server.resources)"
    template = CHART["chart/templates/web.yaml"].replace(".Values.server.resources", preset)
    Repository(tmp_path, CHART | {"chart/templates/web.yaml": template}).edit(
        resized(WEB, SCALER, memory="64Mi")
    )
    values = yaml.safe_load((tmp_path / "chart/values.yaml").read_text())
    assert values["resources"] == {"requests": {"cpu": "500m", "memory": "64Mi"}}


def test_a_value_that_two_workloads_share_stays(tmp_path):
    twin = CHART["chart/templates/web.yaml"].replace("Name }}", "Name }}-worker")
    added, (failure,) = Repository(tmp_path, CHART | {"chart/templates/worker.yaml": twin}).edit(RETARGETED)
    assert not added
    assert "RELEASE-worker" in failure


def test_a_size_that_has_a_value_of_its_own_is_found(tmp_path):
    template = deployment(cpu="'{{ .Values.cpu }}'")
    files = {"chart/values.yaml": "cpu: 500m\n", "chart/templates/web.yaml": template}
    assert Repository(tmp_path, CHART | files).edit(CUT) == ({"chart/values.yaml": ["cpu: 200m"]}, [])


TUNED = replace(RETARGETED, hpa_window=900, tuned=True)


@pytest.mark.parametrize(
    "behavior",
    [
        "{{ toJson .Values.hpa.behavior }}",
        "{scaleDown: {stabilizationWindowSeconds: {{ .Values.hpa.window }} }}",
    ],
)
def test_a_tuned_window_is_found_in_a_block_that_the_values_lack_or_alone(tmp_path, behavior):
    files = {
        "chart/values.yaml": textwrap.dedent(CHART["chart/values.yaml"])
        + "hpa: {maxReplicas: 9, window: 300}",
        "chart/templates/web.yaml": CHART["chart/templates/web.yaml"] + f"  behavior: {behavior}\n",
    }
    assert not Repository(tmp_path, CHART | files).edit(TUNED)[1]
    scaler = rendered("helm", "template", "web", tmp_path / "chart")["HorizontalPodAutoscaler"]
    assert scaler["behavior"] == {"scaleDown": {"stabilizationWindowSeconds": 900}}


def test_a_chart_without_a_window_takes_none_of_the_tuned_values(tmp_path):
    repository = Repository(tmp_path, CHART)
    assert not repository.edit(TUNED)[0]
    assert "scale.tune_window" in repository.notes[0]


def application(namespace, helm=""):
    return f"""\
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {{name: {namespace}-web}}
spec:
  destination: {{namespace: {namespace}}}
  source:
    path: chart
    helm:
      releaseName: web
{textwrap.indent(helm, "      ")}"""


VALUES = "server:\n  resources:\n    requests:\n      cpu: 500m # inline\n"


@pytest.mark.parametrize(
    ("helm", "line"),
    [
        ("values: |\n" + textwrap.indent(VALUES, "  "), "cpu: 250m # inline"),
        ("valuesObject:\n" + textwrap.indent(VALUES, "  "), "cpu: 250m # inline"),
        ("parameters:\n- name: server.resources.requests.cpu\n  value: 500m\n", "value: 250m"),
    ],
)
def test_an_applications_inline_values_are_edited(tmp_path, helm, line):
    files = {"app.yaml": application("shop", helm), "other.yaml": application("bank")}
    added, failures = Repository(tmp_path, CHART | files).edit(RETARGETED)
    assert (list(added), failures) == (["app.yaml"], [])
    assert {line, "busyTarget: 100"} <= set(added["app.yaml"])


def test_a_chart_that_one_application_deploys_is_edited_itself(tmp_path):
    added, _ = Repository(tmp_path, CHART | {"app.yaml": application("shop")}).edit(RETARGETED)
    assert list(added) == ["chart/values.yaml"]


def test_a_shared_values_file_is_overruled_inline(tmp_path):
    files = {f"{name}.yaml": application(name, "valueFiles: [all.yaml]\n") for name in ("shop", "bank")}
    added, _ = Repository(tmp_path, CHART | files | {"chart/all.yaml": VALUES}).edit(RETARGETED)
    assert list(added) == ["shop.yaml"]


def test_an_umbrella_chart_sizes_its_subchart(tmp_path):
    dependency = "{name: web, version: 1.0.0, alias: front, repository: 'file://../chart'}"
    files = {
        "all/Chart.yaml": f"apiVersion: v2\nname: all\nversion: 1.0.0\ndependencies: [{dependency}]\n",
        "all/values.yaml": "",
    }
    assert Repository(tmp_path, CHART | files).edit(RETARGETED)[0]["all/values.yaml"][0] == "front:"


def test_a_release_in_a_shared_base_is_patched_in_the_overlay(tmp_path):
    release = """\
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: web}
spec:
  chart: {spec: {chart: ./chart}}
"""
    assert list(Repository(tmp_path, CHART | overlays(release)).edit(RETARGETED)[0]) == [
        "shop/kustomization.yaml"
    ]
    assert rendered("kustomize", "build", tmp_path / "shop")["HelmRelease"]["values"] == {
        "server": {"resources": {"requests": {"cpu": "250m"}}},
        "scaling": {"busyTarget": 100},
    }
