"""What is not known of where pods may go, and the cautious cluster that is planned in its place."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

from foresail.model.cluster import Aspect, Cluster
from foresail.model.pods import CPU, MEMORY, Pod, PodSpec, Ref
from foresail.model.scheduling import Requirement, Selector, Toleration
from foresail.nodes.pools import pool_of

CHOICE_OF_NODE: frozenset[Aspect] = frozenset({"node selectors", "tolerations", "affinity"})
PLACEMENT: frozenset[Aspect] = CHOICE_OF_NODE | {"volumes", "budgets"}
UNSIZED = "it has neither requests nor measured usage, so the room that it needs is not known"
UNREAD = "its operator's resource was not read, so where it may go is not known"
POOL = "foresail.dev/pool"
"""The label by which `confined` keeps a pod in its pool."""


def unseen_rules(cluster: Cluster) -> list[Aspect]:
    """What the source did not show, and a pod's move depends on."""
    return sorted(cluster.unknown & PLACEMENT)


def unseen_pods(cluster: Cluster) -> list[str]:
    """The unread resources of which no pod was read either."""
    owners = {str(pod.owner) for pod in cluster.pods} if cluster.unread else ()
    return [name for name in cluster.unread if name not in owners]


def is_sized(spec: PodSpec) -> bool:
    return bool(spec.requests.get(CPU) or spec.requests.get(MEMORY))


def pinned(cluster: Cluster) -> Cluster:
    """Return the cluster with each running pod held on its node, if its size or its operator's wishes are not
    known.
    """
    known = {workload.ref for workload in cluster.workloads}

    def held(pod: Pod) -> Pod:
        if pod.pinned or pod.daemon or not pod.node:
            return pod
        if not is_sized(pod.spec):
            return replace(pod, pinned=UNSIZED)
        return replace(pod, pinned=UNREAD) if cluster.unread and pod.owner not in known else pod

    return replace(cluster, pods=tuple(map(held, cluster.pods)))


def confined(cluster: Cluster) -> Cluster:
    """Return the cluster with the rules that were not seen replaced by what the present placement proves to
    be allowed.

    A pod stays in the pool where it runs, and tolerates the taints that it runs under. A StatefulSet's pods
    that have a node each keep a node each.
    """
    if not cluster.unknown & CHOICE_OF_NODE:
        return cluster
    pools = {node.name: pool_of(node) for node in cluster.nodes}
    taints = {node.name: node.lasting_taints for node in cluster.nodes}
    hosts: defaultdict[Ref | None, list[str]] = defaultdict(list)
    for pod in cluster.pods:
        if pod.node in pools and not pod.daemon:
            hosts[pod.owner].append(pod.node)
    apart = {
        owner
        for owner, names in hosts.items()
        if "affinity" in cluster.unknown and owner and owner.kind == "StatefulSet"
        if len(set(names)) == len(names) > 1
    }

    def as_on(spec: PodSpec, owner: Ref | None, names: Collection[str]) -> PodSpec:
        within = Selector((Requirement(POOL, "In", tuple(sorted({pools[name] for name in names}))),))
        borne = dict.fromkeys(taint for name in names for taint in taints[name])
        rules = replace(
            spec.rules,
            nodes=tuple(selector & within for selector in spec.rules.nodes),
            tolerations=(*spec.rules.tolerations, *(Toleration(t.key, t.value, t.effect) for t in borne)),
            max_per_node=1 if owner in apart else spec.rules.max_per_node,
        )
        return replace(spec, rules=rules)

    def kept_in_pool(pod: Pod) -> Pod:
        names = [pod.node] if pod.node in pools else pod.owner and hosts.get(pod.owner)
        return replace(pod, spec=as_on(pod.spec, pod.owner, names)) if names and not pod.daemon else pod

    return replace(
        cluster,
        nodes=tuple(replace(node, labels={**node.labels, POOL: pools[node.name]}) for node in cluster.nodes),
        pods=tuple(map(kept_in_pool, cluster.pods)),
        workloads=tuple(
            replace(workload, template=as_on(workload.template, workload.ref, hosts[workload.ref]))
            if workload.ref in hosts
            else workload
            for workload in cluster.workloads
        ),
    )
