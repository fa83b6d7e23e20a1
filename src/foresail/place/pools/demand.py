"""Which pool each workload runs in, and the pods that a pool must hold through the week."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from foresail.model.cluster import Cluster, Node, Workload
from foresail.model.history import Floats, Ints
from foresail.model.pods import Pod, PodSpec, Ref
from foresail.model.scheduling import HOSTNAME, ZONE
from foresail.nodes.history import Pool
from foresail.nodes.labels import describes_type
from foresail.nodes.pools import POOL_LABELS, pool_of
from foresail.place.consolidate.bursts import next_pod
from foresail.place.consolidate.drain import belongs_to_node
from foresail.place.fleet import is_running
from foresail.place.scheduler.starting import grouped

Homes = Mapping[Ref, Mapping[str, float]]
"""The share of each workload's pods that each pool runs."""


@dataclass(frozen=True, eq=False)
class PoolDemand:
    pods: Sequence[Pod]
    """One of each kind."""
    counts: Ints
    """Steps × kinds."""

    def beside(self, pods: Sequence[Pod]) -> Self:
        """Add kinds that do not run, and that the pool must be able to take."""
        return replace(self, pods=[*self.pods, *pods], counts=np.pad(self.counts, ((0, 0), (0, len(pods)))))


def homes_of(cluster: Cluster, pools: Sequence[Pool]) -> Homes:
    """Find where each workload's pods run or, if it has none on a node, the pool that would take them."""
    pool_names = {node.name: pool_of(node) for node in cluster.nodes}
    hosts: defaultdict[Ref, Counter[str]] = defaultdict(Counter)
    for pod in cluster.pods:
        if pod.owner and pod.node in pool_names and not belongs_to_node(pod):
            hosts[pod.owner][pool_names[pod.node]] += 1
    homes = {ref: {name: count / own.total() for name, count in own.items()} for ref, own in hosts.items()}
    running = is_running(cluster)
    for workload in cluster.workloads:
        finished = running and workload.kind == "Job" and not cluster.pods_of(workload)
        if not (workload.ref in homes or workload.daemon or finished):
            welcome, pool = max(
                ((_welcome(pool, workload.template), pool) for pool in pools),
                key=lambda pair: (pair[0], bool(pair[1].autoscaler), len(pair[1].billed)),
                default=(0, None),
            )
            homes[workload.ref] = {pool.name: 1.0} if welcome and pool else {}
    return homes


def demand_of(cluster: Cluster, pool: str, homes: Homes, replicas: Mapping[Ref, Floats] | None) -> PoolDemand:
    """List a pool's kinds of pod with their counts.

    Args:
        cluster: Its pods show the sizes, and the counts of the workloads that `replicas` lacks.
        pool: Its name.
        homes: From `homes_of`.
        replicas: At each step, by workload. They may be fractions, such as for a job that seldom runs.
            None counts only the pods that are on its nodes.
    """
    nodes = {node.name for node in cluster.nodes if pool_of(node) == pool}
    groups = grouped((pod for pod in cluster.pods if pod.node in nodes and not belongs_to_node(pod)), cluster)
    here = Counter(pod.owner for group in groups for pod in group.pods)
    kinds = [(group.first, len(group.pods) / here[group.first.owner], len(group.pods)) for group in groups]
    kinds += [
        (next_pod(workload), 1.0, 0 if workload.batch or replicas is None else workload.replicas)
        for workload in cluster.workloads
        if pool in homes.get(workload.ref, ()) and workload.ref not in here
    ]
    replicas = replicas or {}
    counts = np.zeros((max(map(len, replicas.values()), default=1), len(kinds)))
    for kind, (pod, share, now) in enumerate(kinds):
        counts[:, kind] = now
        if pod.owner and pod.owner in replicas:
            counts[:, kind] = homes[pod.owner].get(pool, 0) * share * replicas[pod.owner]
    # Carrying each step's remainder to the next keeps the mean.
    whole = np.diff(np.floor(counts.cumsum(axis=0) + 0.5), axis=0, prepend=0).astype(np.int64)
    return PoolDemand([pod for pod, _, _ in kinds], whole)


def without_pools(cluster: Cluster, pools: Collection[str], homes: Homes) -> Cluster:
    """Return the cluster without these pools' nodes, and without their share of each workload."""
    if not pools:
        return cluster
    gone = {node.name for node in cluster.nodes if pool_of(node) in pools}

    def stays(pod: Pod) -> bool:
        return pod.node not in gone if pod.node else share_outside(pools, homes, pod.owner) == 1

    def held(pod: Pod) -> Pod:
        across_nodes = any(term.topology_key != HOSTNAME for term in pod.spec.rules.terms)
        if across_nodes and share_outside(pools, homes, pod.owner) < 1 and not pod.pinned:
            return replace(pod, pinned="it is spread together with pods of an autoscaled pool")
        return pod

    def rest(workload: Workload) -> Workload | None:
        share = share_outside(pools, homes, workload.ref)
        return replace(workload, replicas=math.ceil(workload.replicas * share)) if share else None

    return replace(
        cluster,
        nodes=tuple(node for node in cluster.nodes if node.name not in gone),
        pods=tuple(map(held, filter(stays, cluster.pods))),
        workloads=tuple(filter(None, map(rest, cluster.workloads))),
    )


def share_outside(pools: Collection[str], homes: Homes, workload: Ref | None) -> float:
    """Return the share of a workload's pods that none of these pools runs."""
    own = homes.get(workload, {}) if workload else {}
    return round(1 - sum(share for name, share in own.items() if name in pools), 9)


def _welcome(pool: Pool, spec: PodSpec) -> int:
    """Rate a pool for a pod: 2 if one of its nodes could run it, 1 if a node of another type might, or 0."""

    def rate(node: Node) -> int:
        if spec.rules.untolerated(node.lasting_taints):
            return 0
        roomy = all(amount <= node.allocatable.get(key, 0) for key, amount in spec.requests.items())
        if roomy and spec.rules.selects(node.facts):
            return 2
        return pool.autoscaler == "karpenter" and any(
            all(
                requirement.matches(node.facts) or describes_type(requirement.key) or requirement.key == ZONE
                for requirement in selector.requirements
            )
            for selector in spec.rules.nodes
        )

    if pool.nodes:
        return max(map(rate, pool.nodes))
    # The taints of nodes that have gone are not known, so only a pod that names their pool counts.
    named = (one for selector in spec.rules.nodes for one in selector.requirements if one.operator == "In")
    return 2 * any(one.key in POOL_LABELS and pool.name in one.values for one in named)
