"""Saving a source as one Parquet file, from which every command gives the same result."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from foresail.commands.parallel import Progress
from foresail.commands.writing import writing
from foresail.files.tables import reading
from foresail.metrics.files.columns import HEALTH_COLUMNS, USAGE_COLUMNS, WORKLOAD_COLUMNS
from foresail.metrics.files.exported import SCOPE, ExportWriter, read_exported
from foresail.metrics.opening import SourceLike, open_source
from foresail.metrics.source import MissingColumnError, Source
from foresail.model.errors import InputError
from foresail.model.history import Histories, History


@dataclass(frozen=True)
class Export:
    source: str
    path: Path
    workloads: int
    containers: int
    """Each pod's are counted."""
    rows: int
    objects: int
    """Those of the present cluster: its nodes, pods, workloads and so on."""
    notes: Sequence[str]


def check_name(path: Path) -> None:
    if path.suffix.lower() != ".parquet":
        raise InputError(f"{path}: only Parquet can hold an export. End the name in .parquet.")


def export(
    source: SourceLike, path: str | Path, *, overwrite: bool = False, progress: Progress | None = None
) -> Export:
    """Write all that a source knows to one file: histories of workloads and containers, and the cluster.

    Args:
        source: A file, a Prometheus URL, a source or `History` values. None is the generated sample.
        path: The Parquet file to write.
        overwrite: Replace the file even if it holds history that the new one lacks.
        progress: Called with the workloads done and their total.

    Example:
        >>> written = export(None, "sample.parquet")
        >>> written.path.name
        'sample.parquet'
    """
    opened, path = open_source(source), Path(path)
    check_name(path)
    notes: dict[str, None] = {}
    with writing(path), tempfile.TemporaryDirectory(prefix=".foresail-", dir=path.parent) as folder:
        writer = ExportWriter(Path(folder))
        for pods, histories in _both_scopes(opened):
            for history in _counted(histories, progress):
                writer.add(history, pods=pods)
            notes |= dict.fromkeys(opened.notes)
        written = writer.finish(opened, notes)
        notes |= dict.fromkeys(opened.notes)
        if not overwrite:
            check_nothing_lost(path, written)
        written.replace(path)
    return Export(
        opened.title,
        path,
        len(writer.found),
        writer.containers,
        writer.rows,
        len(opened.objects),
        list(notes),
    )


def check_nothing_lost(old: Path, new: Path) -> None:
    """Refuse to replace a file with an export that lacks some of it."""
    if not (old.is_file() and old.stat().st_size):
        return
    earlier, later = read_exported(old), read_exported(new)
    if not (earlier and later):
        lost = "something other than an export"
    else:
        lost = (
            "a cluster that this export lacks" if earlier.objects and not later.objects else _lost(old, new)
        )
    if lost:
        raise InputError(f"{old} holds {lost}. Choose another --output, or pass --overwrite.")


def _lost(old: Path, new: Path) -> str:
    """History that only the old file has, if any. Prometheus may well have forgotten it by now."""
    kept = _extents(new)
    for key, (first, last, counts) in sorted(_extents(old).items()):
        new_first, new_last, new_counts = kept.get(key, (last, first, {}))
        fewer = any(count > new_counts.get(column, 0) for column, count in counts.items())
        if fewer or new_first > first or new_last < last:
            return f"history of {'/'.join(filter(None, key[1:]))} that this export lacks"
    return ""


def _extents(path: Path) -> dict[tuple[str, ...], tuple[int, int, dict[str, int]]]:
    """For each scope and workload, its first and last time, and how many values each column has."""
    time, keys = pl.col("timestamp").dt.epoch("ms"), pl.col(SCOPE, "namespace", "workload").fill_null("")
    counts = pl.struct(pl.selectors.float().is_not_nan().sum())
    with reading(path):
        rows = pl.scan_parquet(path, glob=False).group_by(keys)
        extents = rows.agg(first=time.min(), last=time.max(), counts=counts).collect(engine="streaming")
    return {row[:3]: row[3:] for row in extents.rows()}


def _both_scopes(source: Source) -> Iterator[tuple[bool, Histories]]:
    """Yield a source's load and then its usage.

    A source may have only load or only usage, but must have one.
    """
    containers = None
    with suppress(MissingColumnError):
        containers = source.read((), (*USAGE_COLUMNS, *HEALTH_COLUMNS), pods=True)
        yield True, containers
    with suppress(*([] if containers is None else [MissingColumnError])):
        yield False, source.read((), (*WORKLOAD_COLUMNS, *USAGE_COLUMNS))


def _counted(histories: Histories, progress: Progress | None) -> Iterator[History]:
    for done, history in enumerate(histories, start=1):
        yield history
        if progress:
            progress(done, len(histories))
