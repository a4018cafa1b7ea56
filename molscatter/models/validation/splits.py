"""Splits that keep each group, such as one molecule's conformers, on one side."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from molscatter.models.arrays import Mask, Rows

MIN_GROUPS = 5  # to fit, and so to tune by inner validation


def group_order(groups: NDArray[Any], seed: int = 0) -> Rows:
    """Each sample's group, numbered in a random order, (samples,)."""
    distinct, inverse = np.unique(groups, return_inverse=True)
    return np.random.default_rng(seed).permutation(len(distinct))[inverse]


def assign_folds(groups: NDArray[Any], count: int, seed: int = 0) -> Rows:
    """Each sample's fold, from 0 to `count` − 1, (samples,)."""
    return group_order(groups, seed) % count


def hold_out(groups: NDArray[Any], share: float, most: int, seed: int = 0) -> Mask:
    """A mask of about that share of the samples, up to `most`: at least one group, never all."""
    order = group_order(groups, seed)
    wanted = min(share * len(groups), most)
    last = np.searchsorted(np.bincount(order).cumsum(), wanted)
    return order <= min(last, order.max() - 1)
