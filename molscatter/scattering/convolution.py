"""Wavelet convolutions of a volume, as one small matrix for each axis and with no FFT."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor

from molscatter.scattering.caching import cached_table
from molscatter.scattering.grid import Axis, Grid, rule, stacked
from molscatter.scattering.reductions import modulus
from molscatter.scattering.wavelets import amplitude, gaussian_monomials, harmonics

TOLERANCE = 2e-3  # for the modes that the filters on a `Grid` drop; the integrals feel its square
SLAB = 120_000  # values of a field that are computed together, so that they stay in the cache


@dataclass(frozen=True)
class Wavelets:
    """The wavelets of one scale, from one product grid to another.

    They are smooth, so each axis is first reduced to the few modes that they pass.
    """

    reducers: Sequence[Tensor | None]
    """For x, y and z, (batch, modes, source), or None where all modes are kept."""
    filters: Sequence[Sequence[Tensor]]
    """For x, y and z, and for each degree, (batch, target, modes)."""
    _repeated: dict[int, list[list[Tensor]]] = field(default_factory=dict)
    """The filters once for each channel, by the number of channels."""

    @classmethod
    def chain(
        cls, source: Grid, targets: Sequence[Grid], scales: Sequence[float], max_degree: int
    ) -> Iterator["Wavelets"]:
        """For rising scales. Each one after the first reduces the modes of the one before."""
        keys: list[list[Any]] = [[None] * len(axes) for axes in source.axes]
        for target, scale in zip(targets, scales, strict=True):
            keys = [
                [
                    _AxisFilter(
                        source=start, finer=finer, target=end, scale=scale, max_degree=max_degree
                    )
                    for start, finer, end in zip(*axes, strict=True)
                ]
                for axes in zip(source.axes, keys, target.axes, strict=True)
            ]
            reducers = [stacked(lambda p: _factors(p).reducer, own, source.like) for own in keys]
            filters = [stacked(lambda p: _factors(p).filters, own, source.like) for own in keys]
            yield cls(reducers, [matrices.unbind(1) for matrices in filters])

    def reduce(self, volume: Tensor) -> Tensor:
        """(batch, channels, z, y, x) -> the same axes, in modes."""
        batch, channels, _, ny, nx = volume.shape
        x, y, z = self.reducers
        modes = volume.reshape(batch, channels, -1, ny * nx)
        modes = (modes if z is None else z[:, None] @ modes).view(batch, -1, nx)
        modes = (modes if x is None else torch.bmm(modes, x.mT)).unflatten(1, (-1, ny))
        return (modes if y is None else y[:, None] @ modes).unflatten(1, (channels, -1))

    def modulus(self, modes: Tensor, l: int, orders: slice = slice(None)) -> Tensor:
        """√Σ_m (volume ∗ ψ_lm)², (batch, channels, z, y, x), from what `reduce` gave.

        Each product contracts the last axis and puts its result first, so nothing is transposed
        in memory, and after three the axes are back in order.
        """
        batch, channels, nz, ny, nx = modes.shape
        count, gain = batch * channels, amplitude(l)
        if channels not in self._repeated:
            self._repeated[channels] = [
                [f[:, None].expand(-1, channels, -1, -1).flatten(0, 1) for f in matrices]
                for matrices in self.filters
            ]
        fx, fy, fz = self._repeated[channels]
        depth, height = fz[0].shape[1], fy[0].shape[1]

        def fields(along_x: Sequence[Tensor]) -> Iterator[Tensor]:
            along_y: dict[tuple[int, int], Tensor] = {}
            for harmonic in harmonics(l)[orders]:
                result = modes.new_empty(count, depth, height * along_x[0].shape[2] // nz)
                for term, ((a, b, c), value) in enumerate(harmonic.items()):
                    if (a, b) not in along_y:
                        along_y[a, b] = torch.bmm(fy[b], along_x[a]).view(count, -1, nz).mT
                    result.baddbmm_(fz[c], along_y[a, b], beta=min(term, 1), alpha=value * gain)
                yield result

        rows = modes.view(count, -1, nx).mT
        filtered = [torch.bmm(f, rows).view(count, -1, ny).mT for f in fx[: l + 1]]
        # An odd width keeps a slab's rows from sharing their places in the cache.
        width = (SLAB // (count * depth * height)) | 1 if modes.is_cpu else fx[0].shape[1]
        slabs = [
            modulus(fields(along_x)).view(batch, channels, depth, height, -1)
            for along_x in zip(*(f.split(width * nz, 2) for f in filtered), strict=True)
        ]
        return slabs[0] if len(slabs) == 1 else torch.cat(slabs, 4)


def factorise(filters: Tensor, tolerance: float) -> tuple[Tensor, Tensor]:
    """(degree, target, source) as a reducer (modes, source) and filters (degree, target, modes)."""
    _, values, modes = torch.linalg.svd(filters.flatten(0, 1), full_matrices=False)
    reducer = modes[values > tolerance * values[0]]
    return reducer, filters @ reducer.T


class _AxisFilter(NamedTuple):
    """One axis of one scale's wavelets. It starts from the modes of the `finer` scale, if any."""

    source: Axis
    finer: "_AxisFilter | None"
    target: Axis
    scale: float
    max_degree: int


class _Factors(NamedTuple):
    reducer: Tensor
    filters: Tensor
    expansion: Tensor
    """(source, modes): what each mode stands for."""


@cached_table
def _factors(key: _AxisFilter) -> _Factors:
    nodes, weights = rule(key.source)
    targets = rule(key.target)[0]
    filters = gaussian_monomials(targets[:, None] - nodes, key.scale, key.max_degree) * weights
    # The faint tails count under a square root, so errors are weighed against the fields' sizes.
    before, after = key.source.envelope() ** 0.5, key.target.envelope()[:, None] ** 0.35
    inputs = _factors(key.finer).expansion if key.finer else before.diag()
    reducer, filters = factorise(filters @ inputs / after, TOLERANCE)
    return _Factors(
        reducer=reducer if key.finer else reducer / before,
        filters=filters * after,
        expansion=inputs @ reducer.T,
    )
