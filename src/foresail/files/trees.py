"""Paths into parsed YAML, and the values that they lead to."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any

from foresail.files.documents import parse_yaml
from foresail.model.errors import InputError


@dataclass(frozen=True)
class Named:
    """The item of a list that has this `name`."""

    name: str


class Marker(Enum):
    INSIDE = "the YAML that a text holds"
    APPEND = "a new item at the end of a list"
    REMOVED = "the value that takes a key away"


INSIDE, APPEND, REMOVED = Marker
TreePath = tuple[Any, ...]
"""Keys, places in lists, `Named` items, `INSIDE` and `APPEND`."""
Changes = Mapping[TreePath, Any]


def at(tree: Any, *path: Any) -> Any:
    """Return the value at a path, or None."""
    for step in path:
        if step is INSIDE:
            tree = inside(tree)
        elif isinstance(tree, list):
            tree = None if (place := place_in(tree, step)) is None else tree[place]
        else:
            tree = tree.get(step) if isinstance(tree, Mapping) else None
    return tree


def items_at(tree: Any, *path: Any) -> list[Any]:
    """Return the list at a path. Anything else counts as an empty one."""
    return found if isinstance(found := at(tree, *path), list) else []


def keys_at(tree: Any, *path: Any) -> dict[Any, Any]:
    """Return the mapping at a path. Anything else counts as an empty one."""
    return found if isinstance(found := at(tree, *path), dict) else {}


def text_at(tree: Any, *path: Any) -> str:
    return "" if (found := at(tree, *path)) is None else str(found)


def holds(tree: Any, path: TreePath) -> bool:
    """Say whether a path is written, even as null."""
    parent = at(tree, *path[:-1])
    return at(tree, *path) is not None or (isinstance(parent, dict) and bool(path) and path[-1] in parent)


def depth_in(tree: Any, path: TreePath) -> int:
    """Count the steps of a path that lead to something."""
    return next((depth for depth in range(len(path)) if at(tree, *path[: depth + 1]) is None), len(path))


def inside(text: object) -> Any:
    """Parse the YAML that a text holds, or return None."""
    try:
        return next(iter(parse_yaml(text, "", strict=False)), None) if isinstance(text, str) else None
    except InputError:
        return None


def place_in(items: list[Any], step: object) -> int | None:
    if isinstance(step, Named):
        return next((place for place, item in enumerate(items) if at(item, "name") == step.name), None)
    return step if isinstance(step, int) and step < len(items) else None


def put(tree: Any, path: TreePath, value: Any) -> Any:
    """Return a copy of the tree with a value at a path. A text that the path enters is left parsed."""
    if not path:
        return value
    if value is REMOVED and not holds(tree, path):
        return tree
    step, rest = path[0], path[1:]
    if step is INSIDE:
        return put(inside(tree) if isinstance(tree, str) else tree, rest, value)
    if step is APPEND or isinstance(step, Named | int):
        items = list(items_at(tree))
        if (place := place_in(items, step)) is None:
            return [*items, put({"name": step.name} if isinstance(step, Named) else None, rest, value)]
        items[place] = put(items[place], rest, value)
        return items
    changed = keys_at(tree) | {step: put(at(tree, step), rest, value)}
    return {key: child for key, child in changed.items() if child is not REMOVED}


def changed(tree: Any, changes: Changes) -> Any:
    for path, value in changes.items():
        tree = put(tree, path, value)
    return tree


def merged(weak: Any, strong: Any) -> Any:
    """Lay one tree over another as Helm does: mappings are merged, and anything else replaces."""
    if not (isinstance(weak, dict) and isinstance(strong, dict)):
        return strong
    return weak | {key: merged(weak.get(key), value) for key, value in strong.items()}


def walk(tree: Any, path: TreePath = ()) -> Iterator[tuple[TreePath, Any]]:
    """Yield every value with its path, parents first."""
    yield path, tree
    for step, child in tree.items() if isinstance(tree, dict) else enumerate(items_at(tree)):
        yield from walk(child, (*path, step))


def differences(wanted: Any, found: Any, path: TreePath = ()) -> Iterator[TreePath]:
    """Yield the paths at which two trees differ. Empty is the same as absent, and 2 as "2"."""
    if wanted == found:
        return
    if isinstance(wanted, dict | list) and isinstance(found, str):
        found = inside(found) or found
    if isinstance(wanted, dict | None) and isinstance(found, dict | None):
        for key in keys_at(wanted) | keys_at(found):
            yield from differences(at(wanted, key), at(found, key), (*path, key))
    elif isinstance(wanted, list) and isinstance(found, list) and len(wanted) == len(found):
        for place, pair in enumerate(zip(wanted, found, strict=True)):
            yield from differences(pair[0], pair[1], (*path, place))
    elif str(wanted) != str(found):
        yield path


def parse_path(text: str) -> TreePath:
    """Read a path such as `spec.containers[web].resources`. A backslash keeps a dot within a key."""
    steps = re.findall(r"\[([^]]*)\]|((?:\\.|[^.[\\])+)", text)
    return tuple(
        key.replace("\\", "") if key else int(item) if item.isdecimal() else Named(item)
        for item, key in steps
    )


def spell_path(path: TreePath) -> str:
    """The reverse of `parse_path`."""
    steps = (
        "." + step.replace(".", "\\.") if isinstance(step, str) else f"[{getattr(step, 'name', step)}]"
        for step in path
        if not isinstance(step, Marker)
    )
    return "".join(steps).removeprefix(".")
