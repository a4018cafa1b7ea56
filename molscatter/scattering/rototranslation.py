"""Scattering of images on the group of rotations and translations, for textures."""

from collections.abc import Iterator, Sequence
from math import ceil, gcd, log2, pi
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from molscatter.errors import MolscatterError
from molscatter.scattering.caching import cached_table
from molscatter.scattering.cascade import Cascade
from molscatter.scattering.estimator import Transformer
from molscatter.scattering.filters import (
    IMAGE_FREQUENCY,
    IMAGE_WIDTH,
    image_wavelets,
    image_window,
    signal_wavelet,
)
from molscatter.scattering.layers import Filters
from molscatter.scattering.network import whole_number
from molscatter.scattering.padding import PaddedAxis, Padding, checked_padding, pad
from molscatter.scattering.reductions import modulus
from molscatter.scattering.signals import map_signals

PIXELS_AT_ONCE = {"cpu": 1 << 14, "cuda": 1 << 20}


class RotoTranslationPath(NamedTuple):
    """The label of a coefficient."""

    order: int
    j: tuple[int, ...]
    """Each layer's scale in space is 2^j."""
    turn: int | None = None
    """At order 2, the angle between the two wavelets, in steps of π / L. None for the Gaussian."""
    k: int | None = None
    """At order 2, the wavelet along the angle has the scale 2^k π / L. None for the mean."""


class _Wavelet(NamedTuple):
    """The wavelets of one scale, in every direction."""

    j: float
    k: int | None = None


class _Field(NamedTuple):
    """A function of position and angle."""

    inside: Tensor
    """(images, turns, angles, points of the image)."""
    padded: Tensor | None = None
    """(images, angles, rows, columns), if a layer follows."""


