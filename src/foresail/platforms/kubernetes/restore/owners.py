"""The workloads that pods belong to."""

import re

from foresail.clients.kubernetes.api import Api, Object, Resource, key_of
from foresail.platforms.kubernetes.lease import NAME
from foresail.platforms.kubernetes.pods import PODS
from foresail.platforms.kubernetes.state import KINDS
from foresail.platforms.kubernetes.targets import ONLY_SIZED


def owner_of(thing: Object) -> str | None:
    """The path of the workload that controls this object, if it is of a kind that has a pod template."""
    for owner in thing["metadata"].get("ownerReferences", ()):
        known = (KINDS | ONLY_SIZED).get(owner["kind"]) == owner["apiVersion"] and re.fullmatch(
            NAME, owner["name"]
        )
        if known and owner.get("controller"):
            resource = Resource(owner["apiVersion"], f"{owner['kind'].lower()}s")
            return resource.path(key_of(thing)[0], owner["name"])
    return None


def next_template(api: Api, pod: str) -> Object | None:
    """The spec of the pod that would replace this one. None if its workload is going, or is at zero."""
    thing, path = None, owner_of(api.get(PODS.path(api.namespace, pod)))
    while path:  # an old ReplicaSet is at zero during a rollout, so only the topmost counts
        thing = api.get(path)
        path = owner_of(thing)
    if not thing or "deletionTimestamp" in thing["metadata"] or not thing["spec"].get("replicas", 1):
        return None
    spec: Object | None = thing["spec"].get("template", {}).get("spec")
    return spec
