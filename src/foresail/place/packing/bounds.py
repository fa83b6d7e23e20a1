"""Costs that no plan can beat."""

import math

import numpy as np

from foresail.place.packing.instance import Instance

TOLERANCE = 1e-9


def simple_bound(instance: Instance) -> float:
    """By each resource's total, and by each kind alone, at the best price that its items can get."""
    bound = 0.0
    takes, prices = instance.most > 0, instance.prices[:, None]
    for sizes, shares in zip(instance.sizes.T, instance.shares.T, strict=True):
        rates = np.where(takes, prices * shares[:, None], np.inf).min(axis=0)
        bound = max(bound, float(rates * sizes @ instance.counts))
    rates = np.where(takes, prices / np.maximum(instance.most, 1), np.inf).min(axis=0)
    return round_up(instance, max(bound, float((rates * instance.counts).max())))


def round_up(instance: Instance, bound: float) -> float:
    """To a cost that some number of servers can add up to."""
    step = price_step(instance)
    return step * math.ceil(bound / step * (1 - TOLERANCE)) if step else bound


def price_step(instance: Instance) -> float:
    """The largest amount that divides every price, or 0 if they share none of a millionth or more."""
    if len(instance.prices) == 1:
        return float(instance.prices[0])
    millionths = instance.prices * 1e6
    if not np.allclose(millionths, millionths.round(), rtol=1e-13, atol=0):
        return 0.0
    return math.gcd(*map(round, millionths.tolist())) / 1e6
