"""Scattering in a plane by oriented Morlet wavelets, invariant to rotation and reflection.

At scale s and along the unit vector u, the wavelet is (exp(iξ u·x/s) − exp(−ξ²/2)) G_s(x). Both
terms separate in x and y, so a convolution is two small matrix products.
"""

from collections.abc import Sequence
from itertools import combinations
from math import exp, hypot, pi
from typing import NamedTuple

import torch
from torch import Tensor

from molscatter.scattering.caching import cached_table
from molscatter.scattering.convolution import TOLERANCE, factorise
from molscatter.scattering.grid import Axis, Grid, Pixels, rule
from molscatter.scattering.reductions import modulus, power_sums
from molscatter.scattering.wavelets import gaussian_monomials

XI = 3.0  # at order 2, turning an image changes sums over 8 orientations by 4%, over 16 by 0.2%
POWERS = (1.0, 2.0)


class Path(NamedTuple):
    order: int
    scale: float
    scale2: float
    turn: int
    """The angle between the two wavelets, in steps of π / orientations."""


def paths(scales: Sequence[float], orientations: int, max_order: int) -> list[Path]:
    pairs = combinations(scales, 2) if max_order == 2 else ()
    second = [Path(2, *pair, turn) for pair in pairs for turn in range(orientations // 2 + 1)]
    return [Path(0, 0.0, 0.0, 0), *(Path(1, scale, 0.0, 0) for scale in scales), *second]


def scatter_plane(
    images: Tensor,
    source: Sequence[Axis | Pixels],
    edges: Sequence[float],
    scales: Sequence[float],
    orientations: int,
    max_order: int,
    spacing: float,
) -> Tensor:
    """Images (count, y, x) on the `source` axes -> ∫U and ∫U², (count, `paths`, 2).

    Each is a mean over the first wavelet's orientation, and over turns to the left and the right.
    `edges` says how far the content reaches along x and y, and `spacing` is in wavelet widths.
    """
    count, steps = len(images), torch.arange(orientations, device=images.device)
    turns = (steps[:, None] - steps) % orientations
    means = torch.nn.functional.one_hot(torch.minimum(turns, orientations - turns)).to(images)
    means = (means / means.sum((0, 1))).flatten(0, 1).T

    def step(
        fields: Tensor, axes: Sequence[Axis | Pixels], scale: float, width: float
    ) -> tuple[Tensor, Tensor, list[Axis]]:
        grid = Grid.around([[edge] for edge in edges], width, spacing * scale / width, images)
        targets = [own[0] for own in grid.axes]
        moduli = _moduli(fields, axes, targets, scale, orientations)
        return moduli, grid.integrals(moduli[None], POWERS)[0], targets

    areas = torch.outer(*(rule(axis)[1] for axis in reversed(source))).to(images)
    first = [power_sums(images.abs().view(1, count, -1), areas.view(1, -1), POWERS)[0][None]]
    second = []
    for j, scale in enumerate(scales):
        fields, sums, axes = step(images, source, scale, hypot(scale, scales[0]))
        first.append(sums.reshape(orientations, count, 2).mean(0, keepdim=True))
        for outer in scales[j + 1 :] if max_order == 2 else ():
            sums = step(fields, axes, outer, hypot(scale, outer, scales[0]))[1]
            second.append((means @ sums.reshape(orientations**2, -1)).view(-1, count, 2))
    return torch.cat(first + second).transpose(0, 1)


def _moduli(
    images: Tensor, source: Sequence[Axis | Pixels], target: list[Axis], scale: float, count: int
) -> Tensor:
    """(images, y, x) -> |images ∗ ψ|, (orientations × images, y, x)."""
    (reduce_x, smooth_x, waves_x), (reduce_y, smooth_y, waves_y) = (
        [matrix.to(images) for matrix in _factors(*ends, scale, count, axis)]
        for axis, ends in enumerate(zip(source, target, strict=True))
    )
    # With y first and the images second, each product below is one large one.
    modes = (reduce_y @ (images @ reduce_x.T)).transpose(0, 1).flatten(0, 1)
    rows = (modes @ waves_x).view(count, 2 * len(reduce_y), -1)
    mean = smooth_y @ (modes @ smooth_x.T).view(len(reduce_y), -1)
    real = torch.baddbmm(mean, waves_y[0], rows, beta=-exp(-(XI**2) / 2))
    found = modulus(iter([real, waves_y[1] @ rows]))
    return found.unflatten(2, (len(images), -1)).transpose(1, 2).flatten(0, 1)


@cached_table
def _factors(
    source: Axis | Pixels, target: Axis, scale: float, count: int, axis: int
) -> tuple[Tensor, ...]:
    """One axis's reducer, and from its modes the Gaussian and the waves of each orientation."""
    (nodes, weights), angles = rule(source), torch.arange(count).double() * (pi / count)
    offsets = rule(target)[0][:, None] - nodes
    phases = XI / scale * (angles.sin() if axis else angles.cos())[:, None, None] * offsets
    waves = torch.cat([torch.ones_like(phases[:1]), phases.cos(), phases.sin()])
    sizes = source.envelope() ** 0.5
    filters = waves * gaussian_monomials(offsets, scale, 0) * weights * sizes
    reducer, filters = factorise(filters, TOLERANCE)
    cosines, sines = filters[1:].split(count)
    if axis:  # the real and the imaginary part of a complex product
        waves = torch.stack([torch.cat([cosines, -sines], 2), torch.cat([sines, cosines], 2)])
    else:
        waves = torch.stack([cosines, sines], 1).flatten(0, 1).mT.contiguous()
    return reducer / sizes, filters[0], waves
