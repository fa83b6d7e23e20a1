"""The file that `foresail export` writes: histories, and in its metadata all else that a source knew."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from foresail.files.tables import InputTable, frame_table, is_parquet, reading
from foresail.metrics.files.columns import KEYS, LABELS
from foresail.metrics.source import MissingColumnError, Source
from foresail.model.errors import InputError
from foresail.model.history import History
from foresail.model.pods import Ref

VERSION = 1
SCOPE = "scope"
"""The column that tells the rows of a whole `workload` from those of one `container`."""

_METADATA = "foresail"
_ROWS_A_PART = 2**19


@dataclass(frozen=True)
class Exported:
    notes: list[str]
    columns: dict[str, list[str]]
    """Those that hold values, in each scope."""
    found: dict[str, dict[str, Any]]
    """Settings, by workload. Where two kinds share a name, the kind leads it."""
    objects: list[Any]
    """The cluster, as Kubernetes objects."""
    node_prices: dict[str, float] = field(default_factory=dict)
    """OpenCost's."""
    past_nodes: list[Any] = field(default_factory=list)
    """The fields of each `PastNode`."""

    def found_for(self, history: History) -> dict[str, Any]:
        return self.found.get(_with_kind(history.ref)) or self.found.get(history.name, {})

    def metadata(self) -> dict[str, str]:
        return {_METADATA: json.dumps({"version": VERSION, **asdict(self)}, separators=(",", ":"))}


def read_exported(path: Path) -> Exported | None:
    """Read an export's metadata, or return None for a file that foresail did not export."""
    with reading(path):
        text = pl.read_parquet_metadata(path).get(_METADATA) if is_parquet(path) else None
    if text is None:
        return None
    try:
        fields = json.loads(text)
        if fields.pop("version") == VERSION:
            return Exported(**fields)
    except (AttributeError, KeyError, TypeError, ValueError):
        pass
    raise InputError(f"{path} was exported by a newer foresail, or is damaged. Upgrade, or export it again.")


def rows_in_scope(path: Path, exported: Exported, *, pods: bool) -> InputTable:
    scope = "container" if pods else "workload"
    if not exported.columns[scope]:
        raise MissingColumnError(
            f"{path} holds no {'usage' if pods else 'load'}. Export a source that has it."
        )
    rows = pl.scan_parquet(path, glob=False).filter(pl.col(SCOPE) == scope)
    return frame_table(path, rows.select("timestamp", *KEYS, *LABELS, *exported.columns[scope]))


class ExportWriter:
    """Gathers histories in a folder, a few at a time, and then joins them into one file there."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.found: dict[Ref, dict[str, Any]] = {}
        self.rows = self.containers = 0
        self._columns: dict[str, dict[str, None]] = {"workload": {}, "container": {}}
        self._waiting: list[tuple[str, History]] = []
        self._parts: list[Path] = []
        self._rows_written = 0

    def add(self, history: History, *, pods: bool) -> None:
        scope = "container" if pods else "workload"
        self._waiting.append((scope, history))
        self._columns[scope] |= dict.fromkeys(history.columns)
        self.found[history.ref] = dict(history.found)
        self.rows += len(history)
        self.containers += pods
        if self.rows - self._rows_written >= _ROWS_A_PART:
            self._flush()

    def finish(self, source: Source, notes: Iterable[str]) -> Path:
        """Join the histories, with what the source knows of the cluster."""
        known = list(source.objects), dict(source.node_prices), list(source.past_nodes)
        self._flush()
        columns = {scope: list(names) for scope, names in self._columns.items()}
        namesakes = Counter(map(str, self.found))
        found = {
            _with_kind(ref) if namesakes[str(ref)] > 1 else str(ref): settings
            for ref, settings in self.found.items()
            if settings
        }
        rows = pl.concat(
            [pl.scan_parquet(part, glob=False) for part in self._parts], how="diagonal", parallel=False
        )
        path = self.folder / "whole"
        rows.sink_parquet(
            path,
            compression_level=1,
            metadata=Exported(
                list(dict.fromkeys([*notes, *source.notes])), columns, found, *known
            ).metadata(),
        )
        return path

    def _flush(self) -> None:
        if self._waiting:
            self._parts.append(self.folder / str(len(self._parts)))
            _rows(self._waiting).write_parquet(self._parts[-1], compression="lz4", statistics=False)
            self._waiting, self._rows_written = [], self.rows


def _with_kind(workload: Ref) -> str:
    return f"{workload.kind} {workload}"


def _rows(scoped: list[tuple[str, History]]) -> pl.DataFrame:
    histories = [history for _, history in scoped]
    names = [{**history.labels, "workload": history.workload, SCOPE: scope} for scope, history in scoped]
    owner = np.repeat(np.arange(len(scoped), dtype=np.uint32), [len(history) for history in histories])
    times = np.rint(np.concatenate([history.times for history in histories]) * 1000).astype(np.int64)
    values = {
        column: np.concatenate(
            [history[column] if column in history else np.full(len(history), np.nan) for history in histories]
        )
        for column in dict.fromkeys(column for history in histories for column in history.columns)
    }
    texts = {
        key: pl.Series([name.get(key) for name in names], dtype=pl.String).gather(owner)
        for key in (*KEYS, *LABELS, SCOPE)
    }
    return pl.DataFrame({"timestamp": pl.Series(times).cast(pl.Datetime("ms", "UTC")), **texts, **values})