class RotoTranslationScattering2D(Transformer):
    """Invariants to rotation and translation, and on request to scale (Sifre and Mallat 2013).

    The first layer, U(u, θ) = |x ∗ ψ_{j₁,θ}|(u), is a function of position and angle. The second
    filters it in space with ψ_{j₂,θ+turn}, which turns with θ, or with a Gaussian, and then along
    θ with a wavelet or the mean. Each coefficient is a modulus, averaged over the image and over
    θ. Unlike averages over each angle alone, they still tell which orientations occur together.
    The scales do not fall along a path: j₂ ≥ j₁.

    Images (..., *shape) give (..., paths). Beyond order 0, the image's mean, they are positive;
    classify their logarithms. It is a differentiable torch module and a scikit-learn transformer.

    Args:
        J: The number of scales, an octave apart.
        shape: An image's height and width.
        L: The number of orientations.
        max_order: 1 or 2.
        dilations: For invariance to scale, each coefficient is the geometric mean of this many,
            with all wavelets dilated by 1, √2, 2, ...
        padding: `"reflect"`, `"symmetric"`, `"zero"` or `"periodic"`.
        oversampling: Samples every field 2^oversampling times more finely.

    Attributes:
        paths: The `RotoTranslationPath` of each coefficient.
    """

    def __init__(
        self,
        J: int,
        shape: Sequence[int],
        L: int = 8,
        max_order: int = 2,
        *,
        dilations: int = 1,
        padding: Padding = "reflect",
        oversampling: int = 0,
    ) -> None:
        super().__init__()
        self.J, self.shape, self.L, self.max_order = J, shape, L, max_order
        self.dilations, self.padding, self.oversampling = dilations, padding, oversampling
        self._check_arguments()
        self._axes = tuple(self._axis(size) for size in self.signal_shape)
        self._grid = tuple(axis.padded for axis in self._axes)
        self.paths = self._paths()

    def forward(self, images: Any) -> Any:
        """Images (..., *shape) to coefficients (..., paths), as a tensor or an array like them."""
        dilated = torch.as_tensor(self.dilated(images))
        moduli = dilated[..., 1:].log().mean(dim=-2).exp()
        found = torch.cat([dilated[..., 0, :1], moduli], dim=-1)
        return found if isinstance(images, Tensor) else found.numpy()

    def dilated(self, images: Any) -> Any:
        """The coefficients before their mean over dilations, (..., dilations, paths).

        Row d is what the image would give if it were shrunk by √2^d. A classifier that is trained
        on all rows learns how each class changes with scale.
        """
        found = map_signals(
            self._scatter,
            images,
            shape=self.signal_shape,
            result=(self.dilations, len(self.paths)),
            points_at_once=PIXELS_AT_ONCE,
        )
        return found if isinstance(images, Tensor) else found.numpy()

    def _check_arguments(self) -> None:
        whole_number("J", self.J, least=1)
        whole_number("L", self.L, least=2)
        whole_number("dilations", self.dilations, least=1)
        whole_number("oversampling", self.oversampling, least=0)
        checked_padding(self.padding, tight=False)
        if self.max_order not in (1, 2):
            raise MolscatterError(f"max_order must be 1 or 2, not {self.max_order!r}")
        if np.shape(self.shape) != (2,):
            raise MolscatterError(f"shape must be a height and a width, not {self.shape!r}")
        smallest = min(whole_number("each size in shape", size, least=1) for size in self.shape)
        if self._coarsest + 1 > log2(smallest):
            raise MolscatterError(
                f"2^J × √2^(dilations − 1) may not exceed the shape {self.signal_shape}; "
                f"lower J from {self.J} or dilations from {self.dilations}"
            )

    @property
    def _coarsest(self) -> float:
        return self.J - 1 + (self.dilations - 1) / 2

    def _axis(self, size: int) -> PaddedAxis:
        if self.padding == "periodic":
            return PaddedAxis(size=size, padded=size, start=0)
        margin = 2 ** max(int(self._coarsest), 1)
        padded = (ceil(size / margin) + 2) * margin
        return PaddedAxis(size=size, padded=padded, start=padded // 2 - size // 2)

    def _paths(self) -> list[RotoTranslationPath]:
        paths = [RotoTranslationPath(order=0, j=())]
        paths += [RotoTranslationPath(order=1, j=(j,)) for j in range(self.J)]
        if self.max_order == 2:
            paths += [
                RotoTranslationPath(order=2, j=(j1, j2), turn=turn, k=k)
                for j1 in range(self.J)
                for j2 in range(j1, self.J)
                for k in _angular_scales(self.L)
                for turn in _turns(self.L, k)
            ]
        return paths

    def _routes(self, dilation: int) -> list[tuple[_Wavelet, ...]]:
        """The cascade's paths for one dilation. Each holds all turns, in the order of `paths`."""
        routes = []
        for path in self.paths:
            scales = [j + dilation / 2 for j in path.j]
            routes.append(tuple(map(_Wavelet, scales, (None, path.k))))
        return list(dict.fromkeys(routes))

    def _scatter(self, images: Tensor) -> Tensor:
        routes = [self._routes(dilation) for dilation in range(self.dilations)]
        needed = {route for each in routes for route in each}

        def propagate(
            field: _Field, path: tuple[_Wavelet, ...]
        ) -> Iterator[tuple[_Wavelet, _Field]]:
            assert field.padded is not None
            spectra = torch.fft.fft2(field.padded)
            layer = self._second_layer if path else self._first_layer
            for j in sorted({route[-1].j for route in needed if route and route[:-1] == path}):
                yield from layer(spectra, j)

        cascade = Cascade(
            propagate=propagate,
            average=lambda field: field.inside.mean(dim=(2, 3)),
            max_order=self.max_order,
        )
        padded = pad(images, self._axes, self.padding)[:, None]
        found = cascade(_Field(inside=images.flatten(1)[:, None, None], padded=padded))
        rows = [torch.cat([found[route] for route in each], dim=1) for each in routes]
        return torch.stack(rows, dim=1)

    def _first_layer(self, spectra: Tensor, j: float) -> Iterator[tuple[_Wavelet, _Field]]:
        # Half an octave finer than the wavelet, since a second one of the same scale follows.
        step = self._step(max(int(j - 0.5), 0))
        filtered = self._filtered(spectra, j, step)[: self.L, :, 0].transpose(0, 1)
        moduli = modulus([filtered.real, filtered.imag])
        inside = self._inside(moduli, step).flatten(2)[:, None]
        yield _Wavelet(j), _Field(inside=inside, padded=moduli)

    def _second_layer(self, spectra: Tensor, j: float) -> Iterator[tuple[_Wavelet, _Field]]:
        # Only a mean follows, which every second pixel measures even at the finest scale.
        step = self._step(max(int(j), 1))
        filtered = torch.view_as_real(self._inside(self._filtered(spectra, j, step), step))
        # (images, real or imaginary, second filter, first angle, rows, columns)
        parts = filtered.permute(1, 5, 0, 2, 3, 4).flatten(1, 3).flatten(2)
        rows, signs = _by_turn(self.L)
        parts = parts.index_select(1, rows.to(parts.device)).unflatten(1, signs.shape)
        for k in _angular_scales(self.L):
            count = len(_turns(self.L, k))
            matrices = (_along_angle(self.L, k) * signs[:count, None]).to(parts)
            moduli = modulus(matrix @ parts[:, :count] for matrix in matrices)
            yield _Wavelet(j, k), _Field(inside=moduli)

    def _step(self, octaves: int) -> int:
        return gcd(2 ** max(octaves - self.oversampling, 0), *self._grid)

    def _filtered(self, spectra: Tensor, j: float, step: int) -> Tensor:
        """(images, angles, *source) to (L wavelets and the Gaussian, images, angles, *grid)."""
        source = tuple(spectra.shape[2:])
        filters = _filters(
            source=source,
            grid=tuple(size // step for size in self._grid),
            j=j - log2(self._grid[0] / source[0]),
            L=self.L,
        )
        return filters.convolve(spectra.flatten(2).mT)

    def _inside(self, fields: Tensor, step: int) -> Tensor:
        """Without the padding, for fields that hold every step-th pixel of the grid."""
        rows, columns = (
            slice(ceil(axis.start / step), ceil((axis.start + axis.size) / step))
            for axis in self._axes
        )
        return fields[..., rows, columns]


def _angular_scales(L: int) -> list[int | None]:
    return [None, *range(int(log2(L)))]


def _turns(L: int, k: int | None) -> list[int | None]:
    """The Gaussian with the mean along the angle would repeat order 1."""
    return [*range(L)] if k is None else [*range(L), None]


@cached_table
def _filters(source: tuple[int, ...], grid: tuple[int, ...], j: float, L: int) -> Filters:
    """The wavelets of scale 2^j source pixels, and a Gaussian as wide as they are."""
    window = image_window(source, j + 1)
    return Filters(np.concatenate([image_wavelets(source, j, L), window[None]]), grid)


@cached_table
def _by_turn(L: int) -> tuple[Tensor, Tensor]:
    """How to sort the rows (part, second filter, first angle) into (turn, part and first angle).

    Returns:
        The rows to take, and their signs. A wavelet turned by π is its own conjugate.
    """
    first = torch.arange(L)
    second = first[:, None] + first
    filters = torch.cat([second % L, torch.full((1, L), L)])
    real = filters * L + first
    rows = torch.cat([real, real + (L + 1) * L], dim=1)
    signs = torch.ones(L + 1, 2 * L, dtype=torch.float64)
    signs[:L, L:][second >= L] = -1
    return rows.flatten(), signs


@cached_table
def _along_angle(L: int, k: int | None) -> Tensor:
    """A convolution around the whole circle, (real or imaginary, 1, angles, 2 L).

    It takes a field's real and then its imaginary parts at the L angles below π. At the other L
    angles, the field is their conjugate.
    """
    if k is None:
        matrix = np.full((1, 2 * L), 1 / (2 * L))
    else:
        spectrum = signal_wavelet(
            size=2 * L,
            frequency=IMAGE_FREQUENCY / (2 * pi * 2**k),
            bandwidth=1 / (2 * pi * IMAGE_WIDTH * 2**k),
        )
        angles = np.arange(2 * L)
        matrix = np.fft.ifft(spectrum)[angles[:, None] - angles]
    below, above = matrix[:, :L], matrix[:, L:]
    folded = np.concatenate([below + above, 1j * (below - above)], axis=1)
    return torch.from_numpy(np.stack([folded.real, folded.imag])[:, None])
