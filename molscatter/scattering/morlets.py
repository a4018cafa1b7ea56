"""Scattering in a plane by oriented Morlet wavelets, invariant to rotation and reflection.

At scale s and along the unit vector u, the wavelet is (exp(iξ u·x/s) − exp(−ξ²/2)) G_s(x). Both
terms separate in x and y, so a convolution is two small matrix products.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations
from math import exp, hypot, pi
from typing import NamedTuple

import torch
from torch import Tensor

from molscatter.scattering.caching import cached_table
from molscatter.scattering.cascade import Cascade
from molscatter.scattering.convolution import TOLERANCE, factorise
from molscatter.scattering.grid import Axis, Pixels, rule
from molscatter.scattering.reductions import modulus, power_sums
from molscatter.scattering.wavelets import gaussian_monomials

XI = 3.0  # at order 2, turning an image changes sums over 8 orientations by 4%, over 16 by 0.2%
POWERS = (1.0, 2.0)


class Path(NamedTuple):
    """The label of a row of coefficients. A scale that the path does not reach is 0."""

    order: int
    scale: float
    scale2: float
    turn: int
    """The angle between the two wavelets, in steps of π / orientations."""


class _Fields(NamedTuple):
    values: Tensor
    """(orientations of each wavelet so far × images, y, x), the latest wavelet's first."""
    axes: Sequence[Axis | Pixels]
    """x and y."""


def paths(scales: Sequence[float], orientations: int, max_order: int) -> list[Path]:
    """The rows of `scatter_plane`'s result."""
    found = [Path(order=0, scale=0.0, scale2=0.0, turn=0)]
    found += [Path(order=1, scale=scale, scale2=0.0, turn=0) for scale in scales]
    if max_order == 2:
        found += [
            Path(order=2, scale=inner, scale2=outer, turn=turn)
            for inner, outer in combinations(scales, 2)
            for turn in range(orientations // 2 + 1)
        ]
    return found


def scatter_plane(
    images: Tensor,
    *,
    source: Sequence[Axis | Pixels],
    edges: Sequence[float],
    scales: Sequence[float],
    orientations: int,
    max_order: int,
    spacing: float,
) -> Tensor:
    """∫U and ∫U² along each of `paths`, (count, paths, 2).

    Each is a mean over the first wavelet's orientation, and over turns to the left and the right.

    Args:
        images: (count, y, x).
        source: Their x and y axes.
        edges: How far their content reaches from the centre along x and y.
        scales: The wavelets' widths, rising, in the axes' unit.
        orientations: How many directions share the half circle.
        max_order: 1 or 2.
        spacing: The quadrature's step, in wavelet widths.
    """

    def propagate(fields: _Fields, path: tuple[int, ...]) -> Iterator[tuple[int, _Fields]]:
        earlier = [scales[j] for j in path]
        for j in range(path[-1] + 1 if path else 0, len(scales)):
            width = hypot(*earlier, scales[j], scales[0])
            axes = [Axis(edge, width, spacing * scales[j] / width) for edge in edges]
            yield j, _Fields(_moduli(fields, axes, scales[j], orientations), axes)

    def average(fields: _Fields) -> Tensor:
        x, y = (rule(axis)[1].to(images) for axis in fields.axes)
        values = images.abs() if fields.values is images else fields.values  # moduli have no sign
        return power_sums(values.flatten(1)[None], torch.outer(y, x).view(1, -1), POWERS)[0]

    cascade = Cascade(propagate=propagate, average=average, max_order=max_order)
    found = cascade(_Fields(images, source))
    # For each order, the matrix that takes means over the wavelets' orientations.
    means = [images.new_ones(1, 1), images.new_full((1, orientations), 1 / orientations)]
    means.append(_means_by_turn(orientations).to(images))
    rows = []
    for path in sorted(found, key=len):
        mean = means[len(path)]
        rows.append(mean @ found[path].reshape(mean.shape[1], -1))
    return torch.cat(rows).view(-1, len(images), len(POWERS)).transpose(0, 1)


@cached_table
def _means_by_turn(orientations: int) -> Tensor:
    """(turns, orientations²): the mean over the pairs of orientations that are a turn apart."""
    steps = torch.arange(orientations)
    turns = (steps[:, None] - steps) % orientations
    members = torch.nn.functional.one_hot(torch.minimum(turns, orientations - turns)).double()
    return (members / members.sum((0, 1))).flatten(0, 1).T


def _moduli(fields: _Fields, target: list[Axis], scale: float, count: int) -> Tensor:
    """(images, y, x) -> |images ∗ ψ|, (orientations × images, y, x)."""
    images, source = fields
    along_x = _factors(source[0], target[0], scale=scale, count=count, axis=0)
    along_y = _factors(source[1], target[1], scale=scale, count=count, axis=1)
    reduce_x, smooth_x, waves_x = (matrix.to(images) for matrix in along_x)
    reduce_y, smooth_y, waves_y = (matrix.to(images) for matrix in along_y)
    # With y first and the images second, each product below is one large one.
    modes = (reduce_y @ (images @ reduce_x.T)).transpose(0, 1).flatten(0, 1)
    rows = (modes @ waves_x).view(count, 2 * len(reduce_y), -1)
    mean = smooth_y @ (modes @ smooth_x.T).view(len(reduce_y), -1)
    real = torch.baddbmm(mean, waves_y[0], rows, beta=-exp(-(XI**2) / 2))
    found = modulus([real, waves_y[1] @ rows])
    return found.unflatten(2, (len(images), -1)).transpose(1, 2).flatten(0, 1)


@cached_table
def _factors(
    source: Axis | Pixels, target: Axis, scale: float, count: int, axis: int
) -> tuple[Tensor, ...]:
    """One axis's reducer, and from its modes the Gaussian and the waves of each orientation."""
    nodes, weights = rule(source)
    angles = torch.arange(count).double() * (pi / count)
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
