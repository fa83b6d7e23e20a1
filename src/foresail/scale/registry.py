"""Policies by name."""

import functools
from importlib.metadata import entry_points
from pkgutil import resolve_name

from foresail.model.errors import InputError, suggest
from foresail.scale.policy import Policy

ENTRY_POINTS = "foresail.policies"
BUILT_IN = {
    "auto": "foresail.scale.auto:Auto",
    "hpa": "foresail.scale.hpa:Hpa",
    "fixed": "foresail.scale.fixed:Fixed",
    "threshold": "foresail.scale.threshold:Threshold",
    "dma": "foresail.scale.dma:Dma",
    "dsp": "foresail.scale.dsp:Dsp",
    "queue": "foresail.scale.queue:QueuePolicy",
    "pid": "foresail.scale.pid:Pid",
}


@functools.cache
def find_policy(name: str) -> type[Policy]:
    """A built-in policy, or one that an installed package registers."""
    known = BUILT_IN
    if name not in known:
        known = {point.name: point.value for point in entry_points(group=ENTRY_POINTS)} | BUILT_IN
    if name not in known:
        raise InputError(f"There is no policy '{name}'. {suggest(name, known)}")
    policy = resolve_name(known[name])
    if not (isinstance(policy, type) and issubclass(policy, Policy)):
        raise InputError(f"Policy '{name}' is {known[name]}. Make that a subclass of foresail.api.Policy.")
    return policy
