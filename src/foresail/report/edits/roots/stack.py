"""Swarm stacks: a stack file, and the override that goes with it."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from foresail.files.fields import Field
from foresail.files.trees import REMOVED, Changes, Named, TreePath, at, holds, keys_at, put, text_at
from foresail.inventory.swarm.compose import stacks_of
from foresail.inventory.swarm.stack import services_from
from foresail.model.errors import InputError
from foresail.model.pods import CPU, MEMORY, Ref
from foresail.model.units import MIB, parse_quantity
from foresail.report.edits.checkout import Scratch
from foresail.report.edits.roots import ObjectKey, PlacingError, Root, Way, in_file, ways_in
from foresail.report.patches.patch import quantities
from foresail.report.patches.stack import SIDES

_TASK = ("spec", "template", "spec", "containers", Named("task"))
_KEYS = {CPU: "cpus", MEMORY: "memory"}


class StackRoot(Root):
    """Renders each service in the shape of a workload with one container, so the rest treats both alike."""

    def __init__(self, original: Scratch, files: Sequence[Path]) -> None:
        super().__init__(original, original.checkout.title(files[-1]))
        self._layers = [in_file(self.checkout, file) for file in files]
        self._services = {
            str(name): service
            for layer in self._layers
            for name, service in keys_at(layer.tree(original), "services").items()
        }
        extended = (at(service, "extends", "file") for service in self._services.values())
        self.inputs = [
            *{*files, *filter(None, (self.checkout.find(files[0].parent, name) for name in extended))}
        ]

    def may_hold(self, ref: Ref) -> bool:
        return bool(self._service_of(ref))

    def named(self, ref: Ref) -> list[ObjectKey]:
        return [key for key in self.before if key.name == self._service_of(ref)]

    def container(self, key: ObjectKey, name: str) -> TreePath | None:
        return _TASK

    def ways(self, key: ObjectKey, changes: Changes) -> list[Way]:
        deploy, top = ("services", key.name, "deploy"), self._layers[-1]
        spots = []
        for path, value in changes.items():
            sizing = path != ("spec", "replicas")
            field = (
                (*deploy, "resources", SIDES[path[-2]], _KEYS[path[-1]]) if sizing else (*deploy, "replicas")
            )
            # Docker replaces `reservations` and `limits` whole, so the last file that has one decides it.
            block = field[:-1] if sizing else field
            setting = [layer for layer in self._layers if holds(layer.tree(self.original), block)]
            layer = setting[-1] if setting and setting[-1].own else top
            written = text_at(layer.tree(self.original), *field)
            if "$" in written:
                raise PlacingError(f"{layer.title} takes {field[-1]} from a variable")
            if sizing and layer not in setting:
                present = keys_at(self.before[key], *path[:-1])
                others = (name for name in _KEYS if name in present and (*path[:-1], name) not in changes)
                spots += [(layer, (*block, _KEYS[name]), _spelt(name, present[name], "")) for name in others]
            spots.append((layer, field, _spelt(path[-1], value, written) if sizing else value))
        return ways_in(spots)

    def _service_of(self, ref: Ref) -> str:
        """Docker puts the stack's name and an underscore before a service's."""
        names = (name for name in self._services if f"_{ref.name}".endswith(f"_{name}"))
        return max(names, key=len, default="")

    def _render(self, scratch: Scratch) -> Iterable[Any]:
        scratch.provide(self.inputs)
        files = [Field(layer.tree(scratch), str(scratch.path(layer.file))) for layer in self._layers]
        try:
            stack = stacks_of(files, ())[-1]
        except InputError:
            raise PlacingError(f"{self.title} is no whole stack; check it with docker stack config") from None
        return [tree for name in keys_at(stack.value, "services") for tree in _as_workload(stack, name)]


def _as_workload(stack: Field, name: str) -> Iterator[Any]:
    service = stack.value["services"][name]
    tree: Any = {"kind": "Service", "metadata": {"name": name}}
    try:
        (workload,) = services_from(Field(stack.value | {"services": {name: service}}, ""))
    except InputError:  # it needs a variable, and must not keep the other services from changing
        yield tree | {"rest": service}
        return
    (container,) = workload.template.containers
    sizes = {side: quantities(getattr(container, side)) for side in SIDES}
    rest = put(put(service, ("deploy", "resources"), REMOVED), ("deploy", "replicas"), REMOVED)
    tree |= {"rest": rest, "spec": {"replicas": workload.replicas}}
    yield put(tree, _TASK, {"name": _TASK[-1].name, "image": container.image, "resources": sizes})


def _spelt(resource: str, quantity: Any, written: str) -> str:
    """Spell a Kubernetes quantity for Docker, in the style of what is written. Zero is no limit."""
    amount = 0 if quantity is REMOVED else parse_quantity(quantity)
    if resource == CPU:
        return f"{amount:g}"
    unit = "m" if re.search("[a-z]", written) and written.islower() else "M"
    return str(math.ceil(amount)) if amount % MIB else f"{amount // MIB:.0f}{unit}"
