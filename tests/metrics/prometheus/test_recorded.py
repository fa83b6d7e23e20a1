"""History and live load through the whole Prometheus adapter, on recorded answers about generated series."""

import os
from contextlib import ExitStack, closing

import numpy as np
import pytest
from builders.histories import MONDAY
from fakes.platform import Bench, pod
from fakes.prometheus import RecordedPrometheus
from live.lab import generated, services

from foresail import api
from foresail.clients.prometheus.access import Access
from foresail.metrics.prometheus.live import PrometheusSignals
from foresail.metrics.prometheus.source import Prometheus
from foresail.model.pods import Ref
from foresail.model.units import HOUR, MIB, MINUTE

BEGIN, END = MONDAY - 3 * HOUR, MONDAY + 10 * MINUTE
SHOP = {"namespace": "shop"}
WEB = generated.deployment(SHOP, "web", (BEGIN, END), replicas=3, cores=1)
SERIES = [
    *WEB,
    *generated.deployment(SHOP, "api", (BEGIN, MONDAY - HOUR, END), cores=0.2),
    *generated.hpa(SHOP, "web", BEGIN, END),
    *generated.nodes({}, 2, BEGIN, END),
    generated.series(
        "kube_node_status_allocatable", {"node": "gone", "resource": "cpu"}, BEGIN, MONDAY - HOUR, 2
    ),
    generated.series("kube_node_labels", {"node": "gone", "label_pool": "batch"}, BEGIN, MONDAY - HOUR, 1),
    generated.series("jobs_total", SHOP, BEGIN, END, generated.steady(5, BEGIN)),
    generated.series(
        "node_total_hourly_cost", {"node": "node-0", "exported_node": "node-1"}, BEGIN, END, 0.25
    ),
    generated.series("node_total_hourly_cost", {"node": "node-0"}, BEGIN, END, 0),
]


@pytest.fixture(scope="module")
def url():
    with ExitStack() as stack:
        real = None
        if os.environ.get("RECORD_PROMETHEUS"):
            real = services.prometheus(stack.enter_context(services.Lab()), flags=generated.BACKFILL_FLAGS)
            generated.store(real, SERIES)
        yield stack.enter_context(RecordedPrometheus(real)).url


@pytest.fixture
def source(url):
    return Prometheus(Access(url), 2 * HOUR, END, cache=None, use_kubectl=False)


@pytest.fixture
def bench(tmp_path, source, monkeypatch):
    # The recorded clock is that of the day of the recording.
    monkeypatch.setattr("foresail.metrics.prometheus.live.read_clock", lambda client: (END, ""))
    with closing(PrometheusSignals(source)) as signals, Bench(tmp_path) as bench:
        bench.sources = [signals]
        bench.start(history=2 * HOUR)
        names = {series.labels["pod"] for series in WEB if "pod" in series.labels}
        bench.platform.pods["web"] = [pod(name) for name in sorted(names)]
        yield bench


def test_a_workloads_load_is_the_cpu_of_its_pods_across_a_rollout(source):
    api, web = source.read(("load", "replicas"))
    assert np.nanmean(web["load"][-10:]) == pytest.approx(3 * 1.6, rel=0.05)
    assert (set(web["replicas"]), np.nanmedian(api["replicas"])) == ({3}, 2)
    assert np.nanmax(api["load"]) < 0.2 * 1.6 * 3


def test_the_cluster_is_rebuilt_from_kube_state_metrics(source):
    web = source.cluster.workload("shop/web")
    assert (web.replicas, web.template.requests["cpu"], len(source.cluster.nodes)) == (3, 0.5, 2)
    assert (source.cluster.hpa_of(web).min, source.cluster.hpa_of(web).max) == (2, 10)


def test_live_sizing_reads_each_container_of_one_workload(source):
    with closing(PrometheusSignals(source)) as signals:
        found = list(signals.usage([Ref("Deployment", "shop", "web")], MONDAY - HOUR, MONDAY, 60))
    assert [history.name for history in found] == ["shop/web"] * 3
    assert all(140 * MIB < np.nanmax(history["memory"]) < 180 * MIB for history in found)


def test_the_controller_starts_warm_and_meets_the_load_of_the_pods(bench):
    bench.add(current=3, stage="up", namespace="shop")
    assert bench.run(3)[-1] in (5, 6)
    assert bench.condition("Warm").ok
    assert bench.condition("Measured").ok


def test_the_live_load_is_the_row_that_history_later_shows(bench, source):
    bench.add(current=3, stage="observe", namespace="shop")
    bench.run(5)
    live = [entry.row["load"] for entry in bench.store.journal.entries("web")]
    _, web = source.read(("load",))
    assert live == pytest.approx(web.on_grid(MONDAY + MINUTE, 5)["load"])


def test_the_controller_meets_the_load_of_a_query(bench):
    bench.add(
        current=3, namespace="shop", scale={"capacity": 1.1}, signals={"load": "sum(rate(jobs_total[4m]))"}
    )
    assert bench.run(3) == [5, 5, 5]


def test_the_nodes_that_ran_are_read_and_are_exported(source, tmp_path):
    api.export(source, path := tmp_path / "export.parquet")
    runs = {run.name: run for run in source.past_nodes}
    assert api.HistoryFile(path).past_nodes == source.past_nodes
    assert runs["gone"] == ("gone", {"pool": "batch"}, {"cpu": 2}, 0, pytest.approx(0.42, abs=0.17))
    assert (runs["node-1"].since, runs["node-1"].until) == (0, 1)


def test_opencosts_prices_are_read_where_it_knows_them_and_are_exported(source, tmp_path):
    api.export(source, path := tmp_path / "export.parquet")
    assert source.node_prices == api.HistoryFile(path).node_prices == {"node-1": 0.25}
    [pool] = api.plan(path).nodes.pools
    assert (pool.price_source, "OpenCost's" in pool.prices) == ("assumed", True)
