"""A molecule's own frame, in which turned, moved or reordered copies of it meet the same grid."""

from collections.abc import Callable
from dataclasses import replace
from itertools import combinations
from math import sqrt

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from molscatter.errors import MolscatterError
from molscatter.features.batch import Batch
from molscatter.molecules.geometry import principal_axes

# The extra weights of the outermost atom, and of the outermost one off its line. They are unequal
# so that they part any two axes, and small so that they hardly turn axes that are already apart.
LEANS = (1e-3, 4e-4)
# Two axes whose moments differ by less than this share of their sum turn over 50 times as far as
# an atom moves. A symmetric top's are parted only by `LEANS`.
DEGENERATE = 0.02
NUDGE = 1e-10  # Å; above round-off, and too small to change a feature
ON_AXIS = 1e-6  # Å²; with moments this small, turning the axes moves no atom


def frame_axes(positions: Tensor, present: ArrayLike = True) -> Tensor:
    """The principal axes, leaning towards the outermost atoms, since a symmetric top has none.

    Args:
        positions: (..., atoms, 3), float64, on the CPU.
        present: (..., atoms), false for padding.

    Returns:
        The axes as columns, longest first, (..., 3, 3). Their first derivative is exact.
    """
    points = _with_leaning_points(positions, present)
    axes = torch.from_numpy(principal_axes(points.detach().numpy()).copy())
    if not positions.requires_grad:
        return axes
    # First-order perturbation theory. Unlike torch's derivative of eigh, it can leave out the
    # turn about a linear molecule's axis, which is 0/0.
    turned = points @ axes
    spread = turned.mT @ turned
    moments = spread.detach().diagonal(dim1=-2, dim2=-1)
    gaps = moments[..., None, :] - moments[..., None]
    inverse_gaps = torch.where(gaps.abs() > 1e-16, 1 / gaps, 0)
    return axes + axes @ ((spread - spread.detach()) * inverse_gaps)


def align(positions: Tensor, present: ArrayLike = True) -> Tensor:
    """The positions along their `frame_axes`, in a box that is centred on zero.

    A sum over a grid depends a little on where the grid lies, so the frame is differentiated too.
    """
    turned = positions @ frame_axes(positions, present)
    counted = torch.as_tensor(present)[..., None]
    low = torch.where(counted, turned, torch.inf).amin(dim=-2, keepdim=True)
    high = torch.where(counted, turned, -torch.inf).amax(dim=-2, keepdim=True)
    return turned - (low + high) / 2


def check_frame(positions: Tensor) -> None:
    """Refuse the gradient of a molecule whose frame swings with the least move of an atom."""
    moments = torch.linalg.svdvals(_with_leaning_points(positions)) ** 2
    for larger, smaller in combinations(moments.tolist(), 2):
        if larger > ON_AXIS and larger - smaller < DEGENERATE * (larger + smaller):
            raise MolscatterError(
                "two of its principal moments are nearly equal, so features that are summed along "
                "its axes give no forces; use a model of the preset 'readout'"
            )


def across_ties(compute: Callable[[Batch], Tensor], batch: Batch) -> Tensor:
    """`compute(batch)`, with the mean of the gradients on both sides of a tie.

    In a symmetric molecule, like atoms tie for the outermost, and the features have a slight kink.
    The mean is what central differences give, and it keeps a mirror plane's symmetry.
    """
    if not batch.positions.requires_grad or not _has_ties(batch):
        return compute(batch)
    nudge = torch.from_numpy(np.random.default_rng(0).normal(0, NUDGE, batch.positions.shape))
    ahead = compute(replace(batch, positions=batch.positions + nudge))
    behind = compute(replace(batch, positions=batch.positions - nudge))
    return (ahead + behind) / 2


def _has_ties(batch: Batch) -> bool:
    for _, positions in batch.molecules():
        radii = (positions - positions.mean(dim=0)).norm(dim=1).sort().values
        if (radii.diff() < NUDGE).any():
            return True
    return False


def _with_leaning_points(positions: Tensor, present: ArrayLike = True) -> Tensor:
    """The centred positions, and for each of `LEANS` two opposite points with that moment."""
    counted = torch.as_tensor(present).expand(positions.shape[:-1])[..., None]
    centre = (positions * counted).sum(dim=-2, keepdim=True) / counted.sum(dim=-2, keepdim=True)
    remainder = (positions - centre) * counted
    points = [remainder]
    for lean in LEANS:
        furthest = remainder.square().sum(dim=-1, keepdim=True).argmax(dim=-2, keepdim=True)
        outermost = remainder.take_along_dim(furthest, dim=-2)
        points += [sqrt(lean / 2) * outermost, -sqrt(lean / 2) * outermost]
        along = remainder @ outermost.mT / (outermost @ outermost.mT + 1e-30)
        remainder = remainder - along * outermost
    return torch.cat(points, dim=-2)
