"""The fields that must change in an object, given what Git now says."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from foresail.files.fields import Field
from foresail.files.trees import REMOVED, Changes, TreePath, at, keys_at, put, spell_path
from foresail.inventory.kubernetes.autoscalers import hpa_from
from foresail.model.errors import InputError
from foresail.model.pods import CPU, MEMORY, Container
from foresail.model.policies import Hpa
from foresail.model.units import parse_quantity
from foresail.report.edits.roots import PlacingError
from foresail.report.patches.hpa_fields import WINDOW, hpa_fields
from foresail.report.patches.patch import SIDES, Patch, ResourceField, quantity

SizePaths = Mapping[ResourceField, TreePath]
"""Where an object holds each number of a container."""
AHEAD = "review again once that is deployed"
_DOUBLING = {"type": "Percent", "value": 100, "periodSeconds": 15}
_DEFAULT_BEHAVIOR: Mapping[str, dict[str, Any]] = {
    "scaleUp": {
        "stabilizationWindowSeconds": 0,
        "selectPolicy": "Max",
        "policies": [{"type": "Pods", "value": 4, "periodSeconds": 15}, _DOUBLING],
    },
    "scaleDown": {"stabilizationWindowSeconds": 300, "selectPolicy": "Max", "policies": [_DOUBLING]},
}
"""A live HPA may show these where its manifest says nothing."""


def amount_of(text: Any) -> float | None:
    """Read a quantity. One that cannot be read, such as a variable, equals nothing."""
    try:
        return None if text is None else parse_quantity(text)
    except InputError:
        return math.nan


def same_amount(one: float | None, other: float | None) -> bool:
    return math.isclose(one or 0, other or 0, rel_tol=1e-6)


def under(block: TreePath, container: str, patch: Patch) -> SizePaths:
    """Return the paths within a block of `resources`."""
    resources = dict.fromkeys([CPU, MEMORY, *(key.resource for key in patch.sizes)])
    return {
        ResourceField(container, side, name): (*block, side, name) for side in SIDES for name in resources
    }


def drifted(tree: Any, paths: SizePaths, running: Container) -> Iterator[ResourceField]:
    """Yield the numbers that Git gives otherwise than they were measured. One that it lacks is a default."""
    for key, path in paths.items():
        if (text := at(tree, *path)) is not None and not same_amount(amount_of(text), key.of(running)):
            yield key


def size_changes(tree: Any, paths: SizePaths, patch: Patch, running: Container, *, whole: bool) -> Changes:
    """Return one container's changes. With `whole`, its other numbers are written too.

    Someone who changed a size in Git knew something that the history does not, so only a rise overwrites it.
    """
    written = {key: amount_of(at(tree, *path)) for key, path in paths.items()}
    wanted = {key: patch.sizes[key] for key in paths if key in patch.sizes}
    wanted = {key: amount for key, amount in wanted.items() if not same_amount(amount, written[key])}
    for key in drifted(tree, paths, running):
        if key in patch.sizes and key not in wanted:  # an earlier review wrote it
            continue
        related = {other: amount for other, amount in wanted.items() if other.resource == key.resource}
        cuts = any(amount and not amount >= (written[other] or math.inf) for other, amount in related.items())
        if cuts or patch.changes_hpa or (key in wanted and math.isnan(written[key] or 0)):
            raise _ahead(key, at(tree, *paths[key]), key.of(running))
    for key, amount in wanted.items():
        # The manifests that were reviewed may be these very files, and only the history knows what ran.
        ran, present = patch.enough.get(key), written[key]
        if ran and present and amount and amount < present and not same_amount(ran, present):
            raise _ahead(key, at(tree, *paths[key]), ran)
    after = written | wanted
    for key in wanted:
        request, limit = (after[key._replace(side=side)] for side in SIDES)
        if request and limit and request > limit:
            raise PlacingError(f"its {key.resource} request would exceed the limit that Git has; {AHEAD}")
    if whole and wanted:
        wanted = {key: key.of(running) for key in paths if written[key] is None and key.of(running)} | wanted
    return {paths[key]: _spelt(key.resource, amount, paths[key], tree) for key, amount in wanted.items()}


def _ahead(key: ResourceField, written: object, ran: float | None) -> PlacingError:
    measured = quantity(key.resource, ran) or "none"
    return PlacingError(f"Git has {written} for {key}, where {measured} ran; {AHEAD}")


def _spelt(resource: str, amount: float | None, path: TreePath, tree: Any) -> Any:
    if amount is None:
        return REMOVED
    # Bare, a whole number of cores would no longer be text, which an annotation and many schemas need.
    if resource == CPU and ("annotations" in path or str(at(tree, *path)).endswith("m")):
        return f"{round(1000 * amount)}m"
    return quantity(resource, amount)


def hpa_changes(tree: Any, patch: Patch) -> Changes:
    """Return the changes to an HPA, in the file's own API version and order of metrics."""
    assert patch.hpa
    measured, written = patch.hpa, read_hpa(tree)
    places = {(metric.type, metric.name, metric.container): at for at, metric in enumerate(written.metrics)}
    targets, shares = {}, dict[int, set[float]]()
    for place, metric in enumerate(measured.metrics):
        there = places.get((metric.type, metric.name, metric.container))
        if there is not None and written.metrics[there].target_type == metric.target_type:
            shares[there] = {metric.target, patch.hpa_targets.get(place, metric.target)}
            if place in patch.hpa_targets:
                targets[there] = patch.hpa_targets[place]
    moved = {key.resource for key in patch.sizes if key.side == "requests"}
    known = all(
        any(same_amount(metric.target, target) for target in shares.get(place, ()))
        for place, metric in enumerate(written.metrics)
        if metric.name in moved or (patch.changes_hpa and metric.name in (CPU, MEMORY))
    )
    if patch.tuned:
        known &= written.min in (measured.min, patch.hpa_min) and written.max == measured.max
        # The values were proved under the behavior that ran, apart from a window that is among them.
        proved = put(measured.document, WINDOW, patch.hpa_window) if patch.hpa_window else measured.document
        known &= _behavior(tree) in (_behavior(measured.document), _behavior(proved))
    if not known or len(targets) < len(patch.hpa_targets):
        raise PlacingError(f"HPA {measured.name} in Git is not the one that ran; {AHEAD}")
    changes: dict[TreePath, Any] = {}
    for path, value in hpa_fields(replace(patch, hpa=written, hpa_targets=targets)).items():
        if "behavior" in path and at(tree, "apiVersion") in ("autoscaling/v1", "autoscaling/v2beta1"):
            raise PlacingError(f"HPA {measured.name} needs autoscaling/v2 for {spell_path(path)}")
        if "metrics" in path and not at(tree, "spec", "metrics"):
            default = {"type": "Resource", "resource": {"name": CPU, "target": {"type": "Utilization"}}}
            changes[path[:2]] = [put(default, path[3:], value)]
        elif str(at(tree, *path)) != str(value):
            changes[path] = value
    return changes


def _behavior(hpa: Any) -> dict[str, Any]:
    """Return an HPA's rules as the API server keeps them, which respells a tolerance too."""
    behavior = {}
    for direction, defaults in _DEFAULT_BEHAVIOR.items():
        stated = keys_at(hpa, "spec", "behavior", direction)
        rules = defaults | {key: rule for key, rule in stated.items() if rule is not None}
        behavior[direction] = rules | {"tolerance": round(amount_of(rules.get("tolerance")) or 0, 6)}
    return behavior


def read_hpa(tree: Any) -> Hpa:
    try:
        return hpa_from(Field(tree, "its HPA in Git"))
    except InputError as error:
        raise PlacingError(str(error).rstrip(".")) from None
