"""Which pool a node belongs to, and whether a node autoscaler runs it."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from foresail.model.cluster import Cluster, Node
from foresail.model.history import Floats
from foresail.model.node_pools import NodePool, PastNode
from foresail.model.pods import CPU, MEMORY
from foresail.model.scheduling import ZONE, label
from foresail.model.units import GIB
from foresail.nodes.labels import type_of

KARPENTER_LABELS = ("karpenter.sh/nodepool", "karpenter.sh/provisioner-name")
POOL_LABELS = (
    *KARPENTER_LABELS,
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "agentpool",
    "kops.k8s.io/instancegroup",
    "doks.digitalocean.com/node-pool",
    "lke.linode.com/pool-id",
    "k8s.scaleway.com/pool-name",
    "worker.gardener.cloud/pool",
    "ibm-cloud.kubernetes.io/worker-pool-name",
    "alibabacloud.com/nodepool-id",
    "hypershift.openshift.io/nodePool",
    "nodepool",
    "node-pool",
    "pool",
)
_POOL_IN_ID = re.compile(
    r"azure:.*/aks-([a-z0-9]+)-\d+-vmss/|gce:.*/(gke-[^/]+)-[0-9a-f]{8}-[a-z0-9]{4}$", re.IGNORECASE
)
"""AKS names a scale set, and GKE an instance, after its pool."""
NodeAutoscaler = Literal["karpenter", "cluster-autoscaler"]
"""Any that resizes a group of like nodes counts as the Cluster Autoscaler."""
_PERIODS = 84
"""A week's nodes are counted in periods of two hours, which a rolling upgrade's extra node rarely fills."""


class Billed(NamedTuple):
    node: Node
    share: float = 1
    """Of the time for which it is paid."""


@dataclass(frozen=True)
class Pool:
    name: str
    nodes: Sequence[Node]
    """Those that are there now. An autoscaled pool may have none."""
    billed: Sequence[Billed]
    """Those or, under an autoscaler, the ones that ran."""
    autoscaler: NodeAutoscaler | None = None
    node_pool: NodePool | None = None
    measured: bool = False
    """Whether `billed` comes from the history."""
    fewest: float = math.inf
    """The fewest nodes that it had for any length of time, if that is known."""

    def minimum(self, spare: int) -> int:
        """Count the nodes that it keeps in any case: one in each zone, and one more than the spare."""
        zones = len({node.labels.get(ZONE) for node in self.nodes})
        wanted = min(max(zones, spare + 1), len(self.nodes), self.fewest)
        return 0 if self.autoscaler == "karpenter" else int(wanted)


def hourly_cost(billed: Iterable[Billed]) -> float:
    return math.fsum((node.price or 0.0) * share for node, share in billed)


def pools_of(cluster: Cluster, past: Sequence[PastNode] = ()) -> list[Pool]:
    """Group the machines into pools, with the nodes that each has had."""
    present = {node.name: node for node in cluster.nodes}
    alike = {_size(node): node for node in cluster.nodes}
    now: defaultdict[str, list[Node]] = defaultdict(list)
    ran: defaultdict[str, list[tuple[Node, PastNode]]] = defaultdict(list)
    for node in cluster.nodes:
        if not node.serverless:
            now[pool_of(node)].append(node)
    for run in past:
        node = Node(run.name, run.allocatable, run.labels)
        if run.name in present and _size(present[run.name]) == _size(node):
            node = present[run.name]
        elif not named_pool(node):
            node = alike.get(_size(node), node)  # kube-state-metrics exports no labels by default
        if not node.serverless and (named_pool(node) or node.name in present):
            ran[pool_of(node)].append((node, run))
    installed = any("cluster-autoscaler" in workload.name for workload in cluster.workloads)
    node_pools = {node_pool.name: node_pool for node_pool in cluster.node_pools}
    pools = []
    for name in {**now, **ran}:
        nodes, runs = now[name], ran[name]
        first = nodes[0] if nodes else runs[0][0]
        node_pool = node_pools.get(name)
        changes = np.sign(np.diff(counts := _counts([run for _, run in runs])))
        comes_and_goes = min((changes > 0).sum(), (changes < 0).sum()) >= 2
        autoscaler: NodeAutoscaler | None = None
        if label(first.labels, *KARPENTER_LABELS):
            autoscaler = None if node_pool and node_pool.static else "karpenter"
        elif comes_and_goes or (installed and named_pool(first) and (changes.any() or not runs)):
            autoscaler = "cluster-autoscaler"
        if autoscaler and runs:
            billed = [Billed(node, run.until - run.since) for node, run in runs]
            pools.append(Pool(name, nodes, billed, autoscaler, node_pool, measured=True, fewest=counts.min()))
        elif nodes:
            pools.append(Pool(name, nodes, list(map(Billed, nodes)), autoscaler, node_pool))
    return pools


def pool_of(node: Node) -> str:
    """Name a node's pool as its provider does, or else by its type or size, and its taints."""
    if name := named_pool(node):
        return name
    size = "{:g} cores, {} GiB".format(*_size(node))
    devices = sorted(key for key, amount in node.allocatable.items() if "/" in key and amount)
    taints = sorted(str(taint) for taint in node.lasting_taints if taint.effect != "PreferNoSchedule")
    return ", ".join([type_of(node) or size, *devices, *taints])


def named_pool(node: Node) -> str:
    """Return the pool that a label or the provider id names, if either does."""
    in_id = _POOL_IN_ID.match(node.provider_id)
    return label(node.labels, *POOL_LABELS) or (in_id[1] or in_id[2] if in_id else "")


def _size(node: Node) -> tuple[float, int]:
    """Return its cores and GiB, roughly, since machines of one model differ by a few MiB of memory."""
    return round(node.allocatable.get(CPU, 0), 1), round(node.allocatable.get(MEMORY, 0) / GIB)


def _counts(runs: Sequence[PastNode]) -> Floats:
    """Count the nodes in each period, by the median of five moments."""
    moments = (np.arange(5 * _PERIODS) + 0.5) / (5 * _PERIODS)
    begun, ended = (
        np.searchsorted(sorted(getattr(run, end) for run in runs), moments) for end in ("since", "until")
    )
    return np.asarray(np.median((begun - ended).reshape(_PERIODS, 5), axis=1))
