"""Scattering of images by oriented Morlet wavelets, with Kymatio's arguments and results."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from molscatter.errors import MolscatterError
from molscatter.scattering.filters import Spectra, image_wavelets, image_window, tightened
from molscatter.scattering.network import Band, Bands, Design, WaveletScattering, whole_number
from molscatter.scattering.padding import PaddedAxis, Padding, checked_padding


class ImagePath(NamedTuple):
    """The label of a path. Each tuple has one entry for each of its wavelets."""

    order: int
    j: tuple[int, ...]
    """The scales are 2^j."""
    theta: tuple[int, ...]
    """The orientations, from 0 to L − 1."""
    n: tuple[int, ...]
    """The wavelets' numbers, j × L + theta."""


class Scattering2D(WaveletScattering[ImagePath]):
    """The scattering transform of images (Bruna and Mallat 2013).

    A path's coefficients are |...|x ∗ ψ₁| ... ∗ ψₘ| ∗ φ, at every 2^J-th pixel. Images
    (..., *shape) give (..., paths, height // 2^J, width // 2^J). The scales rise along a path.
    It is a differentiable torch module and a scikit-learn transformer.

    Args:
        J: The number of scales. The coefficients average over 2^J pixels.
        shape: An image's height and width.
        L: The number of orientations.
        max_order: The length of the longest paths.
        pre_pad: Whether the images come padded, to (size // 2^J + 2) × 2^J along each axis.
        backend: `"torch"` or `"numpy"`, for Kymatio's callers. The input's type decides.
        out_type: `"array"`; `"list"`, of each path's label with its `"coef"`; or `"dict"`, by `n`.
        padding: `"reflect"`, `"symmetric"`, `"zero"` or `"periodic"`. By default the first, or the
            last if `tight`.
        tight: Whether to keep the norm: the filters form a tight frame, any wavelet may follow any
            other, and only the averages are subsampled.
        oversampling: Samples every field and the result 2^oversampling times more finely.
        centred: Whether the positions cover the whole image and are centred on it, as Kymatio's
            are not. A size that 2^J does not divide then gets one more.
    """

    def __init__(
        self,
        J: int,
        shape: Sequence[int],
        L: int = 8,
        max_order: int = 2,
        pre_pad: bool = False,
        backend: str = "torch",
        out_type: Literal["array", "list", "dict"] = "array",
        *,
        padding: Padding | None = None,
        tight: bool = False,
        oversampling: int = 0,
        centred: bool = False,
    ) -> None:
        super().__init__()
        self.J, self.shape, self.L, self.max_order = J, shape, L, max_order
        self.pre_pad, self.backend, self.out_type = pre_pad, backend, out_type
        self.padding, self.tight = padding, tight
        self.oversampling, self.centred = oversampling, centred
        self._checked_network()

    @property
    def signal_shape(self) -> tuple[int, ...]:
        """The shape of one image, with its padding if it comes padded."""
        return self._checked_network().shape

    def _design(self) -> "_ImageDesign":
        J = whole_number("J", self.J, least=1)
        if np.shape(self.shape) != (2,):
            raise MolscatterError(f"shape must be a height and a width, not {self.shape!r}")
        shape = tuple(whole_number("each size in shape", size, least=1) for size in self.shape)
        if min(shape).bit_length() <= J:
            raise MolscatterError(f"2^J may not exceed the shape {shape}; lower J from {J}")
        if self.pre_pad and (self.centred or self.padding):
            raise MolscatterError("images that come padded take neither `padding` nor `centred`")
        return _ImageDesign(
            J=J,
            shape=shape,
            L=whole_number("L", self.L, least=1),
            max_order=whole_number("max_order", self.max_order, least=0),
            oversampling=whole_number("oversampling", self.oversampling, least=0),
            padding=checked_padding(self.padding, tight=self.tight and not self.pre_pad),
            pre_pad=bool(self.pre_pad),
            tight=bool(self.tight),
            centred=bool(self.centred),
        )


@dataclass(frozen=True)
class _ImageDesign(Design[ImagePath]):
    J: int
    shape: tuple[int, ...]
    L: int
    max_order: int
    oversampling: int
    padding: Padding
    pre_pad: bool
    tight: bool
    centred: bool

    @property
    def axes(self) -> tuple[PaddedAxis, ...]:
        return tuple(self._axis(size) for size in self.shape)

    def bands_after(self, path: Bands) -> list[Band]:
        first = path[-1].j + 1 if path and not self.tight else 0
        return [
            Band(
                bank=0,
                j=j,
                members=tuple(range(j * self.L, (j + 1) * self.L)),
                step=1 if self.tight else 2 ** max(j - self.oversampling, 0),
            )
            for j in range(first, self.J)
        ]

    def wavelets(self, band: Band) -> Spectra:
        if self.tight:
            return self._tight_wavelets[list(band.members)]
        return image_wavelets(self._grid, band.j, self.L)

    def window(self) -> Spectra:
        # Kymatio's is too narrow for the result's spacing, and its aliasing would change the norm.
        window = image_window(self._grid, self.J + 1 if self.tight else self.J)
        return window / window[0, 0]

    def output_step(self, step: int) -> int:
        return 2 ** max(self.J - self.oversampling, 0)

    def kept(self, axis: PaddedAxis, step: int) -> range:
        is_unpadded = axis.size == axis.padded and not self.pre_pad
        margin = 0 if is_unpadded else 2**self.J // step
        return range(margin, axis.padded // step - margin)

    def label(self, bands: Bands, members: tuple[int, ...]) -> ImagePath:
        return ImagePath(
            order=len(members),
            j=tuple(band.j for band in bands),
            theta=tuple(n % self.L for n in members),
            n=members,
        )

    def _axis(self, size: int) -> PaddedAxis:
        scale = 2**self.J
        cells = -(-size // scale) if self.centred else size // scale
        padded = (cells + 2) * scale
        if self.pre_pad:
            return PaddedAxis(size=padded, padded=padded, start=0)
        first = (size - cells * scale + self.output_step(1)) // 2  # the pixel of a centred result
        if self.padding == "periodic" and size % scale == 0:
            return PaddedAxis(size=size, padded=size, start=-first if self.centred else 0)
        start = scale - first if self.centred else (padded - size) // 2
        return PaddedAxis(size=size, padded=padded, start=start)

    @property
    def _grid(self) -> list[int]:
        return [axis.padded for axis in self.axes]

    @cached_property
    def _tight_wavelets(self) -> Spectra:
        wavelets = [image_wavelets(self._grid, j, self.L) for j in range(self.J)]
        return tightened(np.concatenate(wavelets), self.window())
