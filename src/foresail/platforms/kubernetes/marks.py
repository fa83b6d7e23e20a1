"""The annotations that foresail reads and writes."""

from foresail.control.protocols import says_yes
from foresail.platforms.kubernetes.api import MANAGER, Object

GROUP = "foresail.dev"
PAUSED = f"{GROUP}/paused"
"""On an Autoscaler or its target. On the Lease, it pauses the whole controller."""
ORIGINALS = f"{GROUP}/originals"
"""On a steered HPA or ScaledObject."""
SIZED = f"{GROUP}/sized"
"""On a pod: what was changed as it was admitted."""
SCOPE = f"{GROUP}/scope"
"""On the Lease."""


def annotations_of(thing: Object) -> dict[str, str]:
    return thing["metadata"].get("annotations") or {}


def is_paused(thing: Object, annotation: str = PAUSED) -> bool:
    return says_yes(annotations_of(thing).get(annotation, "no"))


def writers_of(thing: Object, *fields: str) -> str:
    """The other managers of these fields of the spec."""
    return ", ".join(sorted(managers_of(thing, *fields) - {MANAGER, ""}))


def managers_of(thing: Object, *fields: str) -> set[str]:
    return {
        one.get("manager", "")
        for one in thing["metadata"].get("managedFields", ())
        if any(f"f:{field}" in one.get("fieldsV1", {}).get("f:spec", ()) for field in fields)
    }
