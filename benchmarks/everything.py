"""Every read-only command, policy, model, reader and report, on a small input and on ten times as much.

    everything.py [PATTERN]

Each is timed as a command, start-up included, and as the same call in a warm Python process. Histories grow
both ways: ten times the workloads, and ten times the days. The load is generated from seeds of its own.
"""

import contextlib
import io
import re
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
import yaml
from measure import timed

from foresail.cli.app import main
from foresail.report.outputs import timed_rows

sys.path.insert(0, str(Path(__file__).parents[1] / "training"))
from generated import generate

START = 1_767_571_200
SIZES = {"small": (4, 7), "wide": (40, 7), "long": (4, 70)}
"""Workloads and days, at one minute."""
CASES = [
    *(f"export history.{form} --output out.parquet" for form in ("parquet", "csv", "jsonl")),
    *(
        f"replay history.parquet --decisions out.parquet --policy {policy}"
        for policy in ("auto", "hpa", "fixed", "threshold", "dma", "dsp", "queue", "pid", "steer-full")
    ),
    "replay history.parquet",
    "replay history.parquet --slo p99=300ms --service-time 20ms",
    "replay history.parquet --report out.html",
    *(f"forecast history.parquet --model {model}" for model in ("auto", "naive", "dma", "dsp", "tcn")),
    "forecast history.parquet --backtest",
    "forecast history.parquet --report out.html",
    *(
        f"rightsize history.parquet --decisions out.parquet --policy {policy}"
        for policy in ("auto", "sigma", "percentile", "vpa", "krr")
    ),
    "rightsize history.parquet",
    "rightsize history.parquet --report out.html",
    "rightsize history.parquet --cluster manifests.yaml --patch patch",
    "pack orders.csv --time-limit 0s",
    "pack manifests.yaml --time-limit 0s --report out.html",
    "pack --usage history.parquet --time-limit 0s --affinity",
    "plan history.parquet",
    "plan history.parquet --cluster manifests.yaml --report out.html --patch patch",
]


def workload(number, days):
    random = np.random.default_rng([2027, number])
    load = generate(random, 60, days)
    load = 8 * load / max(np.nanquantile(load, 0.99), 0.02 * np.nanmax(load))
    memory = 2**28 * (2 + 0.1 * random.random(len(load)))
    steady = {"capacity": 1, "replicas": 10, "cpu_request": 1, "memory_request": 2**30}
    columns = {name: np.full(len(load), float(value)) for name, value in steady.items()}
    times = START + 60.0 * np.arange(len(load))
    return timed_rows(times, {"workload": f"w{number}"}, load=load, cpu=load / 10, memory=memory, **columns)


def deployment(number):
    requests = {"cpu": f"{100 * (1 + number % 19)}m", "memory": f"{256 * (1 + number % 13)}Mi"}
    pod = {"containers": [{"name": "app", "resources": {"requests": requests}}]}
    template = {"metadata": {"labels": {"app": f"w{number}"}}, "spec": pod}
    spec = {"replicas": 10, "template": template}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": f"w{number}"}, "spec": spec}


def write_inputs(folder, workloads, days):
    folder.mkdir()
    rows = pl.concat([workload(number, days) for number in range(workloads)])
    rows.write_parquet(folder / "history.parquet")
    rows.write_csv(folder / "history.csv")
    rows.write_ndjson(folder / "history.jsonl")
    (folder / "manifests.yaml").write_text(yaml.dump_all(map(deployment, range(10 * workloads))))
    sizes = np.random.default_rng(2027).integers(1, [30, 17, 60, 200], size=(100 * workloads, 4))
    orders = pl.DataFrame(sizes, ["count", "cpu", "memory", "disk"]).with_row_index("name")
    orders.write_csv(folder / "orders.csv")


def in_process(arguments):
    began = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as errors:
        try:
            main(arguments)
        except SystemExit as stopped:
            if stopped.code:
                raise RuntimeError(errors.getvalue()) from None
    return time.perf_counter() - began


def row(root, case):
    arguments, warm = case.split(), {}
    for size in ("small", *SIZES):  # the first run compiles and imports
        with contextlib.chdir(root / size):
            warm[size] = in_process(arguments)
    with contextlib.chdir(root / "small"):
        command = timed(*arguments).seconds
    grown = (f"{warm[size]:.2f} s, ×{warm[size] / warm['small']:.1f}" for size in ("wide", "long"))
    return f"| `{case}` | {command:.2f} s | {warm['small']:.2f} s | {' | '.join(grown)} |"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        for size, shape in SIZES.items():
            write_inputs(Path(name, size), *shape)
        print("| Call | Command | In Python | 10 × the workloads | 10 × the days |\n|---|---|---|---|---|")
        for case in CASES:
            if re.search(sys.argv[1] if sys.argv[1:] else "", case):
                print(row(Path(name), case), flush=True)
