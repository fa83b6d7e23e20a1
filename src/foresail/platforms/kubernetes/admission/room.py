"""Whether a DaemonSet's pod fits its node. No other node will do, and none is added for it."""

from collections.abc import Iterable

from foresail.model.cluster import Node
from foresail.model.pods import Pod, PodSpec
from foresail.model.resources import RESOURCES
from foresail.size.constraints.room import less


def fits_its_node(pod: Pod, sized: PodSpec, nodes: Iterable[Node], pods: Iterable[Pod]) -> bool:
    """Say whether the node has room for all that the pod would request beyond what it declares."""
    own = [node for node in nodes if pod.spec.rules.selects(node.facts)]
    if len(own) != 1:  # its controller names one node, which has then yet to be seen
        return False
    (node,) = own

    def takes_room(other: Pod) -> bool:
        if other.node:
            return other.node == node.name and not (other.terminating and other.owner == pod.owner)
        return other.daemon and other.spec.rules.selects(node.facts)

    free = less(node, (other.requests for other in pods if takes_room(other))).allocatable
    return all(sized.requests[key] <= free.get(key, 0) + 1e-9 for key in raised(pod.spec, sized))


def raised(declared: PodSpec, sized: PodSpec) -> list[str]:
    """Name the resources of which the sized pod requests more."""
    return [key for key in RESOURCES if sized.requests.get(key, 0) > declared.requests.get(key, 0)]
