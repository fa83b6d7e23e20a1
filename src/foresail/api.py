"""The Python API. Each function does what the command of its name does, and returns its result as values."""

from foresail.decide import Decider
from foresail.jobs.parallel import on_dask
from foresail.jobs.replay import Replay, replay
from foresail.model.compiled import row_kernel
from foresail.model.errors import InputError
from foresail.model.history import History
from foresail.scale.policy import Policy, Step
from foresail.settings import Settings
from foresail.sources.settings import read_settings

__all__ = [
    "Decider",
    "History",
    "InputError",
    "Policy",
    "Replay",
    "Settings",
    "Step",
    "on_dask",
    "read_settings",
    "replay",
    "row_kernel",
]
