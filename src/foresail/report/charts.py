"""Plotly traces, small enough that a thousand workloads fit on one page."""

import base64
import math
from collections.abc import Sequence
from html import escape
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from foresail.model.history import Floats
from foresail.report.document import Trace

BLUE, ORANGE, GREEN, PURPLE, RED, GREY = "#1f6feb", "#e8850c", "#1a9460", "#8957e5", "#d1342f", "#8b949e"
PALETTE = (BLUE, ORANGE, GREEN, PURPLE, "#0aa5b5", "#c2459b", "#8a6d1d", "#57606a")
POINTS = 1000


def timeline(
    name: str,
    start: float,
    step: float,
    values: Floats,
    colour: str,
    *,
    keep: Literal["max", "min"] = "max",
    points: int = POINTS,
    **style: Any,
) -> Trace:
    """A line over time. A long series keeps each stretch's extreme, so that no peak is smoothed away."""
    width = math.ceil(len(values) / points) or 1
    thinned = (np.fmax if keep == "max" else np.fmin).reduceat(values, np.arange(0, len(values), width))
    line = {"color": colour, "width": 1.3, **style.pop("line", {})}
    axis = {"x0": start * 1000, "dx": step * width * 1000}
    return {"name": escape(name), "mode": "lines", **axis, "y": _packed(thinned), "line": line, **style}


def curve(
    name: str, x: ArrayLike, y: ArrayLike, colour: str, labels: Sequence[str] = (), **style: Any
) -> Trace:
    """Points joined by a line, each with a label to hover over."""
    points = {"x": np.asarray(x).tolist(), "y": np.asarray(y).tolist(), "text": list(map(escape, labels))}
    return {"name": escape(name), "mode": "lines+markers", **points, "line": {"color": colour}, **style}


def bars(name: str, labels: Sequence[str], heights: ArrayLike, colour: str, **style: Any) -> Trace:
    points = {"x": list(map(escape, labels)), "y": _packed(heights)}
    return {"type": "bar", "name": escape(name), **points, "marker": {"color": colour}, **style}


def _packed(values: ArrayLike) -> dict[str, str]:
    """Plotly's typed array, with the digits that no screen can show cleared so that it compresses well."""
    bits = (np.ascontiguousarray(values, "<f4").view("<u4") + 0x800) & 0xFFFFF000
    return {"dtype": "f4", "bdata": base64.b64encode(bits.tobytes()).decode()}
