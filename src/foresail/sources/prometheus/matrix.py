"""Series of samples, parsed without making a Python object of each sample."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from foresail.model.cluster_rules import Labels
from foresail.model.history import Floats, Ints

_SAMPLES_BEGIN = re.compile(rb'"values"\s*:\s*\[(?=\s*\[)')
_SAMPLES_END = re.compile(rb"\]\s*\]")
_TO_LINES = bytes.maketrans(b"]", b"\n")
_FIELDS = {"comma": pl.String, "time": pl.Float64, "value": pl.Float64}


class Series(NamedTuple):
    labels: Labels
    times: Floats
    """In seconds since 1970."""
    values: Floats
    """NaN where Prometheus gave NaN or an infinity."""


@dataclass(frozen=True)
class Matrix:
    """Rows of milliseconds and a value. The first `counts[0]` belong to `labels[0]`, and so on."""

    labels: Sequence[Labels]
    counts: Ints
    rows: Floats

    def __iter__(self) -> Iterator[Series]:
        for labels, rows in zip(self.labels, np.split(self.rows, self.counts.cumsum()), strict=False):
            yield Series(labels, rows[:, 0] / 1000, rows[:, 1])

    def within(self, after: float, until: float) -> "Matrix":
        """The samples of this stretch, in milliseconds, and the series that have any."""
        kept = (self.rows[:, 0] > after) & (self.rows[:, 0] <= until)
        if kept.all():
            return self
        counts = np.add.reduceat(kept, self.counts.cumsum() - self.counts, dtype=np.int64)
        labels = [labels for labels, count in zip(self.labels, counts, strict=True) if count]
        return Matrix(labels, counts[counts > 0], self.rows.compress(kept, axis=0))


def split_samples(body: bytes) -> tuple[Any, list[bytes]]:
    """The answer with a number in place of each list of samples, and those lists as lines of CSV."""
    samples: list[bytes] = []
    skeleton, at = [], 0
    while (begin := _SAMPLES_BEGIN.search(body, at)) and (end := _end_of_samples(body, begin.end())):
        skeleton += [body[at : begin.start()], b'"values":%d' % len(samples)]
        samples.append(b"," + body[begin.end() : end.start() + 1].translate(_TO_LINES, b'[" \t\r\n'))
        at = end.end()
    return json.loads(b"".join([*skeleton, body[at:]])), samples


def _end_of_samples(body: bytes, at: int) -> re.Match[bytes] | None:
    """Samples hold no brace, and finding one is far quicker than trying the pattern at every sample."""
    last = body.find(b"}", at) - 2
    return _SAMPLES_END.search(body, last if body.startswith(b'"]]', last - 1) else at)


def matrix_of(data: Any, samples: list[bytes]) -> Matrix:
    """From the `data` of an answer of any type, as `split_samples` leaves it."""
    result = [{"metric": {}, "value": data["result"]}] if data["resultType"] == "scalar" else data["result"]
    if data["resultType"] == "matrix":
        result = [one for one in result if isinstance(one.get("values"), int)]
        lines = [samples[one["values"]] for one in result]
        counts = np.array([one.count(b"\n") for one in lines], dtype=np.int64)
        table = (
            pl.read_csv(b"".join(lines), has_header=False, schema=_FIELDS)
            if lines
            else pl.DataFrame(schema=_FIELDS)
        )
        rows = np.column_stack([table["time"].to_numpy(), table["value"].to_numpy()])
    else:
        result = [one for one in result if "value" in one]
        counts = np.ones(len(result), dtype=np.int64)
        rows = np.array([one["value"] for one in result], dtype=np.float64).reshape(-1, 2)
    rows[:, 0] = np.rint(rows[:, 0] * 1000)
    rows[np.isinf(rows[:, 1]), 1] = np.nan
    return Matrix([dict(one["metric"]) for one in result], counts, rows)
