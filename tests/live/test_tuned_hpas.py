"""A tuned HPA, through the real Kustomize and API server."""

import json
from pathlib import Path

import yaml
from builders.histories import save
from builders.tuned_hpas import cold, manifests


def test_the_cluster_gets_the_values_that_were_proved_and_keeps_the_other_rules(
    foresail, kubernetes, namespace
):
    slowly = [{"type": "Percent", "value": 50, "periodSeconds": 60}]
    web, scaler = manifests(behavior={"scaleDown": {"policies": slowly}})
    Path("app.yaml").write_text(yaml.safe_dump_all([web, scaler]))
    rows = save(Path("usage.parquet"), cold(labels={"container": "app"}))
    run = foresail(
        "plan", rows, "--cluster", "app.yaml", "--risk", "1%", "--tune-hpas", "--patch", "out", "--json"
    )
    offer = json.loads(run.out)["workloads"][0]["tuned_hpa"]
    overlay = {"namespace": namespace, "resources": ["app.yaml"], "components": ["out"]}
    Path("kustomization.yaml").write_text(yaml.safe_dump(overlay))
    applied = json.loads(kubernetes.kubectl("apply", "-k", str(Path.cwd()), "--dry-run=server", "-o", "json"))

    (spec,) = (item["spec"] for item in applied["items"] if item["kind"] == scaler["kind"])
    down = spec["behavior"]["scaleDown"]
    assert spec["metrics"][0]["resource"]["target"]["averageUtilization"] == round(100 * offer["target"])
    assert (spec["minReplicas"], spec["maxReplicas"]) == (offer["min"], 60)
    assert (down["stabilizationWindowSeconds"], down["policies"]) == (offer["window"], slowly)
