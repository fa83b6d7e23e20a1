"""`plan`'s tuned HPA against `auto`, on the days held back of one-minute traces and of generated load.

python benchmarks/tuned_hpas.py DATA_FOLDER
"""

import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

sys.path.insert(0, str(Path(__file__).parent.parent / "training"))
from generated import generate

from foresail import api
from foresail.config.settings import WorkloadSettings
from foresail.core.plan.tuned_hpa import HpaFitting
from foresail.core.replay import run_policy, trace_of, with_capacity
from foresail.model.history import History
from foresail.simulate.held_back import first_held_back

CHOSEN_ON = ("azure_functions_2019", "azure_functions_2021", "crane")
"""The search's constants were chosen on these sources, and on the generated seeds below 50."""
SEEDS = range(100, 150)
RISK, MINUTE, MONDAY = 0.01, 60, 1_767_571_200


def traces(folder):
    for name, rows in pd.read_parquet(folder / "demand.parquet").groupby("workload"):
        if rows["timestamp"].diff().median().total_seconds() <= MINUTE:
            source = name.split("/")[0]
            columns = {column: rows[column].to_numpy(float) for column in ("load", "capacity")}
            yield source, History(name, rows["timestamp"].iloc[0].timestamp(), MINUTE, columns)
    for seed in SEEDS:
        random = np.random.default_rng(seed)
        load = generate(random, MINUTE, 14) * random.uniform(10, 60)
        yield (
            "generated",
            History(f"seed-{seed}", MONDAY, MINUTE, {"load": load, "capacity": np.ones(len(load))}),
        )


def timed_plan(history):
    began = time.process_time()
    (planned,) = api.plan([history], risk=RISK).workloads
    return planned, time.process_time() - began


def judge(source, history):
    planned, seconds = timed_plan(history)
    with mock.patch.object(HpaFitting, "obstacle", return_value="it is being timed"):
        _, without = timed_plan(history)
    settings = WorkloadSettings(risk=RISK)
    fitted = with_capacity(history, settings)
    decisions, _ = run_policy("auto", fitted, settings, guards=True)
    auto = trace_of(fitted, settings).judge(
        decisions.replicas, first_held_back(history, settings.size.review)
    )
    offer = planned.tuned_hpa
    return {
        "source": source,
        "tuned": offer is not None,
        "passed": bool(offer and offer.passed),
        "bill": offer.later.replicas / auto.replicas if offer else np.nan,
        "auto passed": auto.keeps(RISK),
        "controller": planned.autoscaling is not None,
        "seconds": seconds,
        "added": seconds - without,
    }


def summarise(rows):
    return {
        "services": len(rows),
        "tuned": rows["tuned"].sum(),
        "passed": rows["passed"].mean(),
        "bill, geometric mean": np.exp(np.log(rows["bill"]).mean()),
        "bill, median": rows["bill"].median(),
        "auto passed": rows["auto passed"].mean(),
        "controller advised": rows["controller"].mean(),
        "CPU ms": 1000 * rows["seconds"].median(),
        "of it tuning": 1000 * rows["added"].median(),
    }


def main(folder):
    table = pd.DataFrame([judge(*trace) for trace in traces(folder)])
    real, chosen = table["source"] != "generated", table["source"].isin(CHOSEN_ON)
    groups = {"one-minute traces": table[real], "chosen on": table[chosen], "left out": table[real & ~chosen]}
    groups |= dict(iter(table.groupby("source")))
    print(pd.DataFrame({name: summarise(rows) for name, rows in groups.items()}).T.round(3).to_string())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
