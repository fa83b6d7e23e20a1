"""`--edit`, from a history to the user's files."""

from pathlib import Path

import polars as pl
import pytest
import yaml
from builders import histories
from builders.sizing import container, hpa, on_cpu, thing, usage, workload
from builders.tuned_hpas import cold, manifests

from foresail.model.units import GIB
from foresail.report.outputs import timed_rows

SIZES = {"cpu": "1", "memory": "1Gi"}
PRESENT = {"cpu_request": 1.0, "memory_request": GIB, "memory_limit": 2 * GIB}


def write(name, *documents):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(yaml.safe_dump_all(documents))


def save(*histories):
    rows = [timed_rows(part.times, {**part.keys, **part.labels}, **part.columns) for part in histories]
    pl.concat(rows, how="diagonal").write_parquet("usage.parquet")


def meshed(foresail, *options, **recorded):
    """Return the pod's template and the HPA's target after a review of an app and its proxy."""
    write("git/web.yaml", workload(container(requests=SIZES)), hpa(on_cpu(50)))
    save(usage(container="app", **PRESENT), usage(container="istio-proxy", **recorded))
    assert not foresail("rightsize", "usage.parquet", "--cluster", "git/web.yaml", *options).code
    web, scaler = yaml.safe_load_all(Path("git/web.yaml").read_text())
    return web["spec"]["template"], scaler["spec"]["metrics"][0]["resource"]["target"]["averageUtilization"]


def test_a_proxy_is_sized_by_annotations_and_the_trigger_stays(foresail):
    template, target = meshed(foresail, "--edit", "git", **PRESENT)
    (app,) = template["spec"]["containers"]
    cpus = (
        app["resources"]["requests"]["cpu"],
        template["metadata"]["annotations"]["sidecar.istio.io/proxyCPU"],
    )
    assert template["metadata"]["annotations"]["sidecar.istio.io/proxyMemoryLimit"] == "2Gi"
    assert target / 100 * sum(int(cpu.removesuffix("m")) for cpu in cpus) == pytest.approx(1000, rel=0.02)


def test_a_proxy_whose_sizes_were_not_seen_is_left_alone(foresail):
    assert "annotations" not in meshed(foresail, "--edit", "git")[0]["metadata"]


def test_a_patch_never_names_a_proxy(foresail):
    meshed(foresail, "--patch", "out", **PRESENT)
    assert "name: istio-proxy" not in "".join(file.read_text() for file in Path("out").rglob("*.yaml"))


@pytest.mark.parametrize(
    ("command", "days", "cut"), [("rightsize", 14, True), ("plan", 14, True), ("rightsize", 2, False)]
)
def test_an_operators_field_is_cut_only_on_evidence(foresail, command, days, cut):
    owned = workload(container("prometheus", SIZES), container("config-reloader", SIZES), kind="StatefulSet")
    owned["metadata"]["ownerReferences"] = [
        {"apiVersion": "monitoring.coreos.com/v1", "kind": "Prometheus", "name": "main", "controller": True}
    ]
    write("cluster.yaml", owned)
    write("git/main.yaml", thing("Prometheus", "main", spec={"resources": {"requests": SIZES}}))
    save(*(usage(container=name, days=days) for name in ("prometheus", "config-reloader")))
    assert not foresail(command, "usage.parquet", "--cluster", "cluster.yaml", "--edit", "git").code
    requests = yaml.safe_load(Path("git/main.yaml").read_text())["spec"]["resources"]["requests"]
    assert (requests != SIZES) == cut


def test_a_tuned_hpa_is_written_whole_or_the_summary_lists_it(foresail):
    histories.save(Path("usage.parquet"), cold())
    write("cluster.yaml", *manifests())
    options = ("--cluster", "cluster.yaml", "--tune-hpas", "--capacity", "0.9", "--risk", "1%")

    def review(*objects):
        write("git/web.yaml", *objects)
        assert not foresail("plan", "usage.parquet", *options, "--edit", "git", "--summary", "pr.md").code
        return list(yaml.safe_load_all(Path("git/web.yaml").read_text())), Path("pr.md").read_text()

    (web, scaler), summary = review(*manifests())
    assert f"30% → {scaler['spec']['metrics'][0]['resource']['target']['averageUtilization']}%;" in summary
    assert f"HPA minimum: 1 → {scaler['spec']['minReplicas']};" in summary
    assert f"→ {scaler['spec']['behavior']['scaleDown']['stabilizationWindowSeconds']}s; tuned" in summary
    assert review(web, scaler)[0] == [web, scaler]
    slower = manifests(behavior={"scaleUp": {"stabilizationWindowSeconds": 600}})
    objects, summary = review(*slower)
    assert objects == slower
    assert "in Git is not the one that ran" in summary
    assert "; tuned" not in summary
