"""What a pod's requests cost: their share of the nodes that it runs on."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from foresail.model.cluster import Node
from foresail.model.pods import Pod, Ref, Resources
from foresail.nodes.prices import monthly, usual_price


class Rates:
    """Shares each node's price among its CPU, memory and GPUs, in the proportions of the usual rates.

    Args:
        nodes: Each with its price. Without any, the usual rates apply.
        pods: They show where each workload runs. One that has none pays the mean of all nodes.
    """

    def __init__(self, nodes: Sequence[Node], pods: Sequence[Pod] = ()) -> None:
        usual = {node.name: usual_price(node.allocatable) for node in nodes if not node.serverless}
        paid = {node.name: node.price or 0.0 for node in nodes if usual.get(node.name)}
        self._mean = sum(paid.values()) / sum(usual.values()) if paid else 1.0
        self._by_node = {node.name: paid.get(node.name, 0) / (usual.get(node.name) or 1) for node in nodes}
        factors = defaultdict(list)
        for pod in pods:
            if pod.node in self._by_node:
                factors[pod.owner].append(self._by_node[pod.node])
        self._by_owner = {owner: fmean(own) for owner, own in factors.items()}

    def of_workload(self, workload: Ref, requests: Resources) -> float:
        """Return the monthly cost of these requests, where the workload runs."""
        return monthly(self._by_owner.get(workload, self._mean) * usual_price(requests))

    def of_pod(self, pod: Pod) -> float:
        """Return the monthly cost of a pod's requests on its node."""
        return monthly(self._by_node.get(pod.node or "", self._mean) * usual_price(pod.requests))
