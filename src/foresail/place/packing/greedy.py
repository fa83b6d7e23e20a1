"""A good plan at once: fill one server as well as possible, repeat it while the counts last, and go on."""

import numpy as np

from foresail.model.compiled import row_kernel
from foresail.model.history import Floats, Ints
from foresail.place.packing.instance import Instance, Layout

WINDOW = 1024
"""How many kinds are on offer at a time, which keeps the work linear in their number."""


def first_plan(instance: Instance) -> Layout:
    """Choosing by size suits containers that fill much of a server, and by shape suits the rest."""
    return min((fill_greedily(instance, by_shape) for by_shape in (False, True)), key=instance.cost)


def fill_greedily(instance: Instance, by_shape: bool = False) -> Layout:
    kinds, resources = instance.sizes.shape
    left = instance.counts.copy()
    queue = np.flatnonzero(left)
    if len(queue) > WINDOW:
        np.random.default_rng(0).shuffle(queue)
    rows = np.empty((5, int(left.sum())), np.int64)
    written = _fill_all(
        instance.sizes,
        instance.capacities,
        instance.shares,
        instance.prices,
        instance.most,
        instance.worth,
        by_shape,
        left,
        queue,
        left.astype(float) @ instance.sizes,
        np.zeros(kinds, np.int64),
        np.empty((3, WINDOW), np.int64),
        np.empty(resources, np.int64),
        np.empty(resources),
        rows,
    )
    server, kind, count, types, repeats = rows[:, :written]
    first = np.flatnonzero(np.diff(server, prepend=-1))
    return instance.cheapen(Layout(types[first], server, kind, count).repeat(repeats[first]))


@row_kernel
def _fill_all(
    sizes: Ints,
    capacities: Ints,
    shares: Floats,
    prices: Floats,
    most: Ints,
    worth: Floats,
    by_shape: bool,
    left: Ints,
    queue: Ints,
    demand: Floats,
    held: Ints,
    scratch: Ints,
    room: Ints,
    pull: Floats,
    rows: Ints,
) -> int:
    """Writes server, kind, count, type and repeats to `rows`, and returns how many it wrote."""
    offered, fitting, chosen = scratch[0], scratch[1], scratch[2]
    on_offer = queued = written = server = 0
    while True:
        while on_offer < len(offered) and queued < len(queue):
            offered[on_offer] = queue[queued]
            on_offer, queued = on_offer + 1, queued + 1
        if not on_offer:
            return written
        best, end = 0.0, written
        for type_ in range(len(prices)):
            for resource in range(len(room)):
                room[resource] = capacities[type_, resource]
            for place in range(on_offer):
                fitting[place] = offered[place]
            taken = _fill_one(
                sizes,
                shares[type_],
                most[type_],
                worth,
                by_shape,
                left,
                demand,
                held,
                fitting[:on_offer],
                chosen,
                room,
                pull,
            )
            value = 0.0
            for kind in chosen[:taken]:
                value += held[kind] * worth[kind] / prices[type_]
            if value > best:
                best, end = value, written + taken
                for row in range(written, end):
                    kind = chosen[row - written]
                    rows[0, row], rows[1, row], rows[2, row], rows[3, row] = server, kind, held[kind], type_
            for kind in chosen[:taken]:
                held[kind] = 0
        repeats = 1 << 62
        for row in range(written, end):
            repeats = min(repeats, left[rows[1, row]] // rows[2, row])
        for row in range(written, end):
            rows[4, row] = repeats
            left[rows[1, row]] -= repeats * rows[2, row]
            for resource in range(len(room)):
                demand[resource] -= float(repeats * rows[2, row]) * sizes[rows[1, row], resource]
        written, server, before, on_offer = end, server + 1, on_offer, 0
        for kind in offered[:before]:
            if left[kind]:
                offered[on_offer] = kind
                on_offer += 1


@row_kernel
def _fill_one(
    sizes: Ints,
    shares: Floats,
    most: Ints,
    worth: Floats,
    by_shape: bool,
    left: Ints,
    demand: Floats,
    held: Ints,
    fitting: Ints,
    chosen: Ints,
    room: Ints,
    pull: Floats,
) -> int:
    """The largest kind first, then whichever best matches the room left, scarce resources counting most."""
    taken, candidates = 0, len(fitting)
    while True:
        for resource in range(len(room)):
            pull[resource] = room[resource] * shares[resource] ** 3 * max(demand[resource], 0.0)
        best, pick, before, candidates = -1.0, -1, candidates, 0
        for kind in fitting[:before]:
            fits, score, length = held[kind] < min(most[kind], left[kind]), 0.0, 1e-30
            for resource in range(len(room)):
                fits &= sizes[kind, resource] <= room[resource]
                score += sizes[kind, resource] * pull[resource]
                length += (sizes[kind, resource] * shares[resource]) ** 2
            if fits:
                fitting[candidates] = kind
                candidates += 1
                score = worth[kind] if not taken else score * score / length if by_shape else score
                if score > best:
                    best, pick = score, kind
        if pick < 0:
            return taken
        fit = min(most[pick], left[pick]) - held[pick]
        for resource in range(len(room)):
            if sizes[pick, resource]:
                fit = min(fit, room[resource] // sizes[pick, resource])
        amount = max(1, fit // 4)
        if not held[pick]:
            chosen[taken] = pick
            taken += 1
        held[pick] += amount
        for resource in range(len(room)):
            room[resource] -= amount * sizes[pick, resource]
