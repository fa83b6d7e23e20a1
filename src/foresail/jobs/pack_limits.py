"""The limits that every kind of packing is given: its time, and its spare servers."""

import time
from threading import Event

from foresail.model.errors import InputError
from foresail.place.plan import TimeLeft

MOST_SPARE = 1000


def countdown(seconds: float, stop: Event | None) -> TimeLeft:
    """It starts now, and runs out at once when `stop` is set."""
    deadline = time.monotonic() + seconds
    return lambda: 0.0 if stop and stop.is_set() else deadline - time.monotonic()


def check_spare(spare: int) -> None:
    if not 0 <= spare <= MOST_SPARE:
        raise InputError(f"--spare is {spare}. Give a number from 0 to {MOST_SPARE:,}.")
