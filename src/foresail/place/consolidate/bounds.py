"""The least that a cluster's nodes could cost and still hold its pods, and which would then go."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from foresail.model.history import Floats
from foresail.model.pods import Pod
from foresail.model.scheduling import HOSTNAME, PodTerm, Taint
from foresail.place.consolidate.drain import belongs_to_node
from foresail.place.placer import Placer


def anti_affinity_bound(placer: Placer) -> int:
    """The most nodes that are held apart by any one anti-affinity between pods of a kind."""
    holders: defaultdict[PodTerm, set[str]] = defaultdict(set)
    for binding in placer.bindings.values():
        for term in () if belongs_to_node(binding.pod) else binding.pod.spec.rules.anti_affinity:
            if term.topology_key == HOSTNAME and placer.topology.selects((term,), binding.pod.spec):
                holders[term].add(binding.node)
    return max(map(len, holders.values()), default=0)


class Totals:
    """What the pods ask for in all, and what each node could give them, by slot."""

    def __init__(self, placer: Placer, pending: Sequence[Pod] = ()) -> None:
        pods = [
            binding.pod for binding in placer.bindings.values() if not belongs_to_node(binding.pod)
        ] + list(pending)
        asks = [placer.ask(pod) for pod in pods]
        table = self.table = placer.table
        load = np.zeros_like(table.used)
        for binding in placer.bindings.values():
            if not belongs_to_node(binding.pod):
                load[binding.slot, : len(binding.ask)] += binding.ask
        alike: dict[object, tuple[Pod, Floats]] = {}
        self.demand = np.zeros(len(table.resources))
        for pod, ask in zip(pods, asks, strict=True):
            self.demand[: len(ask)] += ask
            _, amount = alike.setdefault(pod.spec.rules.tolerations, (pod, np.zeros_like(self.demand)))
            amount[: len(ask)] += ask
        # A tainted node has room only for the pods that tolerate it, however large it is.
        welcome: dict[tuple[Taint, ...], Floats] = {}
        self.room = np.zeros_like(load)
        for slot, node in table.nodes.items():
            if node.taints not in welcome:
                amounts = [
                    amount for pod, amount in alike.values() if not pod.spec.rules.untolerated(node.taints)
                ]
                welcome[node.taints] = np.sum(amounts, axis=0)
            free = np.fmax(table.capacity[slot] - table.used[slot], 0)
            self.room[slot] = load[slot] + np.fmin(free, welcome[node.taints])

    def least_cost(self, staying: Collection[str], fewest: int = 0) -> float:
        """Bound the cost of any nodes that hold the pods, given these among them and at least so many."""
        nodes, forced = self.table.nodes, np.zeros(len(self.room), bool)
        forced[[self.table.slots[name] for name in staying]] = True
        prices = np.array([nodes[slot].cost if slot in nodes else 0 for slot in range(len(self.room))])
        free = ~forced & (prices > 0)
        lacking, room = self.demand - self.room[forced].sum(0), self.room[free]
        gained = np.cumsum(-np.sort(-room, axis=0), axis=0)
        more = max(np.where(lacking > 0, (gained < lacking).sum(0) + 1, 0).max(), fewest - len(staying))
        bounds = [np.sort(prices[free])[:more].sum()]
        # Each resource alone is bought at its best prices, with a part of the last node.
        for amounts, wanted in zip(room.T, lacking, strict=True):
            order = np.argsort(-amounts / prices[free])[: np.count_nonzero(amounts)]
            bounds.append(
                np.interp(wanted, [0, *amounts[order].cumsum()], [0, *prices[free][order].cumsum()])
            )
        return float(prices[forced].sum() + max(bounds))

    def dispensable(self, order: Iterable[str]) -> list[str]:
        """The nodes that totals alone would let go, taken in this order."""
        spare, names = self.room.sum(0) - self.demand, []
        for name in order:
            if ((left := spare - self.room[self.table.slots[name]]) >= 0).all():
                spare = left
                names.append(name)
        return names
