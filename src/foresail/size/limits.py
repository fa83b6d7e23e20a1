"""From a need to a request and a limit."""

import math
from dataclasses import dataclass
from typing import Self

from foresail.model.cluster_pods import CPU, MEMORY, Container
from foresail.size.constraints import Constraints
from foresail.size.recommendation import Need, Size
from foresail.size.resources import round_down, round_up, show, tidy
from foresail.size.settings import SizeSettings

ABOVE_PEAK = 1.15
"""A limit that comes down stays this far above the most that was used."""


@dataclass(frozen=True)
class Bounds:
    """For one resource of one container. Each bound comes with the name of what sets it."""

    least: tuple[float, str]
    most: tuple[float, str]
    most_limit: tuple[float, str]
    ratio: tuple[float, str]

    @classmethod
    def of(cls, resource: str, settings: SizeSettings, constraints: Constraints) -> Self:
        least, most = settings.bounds(resource)
        lows, highs = [(least, "the minimum")], [(most, "the maximum")]
        limits, ratios = [(math.inf, "")], [(math.inf, "")]
        for one in constraints.limit_ranges:
            if one.type == "Container":
                name = f"LimitRange {one.name}"
                lows.append((one.min.get(resource, 0), f"the minimum of {name}"))
                highs.append((one.max.get(resource, math.inf), f"the maximum of {name}"))
                limits.append(highs[-1])
                ratios.append((one.max_ratio.get(resource, math.inf), name))
        if constraints.nodes:
            largest = max(node.allocatable.get(resource, math.inf) for node in constraints.nodes)
            limits.append((largest, "the largest node"))
        return cls(max(lows), min(highs), min(limits), min(ratios))


def resize(
    container: Container,
    resource: str,
    need: Need,
    bounds: Bounds,
    settings: SizeSettings,
    *,
    guaranteed: bool,
) -> Size:
    request, limit = container.requests.get(resource) or None, container.limits.get(resource) or None
    size = Size(request, limit, request, limit, need, need.reasons)
    if need.amount is None:
        return size
    size = _request(size, resource, need.amount, bounds, settings)
    if settings.policy == "krr" and resource == MEMORY and not limit:
        return size.but("KRR sets the limit to the request", limit=size.request)
    if not (limit and size.request):
        return size
    size = _limit(size, resource, size.request, limit, settings)
    return _within(size, resource, bounds, guaranteed)


def _request(size: Size, resource: str, need: float, bounds: Bounds, settings: SizeSettings) -> Size:
    old, (least, low), (most, high) = size.old_request, bounds.least, bounds.most
    request = tidy(resource, need) if settings.policy == "auto" else round_up(resource, need)
    # A maximum may stop a JVM from growing, but must not cut into its heap.
    most = max(most, min(old or 0, size.need.floor))
    if old and least <= old <= most and (1 - settings.min_change) * old < request and need <= old:
        return size if request == old else size.but(f"{show(resource, old)} is near enough to keep")
    if request > most:
        why = f"it needs {show(resource, need)}, but {high} is {show(resource, most)}"
        return size.but(why if need > most else f"rounded to {high}", request=round_down(resource, most))
    if request < least:
        return size.but(f"raised to {low}", request=round_up(resource, least))
    return Size(old, size.old_limit, request, size.limit, size.need, size.reasons)


def _limit(size: Size, resource: str, request: float, old: float, settings: SizeSettings) -> Size:
    """The old ratio to the request, unless that would hurt."""
    need = size.need
    if settings.policy == "krr" and resource == MEMORY:
        limit, why = request, "KRR sets the limit to the request"
    elif not size.old_request:
        limit, why = max(old, request), "the limit is raised to the request"
    elif request == size.old_request:
        limit, why = old, ""
    else:
        ratio = need.ratio or old / size.old_request
        limit = round_up(resource, ratio * request)
        why = f"the limit keeps its ratio of {ratio:.3g} to the request"
    if limit < old and resource != CPU and not settings.lower_memory_limit:
        return size.but(
            f"the limit stays, though {_used(size, resource, limit)} would do (see --lower-memory-limit)"
        )
    if limit < (
        used := min(old, max(tidy(resource, ABOVE_PEAK * need.peak), round_up(resource, need.floor)))
    ):
        limit, why = used, f"the limit stays above the peak of {show(resource, need.peak)}"
    if limit < need.least_limit:
        limit, why = (
            tidy(resource, need.least_limit),
            f"the limit is at least {show(resource, need.least_limit)}",
        )
    return size.but(why, limit=max(limit, request)) if limit != old or size.changed else size


def _used(size: Size, resource: str, limit: float) -> str:
    return show(
        resource, min(size.old_limit or limit, max(limit, tidy(resource, ABOVE_PEAK * size.need.peak)))
    )


def _within(size: Size, resource: str, bounds: Bounds, guaranteed: bool) -> Size:
    """What admission and the QoS class demand of the pair."""
    request, limit = size.request or 0.0, size.limit or 0.0
    (most, name), (ratio, ranged) = bounds.most_limit, bounds.ratio
    if limit > (most := max(round_down(resource, min(most, 1e18)), request, size.old_limit or 0)):
        why = f"a limit of {show(resource, limit)} would pass {name}"
        size = size.but(why, limit=(limit := most))
    if guaranteed and request != limit:
        return size.but("a Guaranteed pod's request must equal its limit", request=limit)
    if limit > ratio * request * (1 + 1e-9):
        why = f"{ranged} allows a limit of at most {ratio:g} times the request"
        return size.but(why, request=min(limit, round_up(resource, limit / ratio)))
    return size
