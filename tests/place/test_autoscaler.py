"""The simulated node autoscaler."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from foresail.place.pools.autoscaler import PodsAndOffers, simulate

ROOM = np.array([[4.0, 8], [4, 16], [4, 32], [16, 64], [16, 128]])
PRICES = np.array([1.0, 1.2, 1.6, 4.8, 6.4])


def run(sizes, counts, offers=slice(None), most=99, **options):
    sizes, room = np.array(sizes, float), ROOM[offers].copy()
    given = PodsAndOffers(
        sizes, np.full(len(sizes), most), (sizes[:, None] <= room).all(2), room, PRICES[offers].copy()
    )
    return simulate(given, np.array(counts), **options)


def test_a_new_node_grows_to_the_largest_type_whatever_its_shape():
    assert run([[1, 5]], [[16]]).tolist() == [[0, 0, 0, 0, 1]]
    assert run([[1, 5]], [[16]], [0, 1, 2, 3]).tolist() == [[0, 0, 1, 1]]


def test_an_underused_node_is_replaced_only_by_an_autoscaler_that_consolidates():
    assert run([[1, 1]], [[16], [2]])[1].tolist() == [1, 0, 0, 0, 0]
    assert run([[1, 1]], [[16], [2], [0]], consolidates=False).sum(axis=1).tolist() == [1, 1, 0]


@given(st.integers(0, 10**6), st.sampled_from([1, 2, 99]))
def test_the_nodes_always_have_room_for_the_pods_and_none_is_empty(seed, most):
    draw = np.random.default_rng(seed)
    sizes, counts = draw.integers(1, [8, 40], (5, 2)), draw.integers(0, 12, (6, 5))
    running = run(sizes, counts, most=most)
    assert (running @ ROOM >= counts @ sizes).all()
    assert (counts.max(axis=1) <= running.sum(axis=1) * most).all()
    assert (running.sum(axis=1) <= counts.sum(axis=1)).all()
