"""Saving a source as one Parquet file, from which every command gives the same result."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from foresail.jobs.parallel import Progress
from foresail.jobs.writing import writing
from foresail.model.errors import InputError
from foresail.model.history import Histories, History
from foresail.sources.columns import USAGE_COLUMNS, WORKLOAD_COLUMNS
from foresail.sources.exported import Writer
from foresail.sources.opening import SourceLike, open_source
from foresail.sources.source import MissingColumnError, Source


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


def export(source: SourceLike, path: str | Path, *, progress: Progress | None = None) -> Export:
    """Write all that the source knows: each workload's history, each container's, and the present cluster."""
    opened, path = open_source(source), Path(path)
    check_name(path)
    notes: dict[str, None] = {}
    with writing(path), tempfile.TemporaryDirectory(prefix=".foresail-", dir=path.parent) as folder:
        writer = Writer(Path(folder))
        for pods, histories in _both_scopes(opened):
            for history in _counted(histories, progress):
                writer.add(history, pods=pods)
            notes |= dict.fromkeys(opened.notes)
        objects = list(getattr(opened, "objects", ()))
        writer.finish(list(notes), objects).replace(path)
    return Export(
        opened.title, path, len(writer.found), writer.containers, writer.rows, len(objects), list(notes)
    )


def _both_scopes(source: Source) -> Iterator[tuple[bool, Histories]]:
    """A source may have only load or only usage, but must have one."""
    containers = None
    with suppress(MissingColumnError):
        containers = source.read((), USAGE_COLUMNS, pods=True)
        yield True, containers
    with suppress(*([] if containers is None else [MissingColumnError])):
        yield False, source.read((), (*WORKLOAD_COLUMNS, *USAGE_COLUMNS))


def _counted(histories: Histories, progress: Progress | None) -> Iterator[History]:
    for done, history in enumerate(histories, start=1):
        yield history
        if progress:
            progress(done, len(histories))
