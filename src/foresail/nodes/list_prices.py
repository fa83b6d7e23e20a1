"""The clouds' instance types and Linux list prices, from the table that `training/list_prices.py` builds."""

import functools
import re
from dataclasses import dataclass, replace
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from foresail.model.history import Floats
from foresail.model.units import GIB, MIB
from foresail.nodes.instance_types import Cloud, InstanceType

CLOUDS: dict[Cloud, str] = {"aws": "AWS", "gcp": "GCP", "azure": "Azure"}
_CUSTOM = re.compile(r"(?:(\w+)-)?custom-(\d{1,3})-(\d{1,7})(?:-ext)?")
"""A GCP machine type of a series, with any vCPUs and MiB. Without a series it is N1."""
_CUSTOM_PREMIUM = 1.05


class ListPrice(NamedTuple):
    hourly: float
    instance: InstanceType
    table: str
    """The cloud and the month of its prices."""
    doubts: tuple[str, ...]
    """Why it is only an estimate, if it is."""


@dataclass(frozen=True, eq=False)
class _CloudPrices:
    month: str
    types: list[InstanceType]
    rows: dict[str, int]
    regions: dict[str, int]
    on_demand: Floats
    """Types × regions, with NaN where a type is not offered."""
    spot: Floats


@functools.lru_cache(8192)
def list_price(instance_type: str, region: str, *, spot: bool) -> ListPrice | None:
    """Look up a type in any cloud, in any letter case. None if the table lacks it."""
    prices = next((cloud for cloud in _table().values() if instance_type.lower() in cloud.rows), None)
    if prices is None:
        return _custom_price(instance_type.lower(), region, spot)
    row, column = prices.rows[instance_type.lower()], prices.regions.get(region.lower())
    instance = prices.types[row]
    name, doubts = CLOUDS[instance.cloud], []

    def in_region(hourly: Floats) -> float:
        if column is not None and hourly[column] > 0:
            return float(hourly[column])
        doubts.append(f"{name}'s price in {region} is not known" if region else "their region is not known")
        return float(np.median(hourly[hourly > 0]))

    if spot and (prices.spot[row] > 0).any():
        hourly = in_region(prices.spot[row])
        doubts += ["AWS's spot prices are derived from its advertised savings"] * (instance.cloud == "aws")
    else:
        hourly = in_region(prices.on_demand[row]) * (usual_spot_share() if spot else 1)
        doubts += [f"{name}'s spot price is not known"] * spot
    return ListPrice(round(hourly, 6), instance, f"{name}, {prices.month}", tuple(doubts))


def on_sale(cloud: Cloud, region: str) -> list[InstanceType]:
    """List the types that have a price in the region or, if the table lacks it, in most regions."""
    prices = _table()[cloud]
    column, offered = prices.regions.get(region.lower()), prices.on_demand > 0
    rows = offered.mean(axis=1) > 0.5 if column is None else offered[:, column]
    return [prices.types[row] for row in np.flatnonzero(rows)]


@functools.cache
def usual_spot_share() -> float:
    """Return the median of a spot price over its on-demand price."""
    shares = [(cloud.spot / cloud.on_demand).ravel() for cloud in _table().values()]
    return float(np.nanmedian(np.concatenate(shares)))


def _custom_price(name: str, region: str, spot: bool) -> ListPrice | None:
    """Price a custom type by the rates for a vCPU and for memory that its series' two shapes imply."""
    if not (custom := _CUSTOM.fullmatch(name)):
        return None
    series, cpu, memory = custom[1] or "n1", int(custom[2]), int(custom[3]) * MIB
    low, high = (list_price(f"{series}-{shape}-8", region, spot=spot) for shape in ("highcpu", "standard"))
    if not (low and high and cpu):
        return None
    a_byte = (high.hourly - low.hourly) / (high.instance.memory - low.instance.memory)
    hourly = (high.hourly - a_byte * high.instance.memory) * cpu / 8 + a_byte * memory
    instance = replace(high.instance, name=f"{series}-custom-{cpu}-{custom[3]}", cpu=cpu, memory=memory)
    doubt = "a custom type is priced by the rates of its series"
    return ListPrice(round(hourly * _CUSTOM_PREMIUM, 6), instance, high.table, (*high.doubts, doubt))


@functools.cache
def _table() -> dict[Cloud, _CloudPrices]:
    with files(__package__).joinpath("list_prices.npz").open("rb") as file, np.load(file) as arrays:

        def read(cloud: Cloud) -> _CloudPrices:
            keys = ("names", "cpu", "memory_gib", "gpu", "gpu_model", "arch", "max_pods")
            facts = zip(*(arrays[f"{cloud}.{key}"].tolist() for key in keys), strict=True)
            types = [InstanceType(name, cloud, cpu, gib * GIB, *rest) for name, cpu, gib, *rest in facts]
            return _CloudPrices(
                str(arrays[f"{cloud}.month"]),
                types,
                {instance.name.lower(): row for row, instance in enumerate(types)},
                {name.lower(): column for column, name in enumerate(arrays[f"{cloud}.regions"].tolist())},
                arrays[f"{cloud}.price"],
                arrays[f"{cloud}.spot_price"],
            )

        return {cloud: read(cloud) for cloud in CLOUDS}
