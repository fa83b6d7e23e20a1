"""Where the sizes go of containers that no manifest holds: an operator's, and injected ones."""

import re
from collections.abc import Iterator
from typing import Any

from foresail.config.editing import PROXIES, OperatorField
from foresail.files.trees import TreePath, parse_path, text_at
from foresail.model.cluster import Workload
from foresail.model.pods import CPU, MEMORY
from foresail.report.patches.patch import SIDES, ResourceField


def annotations_of(container: str) -> dict[ResourceField, str]:
    """Return the pod annotations that size an injected container."""
    prefix, *endings = PROXIES[container]
    keys = (ResourceField(container, side, resource) for side in SIDES for resource in (CPU, MEMORY))
    return {key: prefix + ending for key, ending in zip(keys, endings, strict=True)}


def resource_names(field: OperatorField, workload: Workload) -> Iterator[str]:
    """Yield every name that the resource behind a workload could have."""
    if not field.workload:
        yield workload.owner.name if workload.owner else ""
        return
    words = workload.name.split("-")
    yield from {"-".join(words[start:end]) for end in range(len(words) + 1) for start in range(end)}


def path_in(field: OperatorField, resource: Any, name: str, workload: Workload) -> TreePath | None:
    """Return the path of a container's sizes, if this resource makes the workload under this name."""
    if not field.workload:
        return parse_path(field.path)
    pattern = ""
    for place, piece in enumerate(re.split(r"\{([^}]*)\}", field.workload)):
        if place % 2 and piece != "part":
            piece = name if piece == "name" else text_at(resource, "metadata", "labels", piece)
        pattern += "(?P<part>.+)" if place % 2 and piece == "part" else re.escape(piece)
    if not (found := re.fullmatch(pattern, workload.name)):
        return None
    return parse_path(field.path.replace("{part}", found.groupdict().get("part", "")))
