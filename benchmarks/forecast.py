"""The referee's day-ahead figures for each model, in all and by source.

    python benchmarks/forecast.py DATA_FOLDER [MODEL...]

The last two tables score `auto` on the CPU of the sizing data, which had no part in its design.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

sys.path.insert(0, str(Path(__file__).with_name("referee")))
import forecast as referee
import tables

TRAINED_ON = ("crane", "servegen_llm", "azure_functions")


def scores(data: pd.DataFrame, models: list[str]) -> pd.DataFrame:
    """A row for each model, workload and day, as `referee.score` computes it, with FLAIR fitted once."""
    rows, rivals, names = [], {}, sorted(set(data["workload"]))
    for model in models:
        command = [sys.executable, "-m", "foresail", "forecast", "--model", model]
        for back in (1, 2, 3):
            for name, (history, actual, ours) in zip(names, referee.cases(data, command, back), strict=True):
                past, truth = history.interpolate(limit_direction="both").to_numpy(), actual.to_numpy()
                if (name, back) not in rivals:
                    rivals[name, back] = [
                        rule(past, len(truth)) for rule in (referee.flair, referee.yesterday)
                    ]
                losses = [referee.pinball(truth, one) for one in (ours, *rivals[name, back])]
                own, flair, yesterday = np.log(np.array(losses) + 1e-3 * past.mean() + 1e-12)
                covered = (truth <= ours[-1])[np.isfinite(truth)].mean()
                rows.append((model, name.partition("/")[0], own - flair, own - yesterday, covered))
    columns = ["model", "source", "loss_vs_flair", "loss_vs_yesterday", "share_under_q90"]
    return pd.DataFrame(rows, columns=columns)


def show(table: pd.DataFrame, *by: str) -> None:
    means = table.groupby(list(by)).mean(numeric_only=True)
    print(means.assign(**np.exp(means.filter(like="loss"))).round(3).to_string(), end="\n\n", flush=True)


if __name__ == "__main__":
    folder, models = Path(sys.argv[1]), sys.argv[2:] or ["auto", "naive", "dma", "dsp", "tcn"]
    table = scores(tables.read(str(folder / "demand.parquet"), "load").sort_values(tables.KEYS), models)
    table["seen"] = np.where(table["source"].str.startswith(TRAINED_ON), "trained on", "other")
    show(table, "model")
    show(table, "model", "seen")
    show(table[table["model"].isin(["auto", "chronos"])], "source", "model")
    for file in ("usage-jobs.parquet", "usage-vms.parquet") if "auto" in models else ():
        usage = tables.read(str(folder / file), "cpu").rename(columns={"cpu": "load"})
        show(scores(usage.sort_values(tables.KEYS), ["auto"]).assign(file=file), "file")
