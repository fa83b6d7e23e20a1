"""The nodes that a plan's pods need, hour by hour."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from foresail.jobs.plan_setup import WEEK_SHAPE, Setup
from foresail.jobs.plan_workload import WorkloadPlan
from foresail.model.cluster import Cluster, Node
from foresail.model.cluster_pods import CPU, MEMORY, Resources
from foresail.model.orders import DEFAULT_SERVER, ServerType
from foresail.model.units import GIB, HOUR, MONTH
from foresail.place.fleet import is_running
from foresail.place.needs import Need, nodes_needed

PODS_TO_PACK = 60_000
"""Over all hours together."""
USUAL_PRICES = {CPU: 0.032, MEMORY: 0.004 / GIB}
"""Dollars an hour for a core and for a byte: about what large clouds charge on demand."""


@dataclass(frozen=True)
class Fleet:
    nodes: float
    monthly_cost: float


@dataclass(frozen=True)
class NodePlan:
    """Each stage includes those before it, so that no saving is counted twice."""

    today: Fleet
    repacked: Fleet
    """Today's requests and counts, at their peak, packed well."""
    planned: Fleet
    """The planned requests and counts, at their peak. These nodes suffice all week."""
    following: Fleet
    """The mean over the day, if a node autoscaler follows `hourly`."""
    hourly: Sequence[int]
    """Nodes in each hour of the day, in UTC, on the weekday on which that hour is heaviest."""
    removable: Sequence[str]
    """Present nodes that can go for good, in the order in which to drain them."""
    stays: Mapping[str, str]
    unplaced: Mapping[str, str]
    """Pods that fit no node, and why."""
    real: bool
    """Whether these are the cluster's own nodes, rather than servers of a given type."""
    prices_assumed: bool

    @property
    def saving(self) -> float:
        """Money a month. Only nodes that can go count, never requests freed."""
        return self.today.monthly_cost - self.planned.monthly_cost


def plan_nodes(
    cluster: Cluster, workloads: Sequence[WorkloadPlan], servers: Sequence[ServerType], price: float | None
) -> NodePlan | None:
    """None if no pod requests anything, since the scheduler would then put them anywhere."""
    if not is_running(cluster):
        known = {workload.ref for workload in cluster.workloads}
        new = [one.advice.workload for one in workloads if one.advice.workload.ref not in known]
        cluster = replace(cluster, workloads=(*cluster.workloads, *new))
    known = {workload.ref for workload in cluster.workloads}
    workloads = [one for one in workloads if one.advice.workload.ref in known]
    if not any(one.planned.pod.requests for one in workloads):
        return None
    real = bool(cluster.nodes) and not servers
    sizes = [one.allocatable for one in (cluster.nodes if real else servers or [DEFAULT_SERVER])]
    names = [one.advice.workload.id for one in workloads]

    def packer(requests: Mapping[str, Mapping[str, Resources]]) -> Callable[[tuple[int, ...]], Need]:
        return lambda counts: nodes_needed(
            cluster, requests=requests, replicas=dict(zip(names, counts, strict=True)), servers=servers
        )

    def fleet(nodes: Sequence[Node]) -> Fleet:
        return Fleet(len(nodes), sum(_price(node, price) for node in nodes) * MONTH / HOUR)

    repacked = packer({})(max(_heaviest([one.today for one in workloads], sizes))[1])
    pack = packer({one.advice.workload.id: one.advice.requests for one in workloads if one.advice.changed})
    present = max(len(cluster.pods), sum(workload.replicas for workload in cluster.workloads))
    hours = _fewer(_heaviest([one.planned for one in workloads], sizes), present)
    needs = {counts: pack(counts) for counts in dict.fromkeys(hours)}
    peak = max(needs.values(), key=lambda need: (len(need.unplaced), need.needed))
    through = [fleet(needs[counts].plan.remaining) for counts in hours]
    # A snapshot taken off peak, under a node autoscaler, has fewer nodes than today's peak takes.
    today = repacked.plan.remaining if repacked.added or not cluster.nodes else cluster.nodes
    return NodePlan(
        today=fleet(today),
        repacked=fleet(repacked.plan.remaining),
        planned=fleet(peak.plan.remaining),
        following=Fleet(*np.mean([(one.nodes, one.monthly_cost) for one in through], axis=0).tolist()),
        hourly=[int(one.nodes) for one in through],
        removable=peak.removable,
        stays=peak.stays,
        unplaced={str(one.pod.owner or one.pod.id): one.reason for one in peak.unplaced},
        real=real,
        prices_assumed=price is None and any(node.price is None for node in (*today, *peak.plan.remaining)),
    )


def _heaviest(setups: Sequence[Setup], sizes: Sequence[Resources]) -> list[tuple[float, tuple[int, ...]]]:
    """For each hour of the day, the fill and the counts of the weekday that then fills the most nodes."""
    counts = np.array([setup.hourly for setup in setups])
    fill = np.zeros(WEEK_SHAPE)
    for resource in (CPU, MEMORY):
        if room := sum(size.get(resource, 0) for size in sizes):
            requests = [setup.pod.requests.get(resource, 0) / room for setup in setups]
            fill = np.maximum(fill, np.tensordot(requests, counts, 1))
    return [
        (float(fill[day, hour]), tuple(counts[:, day, hour].astype(int).tolist()))
        for hour, day in enumerate(fill.argmax(axis=0))
    ]


def _fewer(hours: Sequence[tuple[float, tuple[int, ...]]], present: int) -> list[tuple[int, ...]]:
    """The counts to pack for each hour. In a large cluster, hours of like fill share the heaviest's."""
    ranked = sorted(set(hours), reverse=True)
    packings = max(3, PODS_TO_PACK // max(1, present, sum(ranked[0][1])))
    width = math.ceil(len(ranked) / packings)
    return [ranked[ranked.index(hour) // width * width][1] for hour in hours]


def _price(node: Node, price: float | None) -> float:
    if node.price is not None:
        return node.price
    if price is not None:
        return price
    return sum(node.allocatable.get(resource, 0) * each for resource, each in USUAL_PRICES.items())
