"""How long `--edit` takes on generated repositories of 2,000 files, where every workload changes.

python benchmarks/editing.py [LAYOUT ...]
"""

import json
import resource
import sys
import tempfile
import time
from pathlib import Path

import yaml

from foresail.cli.options.patching import Patching
from foresail.inventory.manifests import cluster_from
from foresail.model.units import MIB
from foresail.report.outputs import Outputs
from foresail.report.patches.patch import Patch, ResourceField

FILES = 2000
ENVIRONMENTS = ("prod", "staging", "dev")
SIZES = {"requests": {"cpu": "500m", "memory": "1Gi"}, "limits": {"memory": "2Gi"}}


def thing(version, kind, name, namespace="", **parts):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": version, "kind": kind, "metadata": metadata, **parts}


def objects(name, namespace="", sizes=SIZES, target=50):
    variables = [{"name": f"SETTING_{number}", "value": "on"} for number in range(10)]
    container = {"name": "app", "image": "example/app:1", "env": variables, "resources": sizes}
    metric = {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": target}}
    scaling = {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name},
        "maxReplicas": 9,
        "metrics": [{"type": "Resource", "resource": metric}],
    }
    pod = {"template": {"spec": {"containers": [container]}}}
    return {
        "deployment.yaml": thing("apps/v1", "Deployment", name, namespace, spec=pod),
        "hpa.yaml": thing("autoscaling/v2", "HorizontalPodAutoscaler", name, namespace, spec=scaling),
        "service.yaml": thing("v1", "Service", name, namespace, spec={"ports": [{"port": 80}]}),
        "account.yaml": thing("v1", "ServiceAccount", name, namespace),
        "settings.yaml": thing("v1", "ConfigMap", name, namespace, data={"level": "info"}),
    }


def plain(name):
    return {f"{name}/{file}": tree for file, tree in objects(name, "prod").items()}


def kustomize(name):
    files = {f"{name}/base/{file}": tree for file, tree in objects(name).items()}
    files[f"{name}/base/kustomization.yaml"] = {"resources": list(objects(name))}
    for environment in ENVIRONMENTS:
        files[f"{name}/{environment}/kustomization.yaml"] = {
            "namespace": environment,
            "resources": ["../base"],
        }
    return files


def patched(name):
    """As above, but each overlay has a patch that sets the sizes, which makes Kustomize slower."""
    files = kustomize(name)
    for environment in ENVIRONMENTS:
        files[f"{name}/{environment}/kustomization.yaml"]["patches"] = [{"path": "sizes.yaml"}]
        files[f"{name}/{environment}/sizes.yaml"] = objects(name)["deployment.yaml"]
    return files


def helm(name):
    templates = objects("{{ .Release.Name }}", sizes="SIZES", target="TARGET")
    files = {
        f"{name}/templates/{file}": json.dumps(tree)
        .replace('"SIZES"', "{{ toJson .Values.resources }}")
        .replace('"TARGET"', "{{ .Values.autoscaling.target }}")
        for file, tree in templates.items()
    }
    files[f"{name}/Chart.yaml"] = {"apiVersion": "v2", "name": name, "version": "1.0.0"}
    files[f"{name}/values.yaml"] = {"resources": SIZES, "autoscaling": {"target": 50}}
    for environment in ENVIRONMENTS:
        source = {"path": name, "helm": {"releaseName": name, "valueFiles": [f"values-{environment}.yaml"]}}
        spec = {"source": source, "destination": {"namespace": environment}}
        files[f"{name}/values-{environment}.yaml"] = {"environment": environment}
        files[f"argo/{name}-{environment}.yaml"] = thing(
            "argoproj.io/v1alpha1", "Application", f"{name}-{environment}", spec=spec
        )
    return files


def cpu_seconds():
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def measure(layout, top):
    names = [f"app{number}" for number in range(-(-FILES // len(layout("app"))))]
    files = {file: tree for name in names for file, tree in layout(name).items()}
    for file, tree in files.items():
        (top / file).parent.mkdir(parents=True, exist_ok=True)
        (top / file).write_text(tree if isinstance(tree, str) else yaml.safe_dump(tree))
    cluster = cluster_from([tree for name in names for tree in objects(name, "prod").values()], "generated")
    sizes = {
        ResourceField("app", "requests", "cpu"): 0.25,
        ResourceField("app", "requests", "memory"): 300 * MIB,
    }
    patches = [
        Patch(each, sizes, hpa=cluster.hpa_of(each), hpa_targets={0: 1.0}) for each in cluster.workloads
    ]
    start, used = time.perf_counter(), cpu_seconds()
    with Outputs() as outputs:
        written = Patching(None, None, top).write(outputs, patches, "kubernetes", cluster)
    print(
        f"{layout.__name__}: {len(files):,} files, {sum(patch.changes for patch in written)} of {len(names)} "
        f"workloads edited in {time.perf_counter() - start:.1f} s ({cpu_seconds() - used:.1f} s of CPU)"
    )


if __name__ == "__main__":
    for layout in (plain, kustomize, patched, helm):
        if layout.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as folder:
                measure(layout, Path(folder))
