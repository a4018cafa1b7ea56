import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import LinearConstraint, milp
from scipy.spatial.distance import cdist

from molscatter.scattering.pairing import pair_up


def least_total(distances):
    first, second = np.triu_indices(len(distances), 1)
    nodes = np.arange(len(distances))[:, None]
    once_each = LinearConstraint(1.0 * ((nodes == first) | (nodes == second)), lb=1, ub=1)
    return milp(distances[first, second], constraints=once_each, integrality=1).fun


@settings(max_examples=30, deadline=None, derandomize=True)
@given(pairs=st.integers(1, 20), levels=st.sampled_from([1, 3, 1000]), seed=st.integers(0, 99))
def test_each_node_gets_one_partner_even_among_ties(pairs, levels, seed):
    points = np.random.default_rng(seed).integers(levels, size=(2 * pairs, 3))
    assert sorted(pair_up(cdist(points, points)).ravel()) == list(range(2 * pairs))


def test_the_total_is_near_the_least():
    ratios = []
    for seed in range(8):
        points = np.random.default_rng(seed).normal(size=(40, 5))
        distances = cdist(points, points, "cityblock")
        first, second = pair_up(distances).T
        ratios.append(distances[first, second].sum() / least_total(distances))
    assert np.mean(ratios) < 1.02


def test_the_closest_two_are_parted_when_that_costs_less():
    points = np.array([[0.0], [1.0], [1.9], [2.9]])
    assert sorted(np.sort(pair_up(cdist(points, points))).tolist()) == [[0, 1], [2, 3]]
