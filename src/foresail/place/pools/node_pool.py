"""The instance types with which Karpenter would run a pool at least cost.

It fills each new node up to the largest type allowed, whatever the shape, so fewer types often cost less.
"""

import functools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from foresail.nodes.catalogue import CHOICES, Catalogue
from foresail.nodes.instance_types import InstanceType
from foresail.place.pools.simulator import PoolSimulator

NOISE = 0.005
"""A smaller gain in the simulation is as likely to be luck."""
Limits = tuple[int, ...]
"""The most vCPUs for each ratio of memory to vCPUs. Zero leaves the ratio out."""


def cheapest_types(
    simulator: PoolSimulator, catalogue: Catalogue, candidates: Sequence[InstanceType]
) -> list[InstanceType]:
    """Choose among the candidates, which the simulator must offer. Empty if no choice is safe.

    In a safe choice each pod fits several types, and one of them is of a family that the pool runs today.
    """
    ratios = sorted(set(map(_ratio, candidates)))
    sizes = [[0, *sorted({one.cpu for one in candidates if _ratio(one) == ratio})] for ratio in ratios]
    proven = simulator.offers_of([instance for instance in candidates if catalogue.has_run(instance)])
    fits = {one: simulator.fits[:, simulator.offers_of([one])].any(axis=1) for one in candidates}
    wanted = np.minimum(sum(fits.values(), np.zeros(len(simulator.fits), int)), CHOICES)

    def within(limits: Limits) -> list[InstanceType]:
        return [one for one in candidates if one.cpu <= limits[ratios.index(_ratio(one))]]

    @functools.cache
    def cost(limits: Limits) -> float:
        chosen = simulator.offers_of(types := within(limits))
        safe = len(types) >= CHOICES and simulator.holds(chosen & proven)
        safe = safe and bool((sum(fits[one] for one in types) >= wanted).all())
        return simulator.cost(chosen, quick=True) if safe else math.inf

    def neighbours(limits: Limits) -> Iterator[Limits]:
        for place, own in enumerate(sizes):
            yield from ((*limits[:place], size, *limits[place + 1 :]) for size in own)

    def mostly(main: int) -> Limits:
        """Allow all of one ratio, and of the others only the smallest types that make it safe."""
        for cap in sorted({size for own in sizes for size in own}):
            limits = tuple(own[-1] if place == main else min(cap, own[-1]) for place, own in enumerate(sizes))
            if cost(limits) < math.inf:
                break
        return limits

    if not candidates:
        return []
    # The search starts from one ratio, since the real scheduler mixes shapes worse than the simulated one.
    widest = tuple(own[-1] for own in sizes)
    best = min(map(mostly, range(len(sizes))), key=cost)
    while cost(better := min((widest, *neighbours(best)), key=cost)) < cost(best) * (1 - NOISE):
        best = better
    return within(best) if cost(best) < math.inf else []


def _ratio(instance: InstanceType) -> int:
    return round(math.log2(instance.memory / instance.cpu))
