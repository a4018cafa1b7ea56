"""Pairing nodes so that the distances within the pairs add up to little."""

import numpy as np
from numpy.typing import NDArray


def pair_up(distances: NDArray) -> NDArray:
    """A perfect matching of nearly the least total distance, (nodes / 2, 2).

    The assignment problem gives each node a successor, at a cost that no matching can beat. Its
    cycles of even length split into pairs at that cost, so the result is exact if all are even.
    Each odd cycle leaves a node over. These are paired in turn, and then pairs trade partners
    while that helps.

    Args:
        distances: (nodes, nodes), symmetric, for an even number of nodes.
    """
    from scipy.optimize import linear_sum_assignment  # slow to import, and only fitting needs it

    distances = np.array(distances, dtype=np.float64)
    np.fill_diagonal(distances, np.inf)
    found = []
    single = np.arange(len(distances))
    while len(single):
        successors = linear_sum_assignment(distances[np.ix_(single, single)])[1]
        left_over = []
        for cycle in _cycles(successors):
            nodes = _best_start(single[cycle], distances)
            paired = len(nodes) // 2 * 2
            found.append(nodes[:paired].reshape(-1, 2))
            left_over.append(nodes[paired:])
        single = np.concatenate(left_over)
    return _traded(np.concatenate(found), distances)


def _cycles(successors: NDArray) -> list[list[int]]:
    seen = np.zeros(len(successors), dtype=bool)
    cycles = []
    for node in range(len(successors)):
        cycle = []
        while not seen[node]:
            seen[node] = True
            cycle.append(node)
            node = successors[node]
        if cycle:
            cycles.append(cycle)
    return cycles


def _best_start(cycle: NDArray, distances: NDArray) -> NDArray:
    """The cycle, turned so that pairing its first and second node, and so on, costs least."""
    steps = distances[cycle, np.roll(cycle, -1)]
    costs = [np.roll(steps, -start)[:-1:2].sum() for start in range(len(cycle))]
    return np.roll(cycle, -int(np.argmin(costs)))


def _traded(pairs: NDArray, distances: NDArray) -> NDArray:
    """Turns two pairs (a, b), (c, d) into (a, c), (b, d) or (a, d), (b, c) while that gains."""
    while True:
        before = pairs.copy()
        for index in range(len(pairs)):
            a, b = pairs[index]
            now = distances[a, b] + distances[pairs[:, 0], pairs[:, 1]]
            gains = now[:, None] - (distances[a, pairs] + distances[b, pairs[:, ::-1]])
            gains[index] = 0
            other, side = np.unravel_index(gains.argmax(), gains.shape)
            if gains[other, side] > 0:
                pairs[index, 1], pairs[other, side] = pairs[other, side], b
        if np.array_equal(pairs, before):
            return pairs
