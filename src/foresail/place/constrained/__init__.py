"""Packing pods that have rules onto the fewest or cheapest nodes, with no regard to where they are now."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from foresail.model.cluster import Cluster, Node
from foresail.model.orders import ServerType
from foresail.model.pods import Pod
from foresail.model.scheduling import HOSTNAME
from foresail.place.consolidate.bounds import Totals, anti_affinity_bound
from foresail.place.consolidate.drain import Drainer, belongs_to_node
from foresail.place.consolidate.emptying import (
    FIRST,
    FRUITLESS_TRIES,
    Strategy,
    empty_nodes,
    ranked,
    strategies,
)
from foresail.place.constrained.offerings import NodeOfferings
from foresail.place.constrained.relaxation import draft, relaxed
from foresail.place.constrained.standby import standbys
from foresail.place.fleet import instance, missing_pods, prototypes
from foresail.place.packing import quick, solve
from foresail.place.placer import Placer
from foresail.place.plan import Plan, TimeLeft, Unplaced
from foresail.place.scheduler.starting import Group, Hints, Starter, grouped, hardest_first, positions
from foresail.place.validate import validate

ROUNDS = 8
"""A new node is a new domain for every spread, so pods are started afresh whenever the nodes change."""


def pods_to_pack(cluster: Cluster) -> list[Pod]:
    """List the pods to pack: all but daemons and what runs on a control plane that is closed to others."""
    closed = {node.name for node in cluster.nodes if node.kept and node.taints}
    present = (pod for pod in cluster.pods if not belongs_to_node(pod) and pod.node not in closed)
    return [*present, *missing_pods(cluster)]


def supply_of(cluster: Cluster, servers: Sequence[ServerType]) -> NodeOfferings:
    return NodeOfferings(cluster, prototypes(servers, cluster) if servers else None)


def pack_pods(
    cluster: Cluster,
    servers: Sequence[ServerType] = (),
    time_left: TimeLeft | None = None,
    *,
    spare: int = 0,
    improved: Callable[[Plan], None] | None = None,
) -> Plan:
    """Pack the pods onto servers of these types, or else onto the cluster's own nodes. The plan is validated.

    Without `time_left` there is one try and no search.
    """
    pods, offerings = pods_to_pack(cluster), supply_of(cluster, servers)
    search = _Repacking(offerings, grouped(pods, cluster), improved)
    plan = search.run(time_left)
    if spare:
        unused = {node.name for node in cluster.nodes} - {node.name for node in plan.nodes}
        standby, exposed = standbys(plan, offerings, spare, unused if offerings.pool else None)
        bound = plan.bound + min(spare, len(standby)) * float(offerings.prices.min())
        plan = replace(plan, standby=standby, exposed=exposed, bound=bound)
    plan = plan if offerings.pool else _numbered(plan, offerings)
    validate(plan, cluster, Counter(pod.id for pod in pods))
    return plan


def zone_seeds(groups: Sequence[Group], offerings: NodeOfferings, nodes: Sequence[Node]) -> list[Node]:
    """A node in each zone that a spread could use. Without one the zone would not count, and the spread
    would hold in a single zone, which is not what it is for."""
    seeds: list[Node] = []
    for group in groups:
        keys = {spread.term.topology_key for spread in group.first.spec.rules.spread} - {HOSTNAME}
        suits = offerings.suits(group.first) if keys else ()
        for key in sorted(keys):
            have = {n.labels.get(key) for n in (*nodes, *seeds) if suits[offerings.offer_of(n) or 0]}
            for node in offerings.candidates(group.first, ()):
                if node.labels[key] not in have:
                    have.add(node.labels[key])
                    seeds.append(node)
    return seeds


@dataclass(frozen=True)
class _Layout:
    plan: Plan
    hints: Hints
    failed: frozenset[Group]

    @property
    def rank(self) -> tuple[int, float]:
        return len(self.plan.unplaced), round(self.plan.cost, 9)


class _Repacking:
    def __init__(
        self, offerings: NodeOfferings, groups: list[Group], improved: Callable[[Plan], None] | None
    ) -> None:
        self.offerings, self.improved, self.bound = offerings, improved, 0.0
        self.groups = [group for group in groups if offerings.suits(group.first).any()]
        for group in self.groups:
            group.followers = [
                follower for follower in group.followers if offerings.suits(follower.first).any()
            ]
        misfits = ((group, offerings.why_not(group.first)) for group in set(groups) - set(self.groups))
        self.misfits = sorted((Unplaced(pod, why) for group, why in misfits for pod in group.pods), key=_name)

    def run(self, time_left: TimeLeft | None) -> Plan:
        best = self._on_pool() if self.offerings.pool else self._on_types(time_left)
        stays: dict[str, str] = {}
        fruitless = 0
        for strategy in strategies(time_left, self.offerings.offers if self.offerings.pool else ()):
            if best.plan.cost <= self.bound * (1 + 1e-9) and not self.offerings.pool:
                break
            layout, reasons = self._shrink(best, strategy, time_left)
            fruitless += 1
            if layout.rank <= best.rank:
                fruitless *= layout.rank == best.rank
                best, stays = self._better(best, layout), reasons
            if best.plan.cost <= self.bound or fruitless >= FRUITLESS_TRIES:
                break
        plan = self._finished(best)
        names = {node.name for node in plan.nodes if self.offerings.pool}
        return replace(plan, stays={name: reason for name, reason in stays.items() if name in names})

    def _finished(self, layout: _Layout) -> Plan:
        plan = layout.plan
        return replace(plan, unplaced=(*self.misfits, *plan.unplaced), bound=min(self.bound, plan.cost))

    def _better(self, best: _Layout | None, layout: _Layout) -> _Layout:
        if self.improved and (best is None or layout.rank < best.rank):
            self.improved(self._finished(layout))
        return layout if best is None or layout.rank <= best.rank else best

    def _on_pool(self) -> _Layout:
        nodes = self.offerings.offers
        placer = self._placer(nodes)
        totals = Totals(placer, [pod for group in self.groups for pod in group.pods])
        shunned = totals.dispensable(ranked(Drainer(placer, None), FIRST))
        # Evenly filled nodes keep their resources in proportion, and so drain into each other best.
        best = self._settle(nodes, {}, shunned=shunned, score="least-requested")
        if best.failed:
            best = min(best, self._settle(nodes, {}), key=lambda layout: layout.rank)
        urgent: frozenset[Group] = frozenset()
        while not best.failed <= urgent:
            urgent |= best.failed
            best = min(best, self._settle(nodes, {}, urgent=urgent), key=lambda layout: layout.rank)
        placer = self._filled(best.plan, nodes)
        kept = [node.name for node in nodes if node.kept]
        self.bound = Totals(placer).least_cost(kept, anti_affinity_bound(placer))
        return self._better(None, best)

    def _on_types(self, time_left: TimeLeft | None) -> _Layout:
        best = self._from_solver(self.groups, None)
        if best.failed:
            best = min(
                best, self._settle(self._seeds([]), {}, urgent=best.failed), key=lambda layout: layout.rank
            )
        started = {start.pod.id for start in best.plan.starts}
        if best.failed:
            # The bound is for the pods that can be placed, or it would exceed the plan.
            placed = [Group([pod for pod in group.pods if pod.id in started]) for group in self.groups]
            placed = [group for group in placed if group.pods]
            self.bound = quick(relaxed(placed, self.offerings)).bound if placed else 0
        best = self._better(None, best)
        if time_left and best.plan.cost > self.bound * (1 + 1e-9) and not best.failed:
            kept_back = time_left() * (0.6 if any(group.relational for group in self.groups) else 0.1)
            best = self._better(best, self._from_solver(self.groups, lambda: time_left() - kept_back))
        return best

    def _from_solver(self, groups: list[Group], time_left: TimeLeft | None) -> _Layout:
        if not groups:
            return self._settle([], {})
        problem = relaxed(groups, self.offerings)
        packing = solve(problem, time_left) if time_left else quick(problem)
        self.bound = max(self.bound, packing.bound)
        nodes, hints = draft(packing, problem, groups, self.offerings)
        return self._settle(nodes + self._seeds(nodes), hints)

    def _seeds(self, nodes: Sequence[Node]) -> list[Node]:
        return zone_seeds(self.groups, self.offerings, nodes)

    def _settle(
        self,
        nodes: Sequence[Node],
        hints: Hints,
        *,
        shunned: Sequence[str] = (),
        urgent: Collection[Group] = (),
        score: str = "auto",
    ) -> _Layout:
        """Start every pod, adding the nodes that are lacking and dropping those that stay empty."""
        for round_number in range(ROUNDS):
            placer = self._placer(nodes, score)
            growing = not self.offerings.pool and round_number < ROUNDS - 1
            starter = Starter(
                placer, hints, self.offerings if growing else None, () if round_number else shunned
            )
            starter.start(hardest_first(self.groups, placer, urgent))
            hints, used = positions(self.groups, placer), {start.node for start in starter.starts}
            needed = [node for node in placer.table.nodes.values() if node.kept or node.name in used]
            if len(needed) == len(nodes) == len(placer.table.nodes) or round_number == ROUNDS - 1:
                break
            nodes = needed
        plan = Plan(
            tuple(nodes), self.offerings.daemons(nodes), tuple(starter.starts), unplaced=starter.unplaced()
        )
        return _Layout(plan, hints, frozenset(group for group, _ in starter.failed))

    def _shrink(
        self, layout: _Layout, strategy: Strategy, time_left: TimeLeft | None
    ) -> tuple[_Layout, dict[str, str]]:
        # In a pool, an unused large node may take over from several small ones.
        usable = self.offerings.offers if self.offerings.pool else layout.plan.nodes
        placer = self._filled(layout.plan, usable)
        _, stays = empty_nodes(Drainer(placer, None), strategy, time_left)
        nodes = {node.name: self._cheapest(node, placer) for node in usable if node.name in stays}
        if [node.name for node in nodes.values()] == [node.name for node in layout.plan.nodes]:
            return layout, stays
        hints = {
            group: {nodes[name].name: count for name, count in counts.items()}
            for group, counts in positions(self.groups, placer).items()
        }
        kept = list(nodes.values())
        return self._settle(kept if self.offerings.pool else kept + self._seeds(kept), hints), stays

    def _cheapest(self, node: Node, placer: Placer) -> Node:
        """The node, or a cheaper one in the same place that holds what it holds."""
        offerings, offer = self.offerings, self.offerings.offer_of(node) or 0
        cheaper = (offerings.prices < offerings.prices[offer]) & [
            place == offerings.places[offer] for place in offerings.places
        ]
        if cheaper.any():
            cheaper &= offerings.holds([pod for pod in placer.pods_on(node.name) if not pod.daemon])
        return (
            offerings.make(min(cheaper.nonzero()[0], key=offerings.prices.__getitem__))
            if cheaper.any()
            else node
        )

    def _placer(self, nodes: Sequence[Node], score: str = "auto") -> Placer:
        return Placer(
            replace(self.offerings.cluster, nodes=tuple(nodes), pods=self.offerings.daemons(nodes)), score
        )

    def _filled(self, plan: Plan, nodes: Sequence[Node]) -> Placer:
        placer = self._placer(nodes)
        for start in plan.starts:
            placer.add(start.pod, start.node)
        return placer


def _name(unplaced: Unplaced) -> str:
    return unplaced.pod.id


def _numbered(plan: Plan, offerings: NodeOfferings) -> Plan:
    """Return the plan with servers numbered from 1, whatever became of those that the search made and
    dropped.
    """
    renamed = {
        node.name: instance(
            offer := offerings.offers[offerings.offer_of(node) or 0], f"{offer.name}-{number}"
        )
        for number, node in enumerate((*plan.nodes, *plan.standby), start=1)
    }
    nodes = tuple(renamed[node.name] for node in plan.nodes)
    return replace(
        plan,
        nodes=nodes,
        resident=offerings.daemons(nodes),
        starts=tuple(replace(start, node=renamed[start.node].name) for start in plan.starts),
        standby=tuple(renamed[node.name] for node in plan.standby),
        exposed=tuple(renamed[name].name for name in plan.exposed),
    )
