"""The patch folder in each layout of overlays, built by the real Kustomize, Helm and Docker."""

import subprocess
from pathlib import Path

import pytest
import yaml
from builders.histories import save
from builders.patches import patch_files
from builders.sizing import container, hpa, on_cpu, usage, workload

from foresail.inventory.manifests import cluster_from
from foresail.report.patches.patch import Patch, ResourceField
from foresail.report.patches.yaml_files import as_yaml

SIZES = {"cpu": "1", "memory": "448Mi"}
COMPONENT, TRANSFORMER = {"components": ["../sizes"]}, {"transformers": ["../sizes/transformer"]}
CPU = {"shop": 0.222, "bank": 0.444}
"""Usage, which is given 250m and 500m."""


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(params=["kustomize build", "kubectl kustomize"])
def build(request):
    return lambda folder: list(yaml.safe_load_all(run(*request.param.split(), folder)))


def layer(folder, *documents, resources=(), **rest):
    Path(folder).mkdir(exist_ok=True)
    if documents:
        Path(folder, "objects.yaml").write_text("---\n".join(map(as_yaml, documents)))
    named = [*["objects.yaml"] * bool(documents), *(f"../{name}" for name in resources)]
    Path(folder, "kustomization.yaml").write_text(yaml.dump({"resources": named, **rest}))
    return folder


def app(name="web", **rest):
    return workload(container(requests=dict(SIZES)), name=name, **rest)


def review(foresail, built, *names):
    Path("built.yaml").write_text(yaml.dump_all(built))
    places = [name.split("/") for name in names]
    histories = [usage(name, cpu=CPU[space], noise=0, step=1800, namespace=space) for space, name in places]
    rows = save(Path("usage.parquet"), *histories)
    done = foresail("rightsize", rows, "--risk", "1%", "--cluster", "built.yaml", "--patch", "sizes")
    assert done.code == 0, done.err
    return done.err


def cpus(built):
    """Each workload's CPU request, and each HPA's target."""
    found = {}
    for manifest in built:
        assert "annotations" not in manifest["metadata"]
        name, spec = f"{manifest['metadata']['namespace']}/{manifest['metadata']['name']}", manifest["spec"]
        if "template" in spec:
            (only,) = spec["template"]["spec"]["containers"]
            assert only["image"]
            found[name] = only["resources"]["requests"]["cpu"]
        elif "metrics" in spec:
            found[f"{name} hpa"] = spec["metrics"][0]["resource"]["target"]["averageUtilization"]
    return found


@pytest.mark.parametrize("kind", ["Deployment", "Rollout"])
@pytest.mark.parametrize("way", [COMPONENT, TRANSFORMER])
def test_each_application_s_overlay_gets_its_own_patches_only(foresail, build, kind, way):
    layer("base", app(), hpa(on_cpu(70)))
    layer("web", resources=["base"], namespace="shop")
    layer("pay", app("pay.v1", kind=kind), namespace="bank")
    review(foresail, build(layer("all", resources=["web", "pay"])), "shop/web", "bank/pay.v1")
    web, pay = {"shop/web": "250m", "shop/web hpa": 280}, {"bank/pay.v1": "500m"}
    assert cpus(build(layer("all", resources=["web", "pay"], **way))) == web | pay
    assert cpus(build(layer("web", resources=["base"], namespace="shop", **way))) == web
    assert cpus(build(layer("pay", app("pay.v1", kind=kind), namespace="bank", **way))) == pay


@pytest.mark.parametrize("kind", ["Deployment", "Rollout"])
def test_namesakes_never_get_each_other_s_sizes(foresail, build, kind):
    def overlay(namespace, **way):
        return build(layer(namespace, resources=["base"], namespace=namespace, **way))

    layer("base", app(kind=kind))
    shop, bank = overlay("shop"), overlay("bank")
    both = layer("both", resources=["shop", "bank"], **COMPONENT)
    review(foresail, shop, "shop/web")
    assert cpus(build(both)) == {"shop/web": "250m", "bank/web": "1"}

    assert "`transformers:`" in review(foresail, bank, "bank/web")
    assert cpus(build(both)) == {"shop/web": "250m", "bank/web": "500m"}
    for namespace, cpu in ("shop", "250m"), ("bank", "500m"):
        assert cpus(overlay(namespace, **COMPONENT)) == {f"{namespace}/web": "1"}
        assert cpus(overlay(namespace, **TRANSFORMER)) == {f"{namespace}/web": cpu}


