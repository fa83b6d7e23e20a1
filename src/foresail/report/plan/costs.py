"""A plan's bill by pool and by namespace, and where its prices come from."""

from collections import defaultdict
from collections.abc import Iterator

from foresail.core.plan.costs import NodeBill
from foresail.core.plan.nodes import NodePlan
from foresail.model.wording import some
from foresail.report.document import Cell, Note, Table

_SOURCES = {"user": "yours", "opencost": "OpenCost", "list": "list", "assumed": "assumed"}


def money(amount: float) -> Cell:
    return Cell(f"{round(amount):,}", amount)


def count(bill: NodeBill) -> str:
    return f"{round(bill.nodes, 1):,g}"


def cost_tables(nodes: NodePlan | None) -> Iterator[Table]:
    if not nodes:
        return
    columns = ["cost a month", "once merged"]
    pools = [
        [
            Cell(pool.name),
            Cell(f"{count(pool.present)} → {count(pool.planned)}", pool.planned.nodes),
            *_change(pool.present.monthly_cost, pool.planned.monthly_cost),
            Cell(_SOURCES[pool.price_source] + " (estimate)" * bool(pool.price_doubts)),
        ]
        for pool in nodes.pools
    ]
    yield Table("Cost by pool", ["pool", "nodes", *columns, "saved", "prices"], pools)
    rows = [
        [Cell(row.namespace), *_change(row.monthly_cost, row.planned_monthly_cost)]
        for row in nodes.namespaces
    ]
    yield Table("Cost by namespace, by what each requests", ["namespace", *columns, "freed"], rows)


def price_notes(nodes: NodePlan) -> Iterator[Note]:
    origins = dict.fromkeys(origin for pool in nodes.pools for origin in pool.prices)
    remedy = " Give --node-price, or `prices` in foresail.yaml." * nodes.prices_assumed
    if origins:
        yield Note(f"Prices are {'; and '.join(origins)}.{remedy}")
    if not nodes.present:
        return
    doubted = defaultdict(list)
    for pool in nodes.pools:
        for doubt in pool.price_doubts:
            doubted[doubt].append(f"'{pool.name}'")
    for doubt, names in doubted.items():
        yield Note(f"The price of the nodes in {some(names)} is an estimate, since {doubt}.")
    for measured, basis in (
        (True, "the mean of the nodes that ran"),
        (False, "the nodes that are there now"),
    ):
        if names := [
            f"'{pool.name}'" for pool in nodes.pools if pool.autoscaler and pool.measured == measured
        ]:
            yield Note(
                f"A node autoscaler runs {some(names)}. Today's bill there is {basis}, "
                "and the repacking that it does already is no saving."
            )
    if names := [f"'{pool.name}'" for pool in nodes.pools if not pool.named and pool.present.nodes]:
        yield Note(
            f"No label names the pool of the nodes in {some(names)}, so alike nodes count as one pool."
        )


def _change(before: float, after: float) -> list[Cell]:
    return [money(before), money(after), money(before - after)]
