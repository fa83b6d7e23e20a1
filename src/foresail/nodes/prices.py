"""What nodes and resources cost. Everything that weighs or prices them asks here."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Annotated, Literal, NamedTuple, Self, get_args

from pydantic import Field

from foresail.model.cluster import Cluster, Node
from foresail.model.orders import DEFAULT_SERVER
from foresail.model.pods import CPU, MEMORY, Resources
from foresail.model.resources import GPU, TABLE
from foresail.model.scheduling import label
from foresail.model.section import Section, Share
from foresail.model.units import GIB, HOUR, MONTH
from foresail.nodes.labels import gpus_of, is_spot, region_of, type_of
from foresail.nodes.list_prices import list_price, usual_spot_share
from foresail.nodes.pools import named_pool

BYTES_A_CORE = TABLE[CPU].usual_price / TABLE[MEMORY].usual_price
"""The memory that clouds rent for about the price of one core."""

FROM_MEAN = "scaled to the mean that you gave"

PriceSource = Literal["user", "opencost", "list", "assumed"]
"""From the surest to the least sure."""
Hourly = Annotated[float, Field(gt=0, le=10_000)]


class PriceSettings(Section):
    """What your nodes cost, in dollars an hour."""

    hourly: dict[str, Hourly] = Field(default_factory=dict)
    """By node, pool or instance type. A type's price is for its on-demand nodes."""
    spot_hourly: dict[str, Hourly] = Field(default_factory=dict)
    """By instance type, for its spot nodes."""
    discount: Annotated[Share, Field(ge=0, lt=1)] = 0.0
    """Off the list price of every other node. With it, OpenCost's prices are not used."""


class Price(NamedTuple):
    hourly: float
    source: PriceSource
    origin: str
    """Where it comes from, in words."""
    doubts: tuple[str, ...] = ()
    """Why it is only an estimate, if it is."""


def usual_price(amounts: Resources) -> float:
    """Price resources for an hour at the usual rates. Any vendor's GPU counts as a GPU."""
    amounts = {**amounts, GPU: sum(gpus_of(amounts).values())}
    return sum(amounts.get(name, 0) * kind.usual_price for name, kind in TABLE.items())


def monthly(hourly: float) -> float:
    return hourly * MONTH / HOUR


def least_sure(prices: Sequence[Price]) -> PriceSource:
    return max((price.source for price in prices), key=get_args(PriceSource).index)


@dataclass(frozen=True)
class Pricing:
    """Prices a node from the first that knows it: the user, OpenCost, the list prices, the usual rates."""

    settings: PriceSettings = field(default_factory=PriceSettings)
    opencost: Mapping[str, float] = field(default_factory=dict)
    """By node."""
    factor: float | None = None
    """Scales every price that the user has not stated, to the mean that they have."""

    def with_mean(self, nodes: Sequence[Node], hourly: float | None) -> Self:
        """Make the nodes without a price of the user's cost `hourly` on average, if it is given."""
        if hourly is None:
            return self
        found = [price.hourly for price in map(self.price, nodes) if price.source != "user"]
        return replace(self, factor=hourly / fmean(found)) if found else self

    def price(self, node: Node) -> Price:
        by_name = self.settings.hourly
        by_type = self.settings.spot_hourly if is_spot(node) else by_name
        stated = node.price, by_name.get(node.name), by_name.get(named_pool(node)), by_type.get(type_of(node))
        if (hourly := next((price for price in stated if price is not None), None)) is not None:
            return Price(hourly, "user", "your own")
        found = self._found(node)
        return found if self.factor is None else Price(self.factor * found.hourly, "user", FROM_MEAN)

    def priced(self, cluster: Cluster) -> Cluster:
        """Return the cluster with a price on each node, so that planners keep the cheap ones."""
        return replace(cluster, nodes=tuple(map(self.with_price, cluster.nodes)))

    def with_price(self, node: Node) -> Node:
        return replace(node, price=self.price(node).hourly)

    def unused(self, nodes: Sequence[Node]) -> Iterator[str]:
        """Yield each of the user's prices that is for none of these nodes."""
        spot = {type_of(node) for node in nodes if is_spot(node)}
        known = {name for node in nodes for name in (node.name, named_pool(node))}
        known |= {type_of(node) for node in nodes if not is_spot(node)}
        yield from (key for key in self.settings.hourly if key not in known)
        yield from (key for key in self.settings.spot_hourly if key not in spot)

    def _found(self, node: Node) -> Price:
        if not (discount := self.settings.discount) and self.opencost.get(node.name, 0) > 0:
            return Price(self.opencost[node.name], "opencost", "OpenCost's")
        price = _listed(node) or _assumed(node)
        origin = price.origin + f", less {100 * discount:g}%" * bool(discount)
        return price._replace(hourly=price.hourly * (1 - discount), origin=origin)


def _listed(node: Node) -> Price | None:
    spot = is_spot(node)
    if not (listed := list_price(type_of(node), region_of(node), spot=spot)):
        return None
    hourly, doubts = listed.hourly, listed.doubts
    gpus = sum(gpus_of(node.allocatable).values())
    # Time slicing shows one GPU as several, so only a type that has none of its own gets any added.
    if gpus and not listed.instance.gpus:
        hourly += usual_price({GPU: gpus}) * (usual_spot_share() if spot else 1)
        doubts += ("the price of their attached GPUs is assumed",)
    if label(node.labels, "kubernetes.io/os") == "windows":
        doubts += ("they run Windows, and are priced as Linux",)
    return Price(hourly, "list", f"the list prices of {listed.table}", doubts)


def _assumed(node: Node) -> Price:
    name, share = type_of(node), usual_spot_share() if is_spot(node) else 1
    core, gib, gpu = (usual_price(one) for one in ({CPU: 1}, {MEMORY: GIB}, {GPU: 1}))
    rates = f"assumed at ${core:g} for a core, ${gib:g} for a GiB and ${gpu:g} for a GPU, an hour"
    doubt = f"the type {name} is not in the price list" if name else "their type is not known"
    if not (usual := usual_price(node.allocatable)):
        usual, doubt = usual_price(DEFAULT_SERVER.allocatable), "neither their price nor their size is known"
    return Price(share * usual, "assumed", rates, (doubt,))