def test_a_prefix_is_followed_and_a_copy_under_another_name_is_not(foresail, build):
    layer("base", app(), namespace="elsewhere")
    overlay = {"resources": ["base"], "namespace": "shop", "namePrefix": "prod-"}
    layer("plain", resources=["base"], namespace="shop")
    review(foresail, build(layer("prod", **overlay)) + build("plain"), "shop/web")
    both = layer("both", resources=["prod", "plain"], **COMPONENT)
    assert cpus(build(both)) == {"shop/web": "250m", "shop/prod-web": "1"}
    review(foresail, build("prod"), "shop/prod-web")
    assert cpus(build(both)) == {"shop/web": "250m", "shop/prod-web": "250m"}
    assert cpus(build(layer("prod", **overlay, **TRANSFORMER))) == {"shop/prod-web": "250m"}


def test_a_rollout_s_sizes_go_to_the_deployment_that_holds_its_template(foresail, build):
    rollout = app(kind="Rollout")
    del rollout["spec"]["template"]
    rollout["spec"]["workloadRef"] = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "template"}
    documents = rollout, app("template", replicas=0)
    review(foresail, build(layer("web", *documents, namespace="shop")), "shop/web")
    assert cpus(build(layer("web", *documents, namespace="shop", **COMPONENT))) == {"shop/template": "250m"}


def write(form, document, **changes):
    (found,) = cluster_from([document], "test").workloads
    for name, text in patch_files([Patch(found, **changes)], form).items():
        Path("sizes", name).parent.mkdir(parents=True, exist_ok=True)
        Path("sizes", name).write_text(text)


@pytest.mark.parametrize("way", [COMPONENT, TRANSFORMER])
@pytest.mark.parametrize("name", ["y", "1e3", "0o17", "089"])
def test_a_limit_is_removed_and_autoscalers_come_only_when_named(foresail, build, name, way):
    document = workload(container(requests=dict(SIZES), limits={"cpu": "2", "memory": "1Gi"}), name=name)
    layer("base", document)
    write(
        "kustomize", document, sizes={ResourceField("app", "limits", "cpu"): None}, autoscaler={"risk": "1%"}
    )
    (manifest,) = build(layer("web", resources=["base"], **way))
    assert manifest["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"] == {"memory": "1Gi"}
    built = build(layer("web", resources=["base", "sizes/autoscalers"], **way))
    assert {manifest["kind"] for manifest in built} == {"Deployment", "Autoscaler"}


@pytest.mark.parametrize("way", [COMPONENT, TRANSFORMER])
def test_a_folder_with_nothing_to_patch_builds(foresail, build, way):
    write("kustomize", app())
    assert cpus(build(layer("web", app(), namespace="shop", **way))) == {"shop/web": "1"}


@pytest.mark.parametrize("kind", ["Deployment", "CronJob"])
@pytest.mark.parametrize("way", [COMPONENT, TRANSFORMER])
def test_a_renamed_container_fails_the_build_and_is_not_added_back(foresail, build, kind, way):
    write("kustomize", app(kind=kind), sizes={ResourceField("app", "requests", "cpu"): 0.25})
    assert "250m" in str(build(layer("web", app(kind=kind), **way)))
    with pytest.raises(AssertionError, match=r"image.*missing"):
        build(layer("web", workload(container("renamed"), kind=kind), **way))


def test_helm_removes_a_chart_s_limit(foresail):
    run("helm", "create", "chart")
    Path("chart/values.yaml").write_text(
        Path("chart/values.yaml")
        .read_text()
        .replace("resources: {}", "resources: {limits: {cpu: 2, memory: 1Gi}}")
    )
    write(
        "helm",
        app(),
        sizes={ResourceField("app", "limits", "cpu"): None, ResourceField("app", "requests", "cpu"): 0.25},
    )
    command = "helm template chart -f sizes/values-default-web.yaml -s templates/deployment.yaml"
    (main,) = yaml.safe_load(run(*command.split()))["spec"]["template"]["spec"]["containers"]
    assert main["resources"] == {"limits": {"memory": "1Gi"}, "requests": {"cpu": "250m"}}


def test_docker_removes_a_limit_and_takes_the_labels_from_their_own_file(foresail):
    deploy = {"resources": {"limits": {"cpus": "2", "memory": "1G"}}}
    stack = {"version": "3.9", "services": {"web": {"image": "web", "deploy": deploy}}}
    Path("stack.yaml").write_text(yaml.dump(stack))
    name = cluster_from([stack], "test").workloads[0].template.containers[0].name
    write("stack", stack, sizes={ResourceField(name, "limits", "cpu"): None}, autoscaler={"risk": "1%"})
    command = "docker stack config -c stack.yaml -c sizes/stack-override.yaml"
    merged = yaml.safe_load(run(*command.split(), "-c", "sizes/autoscalers/stack-override.yaml"))
    assert merged["services"]["web"]["deploy"] == {
        "labels": {"foresail.risk": "1%", "foresail.stage": "observe"},
        "resources": {"limits": {"cpus": "0", "memory": str(2**30)}},
    }
