"""What a Kubernetes object's metadata says: its name, its controller and its labels."""

from foresail.files.fields import Field
from foresail.model.pods import Ref
from foresail.model.scheduling import Labels


def identity(thing: Field) -> tuple[str, str]:
    """Its name and namespace."""
    metadata = thing["metadata"]
    name = metadata["name"] or metadata["generateName"] or metadata["name"].needed()
    return name.text(), metadata["namespace"].text("default")


def ref_of(kind: str, thing: Field) -> Ref:
    name, namespace = identity(thing)
    return Ref(kind, namespace, name)


def controller_of(thing: Field) -> Ref | None:
    metadata = thing["metadata"]
    for owner in metadata["ownerReferences"]:
        if owner["controller"].flag():
            return Ref(owner["kind"].text(), metadata["namespace"].text("default"), owner["name"].text())
    return None


def marks_of(thing: Field) -> Labels:
    """Its labels and annotations together, for the conventions that accept either. A label wins."""
    return thing["metadata"]["annotations"].labels() | thing["metadata"]["labels"].labels()
