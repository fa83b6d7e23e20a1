"""Durations, shares and Kubernetes quantities, to and from text."""

import math
import re
from datetime import UTC, datetime
from decimal import Decimal

from foresail.model.errors import InputError

MINUTE, HOUR, DAY, WEEK = 60, 3600, 86400, 604800
MONTH = 730 * HOUR
KIB, MIB, GIB = 2**10, 2**20, 2**30

_NUMBER = r"(?:[0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})"
_SECONDS = {"w": WEEK, "d": DAY, "h": HOUR, "ms": 1e-3, "m": MINUTE, "s": 1, "us": 1e-6}
_DURATION_PART = re.compile(rf"({_NUMBER}) *({'|'.join(_SECONDS)}) *")
_SHARE = re.compile(rf"({_NUMBER}(?:e-[0-9]{{1,2}})?) *(%?)")
_FACTORS = {
    **{suffix: Decimal(1000) ** power for power, suffix in enumerate([*"num", "", *"kMGTPE"], start=-3)},
    **{f"{prefix}i": Decimal(1024) ** power for power, prefix in enumerate("KMGTPE", start=1)},
}
_QUANTITY = re.compile(rf"(\+?{_NUMBER})(?:([eE][+-]?[0-9]{{1,2}})|({'|'.join(_FACTORS)}))")


def parse_duration(value: str | float) -> float:
    """Seconds from `90`, `300ms`, `5m` or `1h30m`."""
    text = str(value).strip().lower()
    if re.fullmatch(rf"{_NUMBER}(?:e-[0-9]{{1,2}})?", text):
        return float(text)
    if not re.fullmatch(f"(?:{_DURATION_PART.pattern})+", text):
        raise InputError(f"'{value}' is not a duration. Write it like 300ms, 90s, 5m, 1h30m or 14d.")
    return sum(float(amount) * _SECONDS[unit] for amount, unit in _DURATION_PART.findall(text))


def parse_share(value: str | float) -> float:
    """A fraction from `1%` or `0.01`. A bare 1 or more could be either, so it is refused."""
    match = _SHARE.fullmatch(str(value).strip())
    if not match:
        raise InputError(f"'{value}' is not a share. Write it like 1% or 0.01.")
    number, percent = Decimal(match[1]), match[2]
    if not percent and number >= 1:
        raise InputError(f"'{value}' could be a share or a percentage. Write {number:g}% for a percentage.")
    return float(number / 100 if percent else number)


def parse_quantity(value: str | float) -> float:
    """Cores or bytes from a Kubernetes quantity such as `250m`, `1.5Gi` or `1e9`."""
    match = _QUANTITY.fullmatch(str(value).strip())
    if not match:
        raise InputError(f"'{value}' is not a quantity. Write it like 250m, 2, 512Mi or 1.5G.")
    return float(Decimal(match[1] + (match[2] or "")) * _FACTORS[match[3] or ""])


def format_duration(seconds: float) -> str:
    """A duration in the largest unit that keeps it readable, such as `7.3 h`."""
    for minimum, size, unit in ((2 * DAY, DAY, "d"), (HOUR, HOUR, "h"), (MINUTE, MINUTE, "min"), (1, 1, "s")):
        if seconds >= minimum:
            return f"{round(seconds / size, 1):g} {unit}"
    return f"{seconds * 1000:.3g} ms" if seconds else "0 s"


def format_day(seconds: float) -> str:
    """The date in UTC of a time in seconds since 1970."""
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d}"


def format_share(share: float) -> str:
    """A percentage with two or three digits, such as `0.42%`."""
    if math.isnan(share):
        return "unknown"
    return f"{share:.0%}" if abs(share) >= 0.1 else f"{float(f'{100 * share:.2g}'):g}%"


def format_risk(risk: float) -> str:
    """A risk as a share and as time, since 1% sounds smaller than seven hours."""
    return (
        f"{format_share(risk)} ({format_duration(risk * MONTH)} a month)" if risk > 0 else format_share(risk)
    )


def format_cores(cores: float) -> str:
    """Cores as a quantity, rounded up to a millicore."""
    millicores = math.ceil(round(cores * 1000, 6))
    return f"{millicores}m" if millicores % 1000 else str(millicores // 1000)


def format_bytes(size: float) -> str:
    """Bytes as a quantity, rounded up to a mebibyte."""
    mebibytes = math.ceil(round(size / MIB, 9))
    return f"{mebibytes}Mi" if mebibytes % 1024 else f"{mebibytes // 1024}Gi"
