"""Nearest and farthest points, among many."""

import numpy as np
from numpy.typing import NDArray

from molscatter.models.arrays import Floats, Rows

type Points = NDArray[np.float32]

ROUNDS, CANDIDATES = 4, 2000  # of farthest-point sampling
BLOCK = 256  # points whose distances fit in the cache


def nearest(
    points: Points, references: Points, families: tuple[Rows, Rows] | None = None
) -> Floats:
    """Each point's distance to the nearest reference, whose last column is its squared norm.

    With the `families` of both, only references of another family count; infinite if none is left.
    """
    extended = np.column_stack([-2 * points, np.ones(len(points), np.float32)])
    found, allowed = np.empty(len(points), np.intp), np.ones(len(points), bool)
    for start in range(0, len(points), BLOCK):
        block = slice(start, start + BLOCK)
        squares = extended[block] @ references.T
        if families:
            related = families[0][block, None] == families[1]
            squares[related] = np.inf
            allowed[block] = ~related.all(axis=1)
        found[block] = squares.argmin(axis=1)
    # Afresh, since the round-off of the product above depends on the batch.
    distances = np.linalg.norm(points - references[found, :-1].astype(np.float64), axis=1)
    return np.where(allowed, distances, np.inf)


def farthest_points(points: Points, count: int) -> Rows:
    """Farthest-point sampling of at most `count` rows, which keeps the rare environments.

    Each round picks among the few points that are farthest from the earlier rounds' picks, so the
    whole set is visited `ROUNDS` times instead of `count` times.
    """
    chosen: list[int] = []
    norms, gaps = np.square(points).sum(axis=1), np.full(len(points), np.inf)
    pool = np.arange(0, len(points), max(len(points) // CANDIDATES, 1))
    for round_ in range(1, ROUNDS + 1):
        before = len(chosen)
        candidates, candidate_norms = points[pool], norms[pool]
        squares = np.square(gaps[pool]).astype(np.float32)
        while len(chosen) < count * round_ / ROUNDS and squares.max() > 0:
            best = squares.argmax()
            chosen.append(pool[best])
            to_best = candidate_norms + candidate_norms[best] - candidates @ (2 * candidates[best])
            np.minimum(squares, to_best, out=squares)
            squares[best] = 0
        if round_ < ROUNDS and len(chosen) > before:
            picks = np.column_stack([points[chosen[before:]], norms[chosen[before:]]])
            gaps = np.minimum(gaps, nearest(points, picks))
            pool = np.argsort(-gaps, kind="stable")[:CANDIDATES]
    return np.array(chosen)
