"""A pool's pods and the nodes on offer as arrays, so that any choice of offers is quick to simulate."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from foresail.model.cluster import Cluster, Node
from foresail.model.history import Bools, Floats, Ints
from foresail.model.pods import Pod
from foresail.model.scheduling import HOSTNAME, ZONE, PodTerm
from foresail.nodes.instance_types import InstanceType
from foresail.place.constrained.offerings import NodeOfferings
from foresail.place.constrained.relaxation import exclusive
from foresail.place.pools.autoscaler import PodsAndOffers, simulate
from foresail.place.pools.demand import PoolDemand
from foresail.place.scheduler.selector_index import SelectorIndex
from foresail.place.scheduler.starting import Group

PODS_A_PART = 1000
"""A larger pool is simulated in parts, since the work grows with pods × nodes."""
_NO_LIMIT = 2**31
_FRESH_AFTER = 21
"""Hours. A week has eight such periods, and each begins at another time of day."""
_BATCHES = (0, 0.5, 0.75)


class PoolSimulator:
    """Simulates a pool under its autoscaler.

    It keeps requests, daemons, pod and volume limits, node selectors, volumes' zones, spreads over zones, and
    the limit of one pod a node. Rules between different workloads are left out.
    """

    def __init__(
        self,
        cluster: Cluster,
        demand: PoolDemand,
        offers: Sequence[Node],
        *,
        consolidates: bool = True,
        minimum: int = 0,
    ) -> None:
        self._minimum = minimum
        self.offers, self.demand, self._consolidates = offers, demand, consolidates
        self.offerings = offerings = NodeOfferings(cluster, offers)
        self.prices = offerings.prices
        self.fits: Bools = np.array([offerings.suits(pod) for pod in demand.pods], bool).reshape(
            -1, len(offers)
        )
        """Kinds × offers."""
        room = offerings.room()
        sizes = np.array([offerings.probe.ask(pod) for pod in demand.pods]).reshape(-1, room.shape[1])
        needed = sizes.any(axis=0) | (np.arange(room.shape[1]) < 2)
        self.room, sizes, allowed = room[:, needed], sizes[:, needed], self.fits.copy()
        # A pod that fits nothing would otherwise cost nothing.
        misfits, largest = ~allowed.any(axis=1), int(self.prices.argmax())
        sizes[misfits], allowed[misfits, largest] = np.minimum(sizes[misfits], self.room[largest]), True
        rows = [row for kind in np.lexsort(-sizes[:, 1::-1].T) for row in self._by_zone(kind, allowed[kind])]
        kinds = [kind for kind, _, _ in rows]
        self._sizes = sizes[kinds]
        self._most = np.array([self._most_a_node(demand.pods[kind]) for kind in kinds], np.int64)
        self._allowed = np.array([mask for _, mask, _ in rows], bool).reshape(-1, len(offers))
        self._counts = np.array([counts for _, _, counts in rows], np.int64).reshape(-1, len(demand.counts)).T
        self._counts, self._scored = _with_fresh_starts(self._counts, np.array(kinds, np.int64))
        self._parts = max(1, math.ceil(self._counts.sum(axis=1).max() / PODS_A_PART))

    def offers_of(self, instances: Iterable[InstanceType]) -> Bools:
        names = {instance.name for instance in instances}
        return np.array([node.instance_type in names for node in self.offers], bool)

    def misfits(self) -> list[Pod]:
        """List the kinds that fit no offer."""
        return [pod for pod, fits in zip(self.demand.pods, self.fits, strict=True) if not fits.any()]

    def entangled(self) -> list[str]:
        """List the workloads that must share a node with another, or may not. The simulation ignores that."""
        pods, ruled = self.demand.pods, SelectorIndex[tuple[Pod, PodTerm]]()
        ports = defaultdict(set)
        for pod in pods:
            for term in (*pod.spec.rules.affinity, *pod.spec.rules.anti_affinity):
                if term.topology_key == HOSTNAME:
                    ruled.add(term.selector, (pod, term))
            for port in pod.spec.rules.host_ports:
                ports[port.port].add(pod.family)
        names = {name for families in ports.values() if len(families) > 1 for name in families}
        names |= {
            pod.family
            for other in pods
            for pod, term in ruled.candidates(other.spec.labels)
            if pod.family != other.family and self.offerings.probe.topology.selects((term,), other.spec)
        }
        return sorted(names)

    def holds(self, chosen: Bools) -> bool:
        """Say whether each kind fits one of these offers, in each zone that it is spread over."""
        return bool(self._allowed[:, chosen].any(axis=1).all())

    def run(self, chosen: Bools | None = None, *, quick: bool = False) -> Floats:
        """Return the nodes at each step, by offer, if only these are allowed.

        A quick run takes one part of a large pool for all of them.
        """
        offers = self._distinct(np.ones(len(self.offers), bool) if chosen is None else chosen)
        running, parts = np.zeros((len(self._counts), len(self.offers))), range(1 if quick else self._parts)
        for part in parts:
            counts = _dealt(self._counts, (np.arange(len(self._most)) + part) % self._parts, self._parts)
            kinds = counts.any(axis=0)
            given = (
                self._sizes[kinds],
                self._most[kinds],
                self._allowed[kinds][:, offers],
                self.room[offers],
                self.prices[offers],
            )
            arrays = PodsAndOffers(*map(np.ascontiguousarray, given))
            running[:, offers] += simulate(
                arrays, np.ascontiguousarray(counts[:, kinds]), consolidates=self._consolidates
            )
        running = running[self._scored] * self._parts / len(parts)
        running[:, offers[0]] += np.maximum(self._minimum - running.sum(axis=1), 0)
        return running

    def cost(self, chosen: Bools | None = None, *, quick: bool = False) -> float:
        """Return the mean price of an hour."""
        return float(self.run(chosen, quick=quick).mean(axis=0) @ self.prices)

    def _distinct(self, chosen: Bools) -> Ints:
        """List the offers by price, without any that a cheaper one equals."""
        first: dict[bytes, int] = {}
        for offer in sorted(np.flatnonzero(chosen).tolist(), key=self.prices.__getitem__):
            first.setdefault(self.room[offer].tobytes() + self._allowed[:, offer].tobytes(), offer)
        return np.array(list(first.values()), np.int64)

    def _by_zone(self, kind: int, allowed: Bools) -> Iterator[tuple[int, Bools, Ints]]:
        """Yield a kind with its offers and counts: once for each zone, if it must be spread over them."""
        rules, counts = self.demand.pods[kind].spec.rules, self.demand.counts[:, kind]
        if not any(
            term.topology_key == ZONE for term in (*rules.anti_affinity, *(s.term for s in rules.spread))
        ):
            yield kind, allowed, counts
            return
        zones = np.array([node.labels.get(ZONE, "") for node in self.offers])
        usable = np.unique(zones[allowed])
        for turn, zone in enumerate(usable):
            yield kind, allowed & (zones == zone), _dealt(counts, (kind + turn) % len(usable), len(usable))

    def _most_a_node(self, pod: Pod) -> int:
        return 1 if exclusive(Group([pod]), self.offerings) else pod.spec.rules.max_per_node or _NO_LIMIT


def _with_fresh_starts(counts: Ints, kinds: Ints) -> tuple[Ints, Bools]:
    """Empty the pool every so often, and bring its workloads back in batches. Also mark the original steps.

    Which pods happen to wait together sets a node's shape for as long as it lasts, so one draw is luck.
    """
    if len(counts) <= _FRESH_AFTER:
        return counts, np.ones(len(counts), bool)
    rows, scored = list[Ints](), list[bool]()
    for seed, period in enumerate(np.split(counts, range(_FRESH_AFTER, len(counts), _FRESH_AFTER))):
        # A kind keeps its draw whatever kinds follow it, so that two simulations of a pool compare fairly.
        arrival = np.random.default_rng(seed).random(kinds.max(initial=0) + 1)[kinds]
        rows += [*(period[0] * (arrival < share) for share in _BATCHES), *period]
        scored += [False] * len(_BATCHES) + [True] * len(period)
    return np.array(rows), np.array(scored)


def _dealt(counts: Ints, turn: Ints | int, hands: int) -> Ints:
    """Return one hand's share of each count. Those of all turns add up to it."""
    return (counts + turn) // hands
