"""From the present placement to fewer nodes, in few moves."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from foresail.model.cluster import Cluster, Node
from foresail.place.consolidate.bounds import Totals, anti_affinity_bound
from foresail.place.consolidate.disruption import Disruptions
from foresail.place.consolidate.drain import Drainer
from foresail.place.consolidate.emptying import FRUITLESS_TRIES, Strategy, empty_nodes, ranked, strategies
from foresail.place.constrained.offerings import NodeOfferings
from foresail.place.constrained.standby import standbys
from foresail.place.fleet import missing_pods, residents
from foresail.place.placer import Placer
from foresail.place.plan import Drain, Plan, TimeLeft
from foresail.place.scheduler.starting import Group, Hints, Starter, grouped, hardest_first
from foresail.place.validate import validate


def consolidate(
    cluster: Cluster,
    time_left: TimeLeft | None = None,
    *,
    spare: int = 0,
    downtime: bool = False,
    extra: Sequence[Node] = (),
    improved: Callable[[Plan], None] | None = None,
) -> Plan:
    """The plan whose nodes cost least and, among those, makes the fewest moves. It is validated.

    Pods that wait for a node get one first, a new one of the `extra` types if need be. Without `time_left`
    there is one try. `downtime` lets a workload's only replica stop before its replacement is ready.
    """
    pending = [pod for pod in cluster.pods if not (pod.node or pod.daemon or pod.terminating)]
    pending += missing_pods(cluster)
    search = _Consolidation(replace(cluster, pods=residents(cluster)), grouped(pending, cluster), downtime)
    if extra and pending:
        search = search.with_room(NodeOfferings(cluster, extra))
    best, fruitless = None, 0
    for strategy in strategies(time_left, cluster.nodes):
        plan = search.attempt(strategy, time_left)
        fruitless += 1
        if best is None or _rank(plan) < _rank(best):
            best, fruitless = plan, 0
            if improved:
                improved(best)
        if fruitless >= (4 if best.optimal else FRUITLESS_TRIES):
            break
    assert best is not None
    if spare:
        # A node that must be deleted before its last pods can start again cannot be kept.
        idle = {drain.node for drain in best.drains if all(move.how != "wait" for move in drain.moves)}
        standby, exposed = standbys(best, NodeOfferings(search.cluster), spare, idle)
        bound = best.bound + min(spare, len(standby)) * min(node.cost for node in best.nodes)
        best = replace(best, standby=standby, exposed=exposed, bound=bound)
    validate(best, cluster, Counter(pod.id for pod in pending), downtime=downtime)
    return best


def _rank(plan: Plan) -> tuple[int, float, int]:
    return len(plan.unplaced), plan.cost, len(plan.moves)


@dataclass(frozen=True)
class _Consolidation:
    cluster: Cluster
    """With the pods that are on its nodes, and no others."""
    pending: list[Group]
    downtime: bool

    def with_room(self, offerings: NodeOfferings) -> "_Consolidation":
        """Return the consolidation with the nodes that the waiting pods need."""
        placer = Placer(self.cluster)
        Starter(placer, offerings=offerings).start(hardest_first(self.pending, placer))
        added = tuple(node for node in placer.table.nodes.values() if offerings.offer_of(node) is not None)
        pods = self.cluster.pods + offerings.daemons(added)
        return replace(self, cluster=replace(self.cluster, nodes=self.cluster.nodes + added, pods=pods))

    def attempt(self, strategy: Strategy, time_left: TimeLeft | None) -> Plan:
        placer = Placer(self.cluster)
        plan, drainer = self._start(placer, None, self._likely_to_go(placer, strategy))
        started = {start.node for start in plan.starts}
        staying = [
            node.name for node in plan.nodes if node.name not in started and drainer.blocked_reason(node.name)
        ]
        bound = Totals(placer).least_cost(staying, anti_affinity_bound(placer))
        drains, stays = empty_nodes(drainer, strategy, time_left)
        plan = replace(plan, drains=tuple(drains), stays=stays, bound=bound)
        final = {pod_id: binding.node for pod_id, binding in placer.bindings.items()}
        moved = [move.pod.id for move in plan.moves] + [start.pod.id for start in plan.starts]
        if time_left and len(set(moved)) < len(moved) and (direct := self._direct(plan, final)):
            return min(plan, direct, key=_rank)
        return plan

    def _direct(self, plan: Plan, final: Mapping[str, str]) -> Plan | None:
        """Reach the same end, with each pod sent straight to where it ends up."""
        hints = {
            group: Counter(final[pod.id] for pod in group.pods if pod.id in final) for group in self.pending
        }
        gone = [drain.node for drain in plan.drains]
        start, drainer = self._start(Placer(self.cluster), hints, gone)
        drainer.hints = {pod.id: final[pod.id] for pod in self.cluster.pods}
        drainer.doomed[[drainer.table.slots[name] for name in gone]] = True
        drains = []
        for name in gone:
            if not isinstance(drain := drainer.drain(name), Drain):
                return None
            drains.append(drain)
        return replace(plan, starts=start.starts, unplaced=start.unplaced, drains=tuple(drains))

    def _start(self, placer: Placer, hints: Hints | None, shunned: Sequence[str]) -> tuple[Plan, Drainer]:
        starter = Starter(placer, hints, shunned=shunned)
        starter.start(hardest_first(self.pending, placer))
        plan = Plan(self.cluster.nodes, self.cluster.pods, tuple(starter.starts), unplaced=starter.unplaced())
        return plan, self._drainer(placer)

    def _drainer(self, placer: Placer) -> Drainer:
        pods = (binding.pod for binding in placer.bindings.values())
        return Drainer(placer, Disruptions(self.cluster, pods, downtime=self.downtime))

    def _likely_to_go(self, placer: Placer, strategy: Strategy) -> list[str]:
        if not self.pending:
            return []
        totals = Totals(placer, [pod for group in self.pending for pod in group.pods])
        return totals.dispensable(ranked(self._drainer(placer), strategy))
