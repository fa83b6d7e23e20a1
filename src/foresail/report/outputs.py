"""Files that a command writes: all of them whole, or none."""

import os
import shutil
import signal
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from foresail.commands.writing import writing
from foresail.model.errors import InputError
from foresail.model.history import Floats
from foresail.report.terminal import printable

TABLE_SUFFIXES = (".parquet", ".csv")
ROWS_IN_MEMORY = 2_000_000


class Outputs:
    """Stages each file beside its target, and moves all into place on `commit`, or if the block ends well."""

    def __init__(self, *inputs: Path | None) -> None:
        self._inputs = {path.resolve() for path in inputs if path}
        self._taken = set(self._inputs)
        self._staged: dict[Path, Path] = {}
        self._removed: list[Path] = []
        self._rewritten: dict[Path, Path] = {}
        """A copy of each file of the user's that is replaced."""
        self._messages: list[str] = []
        self._committing = False

    def __enter__(self) -> Self:
        self._earlier_handler = signal.signal(signal.SIGTERM, self._terminate)
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            if not failure:
                self.commit()
        finally:
            self._discard()
            signal.signal(signal.SIGTERM, self._earlier_handler)

    def commit(self) -> None:
        """Move the files into place, and only then print what was to be said of them."""
        self._committing = True
        self._move()
        self._discard()
        self._committing = False
        while self._messages:
            print(printable(self._messages.pop(0)), file=sys.stderr)

    def remove(self, path: Path) -> None:
        self._removed.append(path)

    def say(self, message: str) -> None:
        """Print a message on standard error, once the files are in place."""
        self._messages.append(message)

    def _move(self) -> None:
        try:
            # The user's files go first, so that no summary is left of edits that were taken back.
            for target in sorted(self._staged, key=lambda target: target not in self._rewritten):
                if (staged := self._staged[target]).exists():
                    with writing(target):
                        staged.replace(target)
            for path in self._removed:
                with writing(path):
                    path.unlink(missing_ok=True)
        except (InputError, KeyboardInterrupt):
            # A size must not stay changed without its HPA's target.
            for target, earlier in self._rewritten.items():
                if not self._staged[target].exists():
                    earlier.replace(target)
            raise

    def _discard(self) -> None:
        for staged in self._staged.values():
            shutil.rmtree(staged.parent, ignore_errors=True)
        self._staged, self._removed, self._rewritten = {}, [], {}

    def _terminate(self, number: int, _: object) -> None:
        """End at once, as the signal would. An exception would wait for the workers' threads."""
        try:
            if self._committing:
                self._move()
        finally:
            self._discard()
            os._exit(128 + number)

    def claim(self, path: Path | None, *, table: bool = False) -> None:
        """Check that the file can be written, before any long work."""
        if path is None:
            return
        if table and path.suffix.lower() not in TABLE_SUFFIXES:
            raise InputError(
                f"{path}: a table is written as Parquet or CSV. End its name in .parquet or .csv."
            )
        target = path.resolve()
        if target in self._taken:
            raise InputError(f"{path} is already an input or output of this command. Choose another name.")
        if target.exists() and not target.is_file():
            raise InputError(f"{path} is not a plain file. Name a file to write.")
        with writing(path):
            target.parent.mkdir(parents=True, exist_ok=True)
            # It is listed before it exists, so that a signal cannot leave it behind.
            self._staged[target] = target.parent / f".foresail-{uuid.uuid4().hex[:8]}" / target.name
            self._staged[target].parent.mkdir()
        self._taken.add(target)

    def text(self, path: Path, pieces: Iterable[str]) -> None:
        with writing(path), self.stage(path).open("w", encoding="utf-8") as file:
            file.writelines(pieces)

    def rewrite(self, path: Path, earlier: bytes, data: bytes) -> None:
        """Replace a file of the user's, which may be an input too. It keeps its mode."""
        target = path.resolve()
        self._taken -= {target} & self._inputs
        staged = self.stage(path)
        with writing(path):
            if target.read_bytes() != earlier:
                raise InputError(f"{path} changed while it was being edited. Run the command again.")
            self._rewritten[target] = Path(shutil.copy2(target, staged.with_name(f"{staged.name}.earlier")))
            staged.write_bytes(data)
            shutil.copymode(target, staged)

    def table(self, path: Path, table: pl.DataFrame | pl.LazyFrame) -> None:
        """Write a table as parquet or CSV, by the file's extension."""
        staged, rows = self.stage(path, table=True), table.lazy()
        with writing(path):
            if path.suffix.lower() == ".parquet":
                rows.sink_parquet(staged)
            else:
                # A spreadsheet would run a name such as =1+1, unless an apostrophe leads it.
                text = pl.col(pl.String, pl.Categorical).cast(pl.String).str.replace(r"^'*[=+\-@\t\r]", "'$0")
                rows.with_columns(text).sink_csv(staged, datetime_format="%Y-%m-%dT%H:%M:%S%.fZ")

    @contextmanager
    def growing_table(self, path: Path) -> Iterator[Callable[[pl.DataFrame], None]]:
        """A function that adds rows to the table, which waits on disk so that it need not fit in memory."""
        folder = self.stage(path, table=True).parent
        waiting: list[pl.DataFrame] = []
        parts: list[Path] = []
        rows_waiting = 0

        def add(rows: pl.DataFrame) -> None:
            nonlocal rows_waiting
            if rows_waiting >= ROWS_IN_MEMORY:
                parts.append(folder / f".part-{len(parts)}")
                with writing(path):
                    _join(waiting).write_parquet(parts[-1], compression="lz4", statistics=False)
                waiting.clear()
                rows_waiting = 0
            waiting.append(rows)
            rows_waiting += len(rows)

        yield add
        pieces = [*(pl.scan_parquet(part, glob=False) for part in parts), _join(waiting).lazy()]
        self.table(path, pl.concat(pieces, how="diagonal", parallel=False))

    def stage(self, path: Path, *, table: bool = False) -> Path:
        """Where to write the file meanwhile."""
        if path.resolve() not in self._staged:
            self.claim(path, table=table)
        return self._staged[path.resolve()]


def timed_rows(times: Floats, names: Mapping[str, str], **columns: ArrayLike) -> pl.DataFrame:
    """One workload's rows: `timestamp`, its names, then the columns."""
    stamps = pl.Series("timestamp", np.rint(times * 1000).astype(np.int64)).cast(pl.Datetime("ms", "UTC"))
    constants = [pl.lit(text, pl.Categorical).alias(column) for column, text in names.items()]
    return pl.DataFrame({"timestamp": stamps, **columns}).select("timestamp", *constants, *columns)


def _join(tables: list[pl.DataFrame]) -> pl.DataFrame:
    """Concatenate tables. Some workloads may have a name column, such as `namespace`, that others lack."""
    return pl.concat(tables or [pl.DataFrame()], how="diagonal")
