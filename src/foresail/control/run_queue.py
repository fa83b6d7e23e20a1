"""A workload's run-queue latency, from the agents' histograms of its replicas."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise

from foresail.control.protocols import Replica, Sample, Workload
from foresail.model.node_usage import HISTOGRAM, WAIT_BOUNDS, Identity, wait_quantile
from foresail.sources.prometheus.client import Client
from foresail.sources.prometheus.promql import Scope, duration, one_of

RUN_QUEUE = "run_queue"
Counts = Sequence[float]
"""The waits in each bucket, over one window."""


def wants_run_queue(workload: Workload) -> bool:
    return RUN_QUEUE in workload.needs and not workload.spec.signals.run_queue


def replica_key(identity: Identity) -> str:
    """A task's ID, or `namespace/pod`."""
    return identity.task or f"{identity.namespace}/{identity.pod}"


def containers_by_replica(identities: Iterable[Identity]) -> Callable[[Workload, Replica], list[Identity]]:
    """Finds those of a replica's containers that its workload is scaled on."""
    index = defaultdict(list)
    for identity in identities:
        index[replica_key(identity)].append(identity)

    def find(workload: Workload, replica: Replica) -> list[Identity]:
        in_pod, only = index.get(f"{workload.namespace}/{replica.name}", ()), workload.spec.signals.container
        return index.get(replica.name) or [one for one in in_pod if only in (None, one.container)]

    return find


def run_queue_samples(
    workloads: Iterable[Workload], waits: Mapping[Identity, Counts | None], window: float, now: float
) -> Iterator[Sample]:
    """The P95 of all the waits of the replicas that served throughout the window.

    Starting takes much CPU, so with younger replicas counted each new one would call for the next.
    """
    containers = containers_by_replica(waits)
    for workload in workloads:
        known: list[Counts] = []
        partial = False
        for replica in workload.replicas:
            since = replica.ready_since if replica.ready else replica.started
            if replica.served and not replica.crashing and now - since >= window:
                counts = [waits[one] for one in containers(workload, replica)]
                known += filter(None, counts)
                partial |= not (counts and all(counts))
        if known:
            p95 = wait_quantile([sum(bucket) for bucket in zip(*known, strict=True)])
            yield Sample(workload.name, RUN_QUEUE, p95, window, partial)


def ask_prometheus(
    client: Client, scope: Scope, label: str, workloads: Sequence[Workload], window: float, now: float
) -> Iterator[Sample]:
    """`label` is the one that names a replica: `pod` or `task`."""
    names = {replica.name for workload in workloads for replica in workload.replicas}
    series = scope.select(f"{HISTOGRAM}_bucket", one_of(label, names))
    # A rate outlives its series by a whole window, and `and` ends it at the first failed scrape.
    rates = f"rate({series}[{duration(round(1000 * window))}]) and {series}"
    buckets: dict[Identity, dict[float, float]] = defaultdict(dict)
    for labels, rate in client.instant(f"sum by ({', '.join(Identity._fields)}, le) ({rates})", now):
        identity = Identity(*(labels.get(name, "") for name in Identity._fields))
        buckets[identity][float(labels["le"])] = rate
    yield from run_queue_samples(workloads, {key: _counts(one) for key, one in buckets.items()}, window, now)


def _counts(cumulative: Mapping[float, float]) -> Counts | None:
    totals = [cumulative.get(bound, math.nan) for bound in (*WAIT_BOUNDS, math.inf)]
    if not all(map(math.isfinite, totals)):
        return None
    return [max(0.0, upper - lower) for lower, upper in pairwise((0.0, *totals))]
