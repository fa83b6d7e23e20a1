"""What a plan does to the bill of a pool that a node autoscaler runs.

The autoscaler repacks the pool already. So the bill changes only by as much as its simulation does, between
today's pods and the planned ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from foresail.core.plan.setup import WEEK_SHAPE
from foresail.core.plan.stages import PlanStage, PlanStages
from foresail.model.cluster import Cluster, Node
from foresail.model.history import Floats
from foresail.model.pods import Pod
from foresail.nodes.catalogue import Catalogue
from foresail.nodes.history import Billed, Pool, hourly_cost
from foresail.place.needs import like, resized
from foresail.place.pools.demand import Homes, demand_of
from foresail.place.pools.simulator import PoolSimulator


@dataclass(frozen=True, eq=False)
class AutoscaledPool:
    pool: Pool
    catalogue: Catalogue | None
    """None if its types are not known."""
    cluster: Cluster
    homes: Homes
    stages: PlanStages
    spare: int

    def simulator(self, stage: PlanStage, offers: Sequence[Node], idle: Sequence[Pod] = ()) -> PoolSimulator:
        cluster = resized(self.cluster, stage.requests)
        demand = demand_of(cluster, self.pool.name, self.homes, stage.through_the_week()).beside(idle)
        consolidates = not self.pool.node_pool or self.pool.node_pool.consolidates
        return PoolSimulator(
            cluster, demand, offers, consolidates=consolidates, minimum=self.pool.minimum(self.spare)
        )

    def billed(self, stage: PlanStage) -> list[Billed]:
        """Return the nodes that ran, each for the share of time that this stage would need."""
        factor = bill_factor(hourly_cost(self.pool.billed), self.cost(self.stages.today), self.cost(stage))
        return [Billed(node, share * factor) for node, share in self.pool.billed]

    def cost(self, stage: PlanStage) -> float:
        """Return the mean price of an hour in the simulation."""
        return float(self.runs[stage].mean(axis=0) @ self._prices)

    def nodes_by_hour(self) -> Floats:
        """Return the last stage's nodes in each hour of the day, on the weekday on which that is heaviest."""
        costs = np.resize(self.runs[self.stages.scaled] @ self._prices, WEEK_SHAPE)
        mean = sum(share for _, share in self.billed(self.stages.scaled))
        return np.asarray(mean * costs.max(axis=0) / costs.mean() if costs.any() else np.full(24, mean))

    @property
    def outgrown(self) -> list[Pod]:
        """The pods that fit one of its nodes today, and none at their planned size."""
        before, after = (self.simulators[stage].misfits() for stage in self.stages[:2])
        return [pod for pod in after if pod.family not in {misfit.family for misfit in before}]

    @cached_property
    def simulators(self) -> dict[PlanStage, PoolSimulator]:
        """On the nodes that its autoscaler may launch today."""
        if self.catalogue and self.pool.autoscaler == "karpenter":
            offers = self.catalogue.nodes(self.catalogue.launched)
        else:
            offers = like([replace(node, kept="") for node in self.pool.examples], self.pool.name)
        return {stage: self.simulator(stage, offers) for stage in self.stages}

    @cached_property
    def runs(self) -> dict[PlanStage, Floats]:
        """The nodes of each offer in each hour of the week."""
        return {stage: simulator.run() for stage, simulator in self.simulators.items()}

    @property
    def _prices(self) -> Floats:
        return self.simulators[self.stages.today].prices


def bill_factor(bill: float, before: float, after: float) -> float:
    """Turn a change of the simulated cost into a factor on the real bill.

    What the bill has beyond the simulation, such as nodes that a disruption budget holds, is taken to stay.
    """
    return 1 + (after - before) / (max(before, bill) if after < before else bill) if bill else 1
