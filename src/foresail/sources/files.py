"""History from Parquet and CSV files."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from foresail.model.errors import InputError
from foresail.model.history import Histories, History


@dataclass(frozen=True)
class HistoryFile:
    path: Path
    notes: Sequence[str] = ()

    @property
    def title(self) -> str:
        return self.path.name

    def read(self, required: Sequence[str], optional: Sequence[str] = (), *, pods: bool = False) -> Histories:
        parquet = self.path.suffix == ".parquet"
        table = pl.read_parquet(self.path) if parquet else pl.read_csv(self.path, try_parse_dates=True)
        if missing := [name for name in ("timestamp", "workload", *required) if name not in table.columns]:
            raise InputError(f"{self.path} has no '{missing[0]}' column. Add it.")
        columns = [name for name in (*required, *optional) if name in table.columns]
        keys = [name for name in ("workload", "namespace", "container", "pod") if name in table.columns]
        parts = table.partition_by(keys, as_dict=True)
        return [
            _on_grid(dict(zip(keys, map(str, key), strict=True)), parts[key], columns)
            for key in sorted(parts)
        ]


def _on_grid(labels: dict[str, str], rows: pl.DataFrame, columns: list[str]) -> History:
    times = rows["timestamp"].dt.epoch("ms").to_numpy()
    step = float(np.median(np.diff(np.unique(times))))
    index = np.rint((times - times.min()) / step).astype(np.int64)
    grid = np.full((len(columns), index.max() + 1), np.nan)
    grid[:, index] = rows.select(columns).to_numpy().T
    grid[np.isinf(grid)] = np.nan
    workload = labels.pop("workload")
    return History(workload, times.min() / 1000, step / 1000, dict(zip(columns, grid, strict=True)), labels)
