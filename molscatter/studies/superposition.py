"""Laying one geometry on another, up to rotation, reflection and the order of like atoms."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from molscatter.models.arrays import Floats

STARTS = 60


def superposed(numbers: NDArray[np.int64], moving: Floats, fixed: Floats) -> tuple[Floats, float]:
    """`moving`, reordered and placed on `fixed`, and their root mean square distance.

    Matching and turning alternate, from the given order and from random orientations. The result
    is an upper bound on the least distance.
    """
    moving = moving - moving.mean(0)
    centre = fixed.mean(0)
    target = fixed - centre
    unlike = np.where(numbers[:, None] == numbers, 0, np.inf)

    def turned(points: Floats) -> Floats:
        left, _, right = np.linalg.svd(points.T @ target)
        return points @ left @ right

    turns = Rotation.random(STARTS, rng=np.random.default_rng(0)).as_matrix()
    found = []
    for points in [turned(moving), *(sign * moving @ turn for turn in turns for sign in (1, -1))]:
        for _ in range(5):
            points = turned(points[linear_sum_assignment(cdist(target, points) ** 2 + unlike)[1]])
        found.append((points + centre, float(np.sqrt(np.square(points - target).sum(1).mean()))))
    return min(found, key=lambda pair: pair[1])
