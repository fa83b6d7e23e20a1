"""How many of each column cover a demand at least cost: the one kind of model that HiGHS is given."""

from dataclasses import dataclass

import highspy
import numpy as np

from foresail.model.history import Bools, Floats, Ints
from foresail.place.packing.instance import Layout

DUAL_SIMPLEX, PRIMAL_SIMPLEX = 1, 4
LONGEST_RUN = 5.0
"""Seconds. HiGHS cannot be interrupted, and whoever stops the search should not wait long."""


@dataclass(frozen=True, eq=False)
class Relaxed:
    amounts: Floats
    values: Floats
    """What one more unit of each demand would cost."""
    cost: float


class Covering:
    def __init__(self, demand: Floats | Ints, prices: Floats) -> None:
        # HiGHS's tolerances are absolute, so it sees costs as multiples of the lowest price.
        self._prices, self._unit = prices, float(prices.min())
        self._rows = np.arange(len(demand), dtype=np.int32)
        self._unlimited = np.full(len(demand), np.inf)
        self._highs = highspy.Highs()
        self._highs.silent()
        self._highs.addRows(len(demand), demand, self._unlimited, 0, np.zeros(len(demand)), [], [])

    def _add(self, costs: Floats, starts: Ints, rows: Ints, amounts: Floats | Ints) -> None:
        lower, upper = np.zeros(len(costs)), np.full(len(costs), np.inf)
        self._highs.addCols(len(costs), costs / self._unit, lower, upper, len(rows), starts, rows, amounts)
        self._highs.setOptionValue("simplex_strategy", PRIMAL_SIMPLEX)  # The last basis is still feasible.

    def add_dense(self, costs: Floats, columns: Floats) -> None:
        column, rows = np.nonzero(columns)
        self._add(costs, np.searchsorted(column, np.arange(len(costs))), rows, columns[column, rows])

    def add_patterns(self, patterns: Layout) -> None:
        self._add(self._prices[patterns.types], patterns.starts[:-1], patterns.kind, patterns.count)

    def require(self, demand: Ints, barred: Bools) -> None:
        columns = len(barred)
        self._highs.changeColsBounds(
            columns, np.arange(columns), np.zeros(columns), np.where(barred, 0, np.inf)
        )
        self._highs.changeRowsBounds(len(demand), self._rows, demand, self._unlimited)
        self._highs.setOptionValue("simplex_strategy", DUAL_SIMPLEX)

    def relax(self, seconds: float) -> Relaxed | None:
        """The best fractional cover, or None if the time ran out."""
        self._highs.setOptionValue("time_limit", self._highs.getRunTime() + max(seconds, 0))
        self._highs.run()
        if self._highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
            return None
        solution = self._highs.getSolution()
        amounts, values = np.maximum(solution.col_value, 0), np.maximum(solution.row_dual, 0)
        return Relaxed(amounts, values * self._unit, self._highs.getObjectiveValue() * self._unit)

    def centre(self, seconds: float) -> Relaxed | None:
        """The middle of all the best fractional covers, in which a column's amount says how likely it is."""
        self._highs.setOptionValue("solver", "ipm")
        self._highs.setOptionValue("run_crossover", "off")
        return self.relax(min(seconds, LONGEST_RUN))

    def solve(self, seconds: float, ceiling: float, nodes: int = 20_000) -> tuple[Ints | None, float]:
        """The best whole cover found in the time, and a cost that no cover under the ceiling beats."""
        highs, columns = self._highs, self._highs.getNumCol()
        highs.changeColsIntegrality(columns, np.arange(columns), np.ones(columns, np.uint8))
        highs.addRow(-np.inf, ceiling / self._unit, columns, np.arange(columns), highs.getLp().col_cost_)
        highs.setOptionValue("simplex_strategy", DUAL_SIMPLEX)
        highs.setOptionValue("mip_rel_gap", 0.0)
        highs.setOptionValue("mip_max_nodes", nodes)
        highs.setOptionValue("time_limit", min(max(seconds, 0.0), LONGEST_RUN))
        highs.run()
        if highs.getModelStatus() == highspy.HighsModelStatus.kInfeasible:
            return None, np.inf
        solution = highs.getSolution()
        amounts = np.rint(solution.col_value).astype(np.int64) if solution.value_valid else None
        return amounts, max(highs.getInfo().mip_dual_bound - 1e-6, 0.0) * self._unit
