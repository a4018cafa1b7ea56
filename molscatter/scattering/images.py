"""Planar scattering of any images."""

from collections.abc import Sequence

from torch import Tensor, nn

from molscatter.errors import MolscatterError
from molscatter.scattering.grid import Pixels
from molscatter.scattering.morlets import POWERS, paths, scatter_plane
from molscatter.scattering.signals import map_signals

PIXELS_AT_ONCE = {"cpu": 1 << 14, "cuda": 1 << 21}
SPACING = 0.45  # in wavelet widths; the tests hold the sums within 3e-3 of those over all pixels


class MorletScattering2D(nn.Module):
    """Invariants to rotation, reflection and translation of images that are zero outside.

    Images (..., *shape) give (..., len(paths), 2): Σ_pixels U and Σ_pixels U², where U is the
    Morlet wavelet modulus along a path (Hirn, Mallat and Poilvert 2017). It computes on the input's
    device, in float64 if that is the input's type and otherwise in float32.

    Args:
        J: The number of octaves above the finest scale.
        shape: An image's height and width.
        L: The number of orientations.
        Q: The number of scales to an octave.
        sigma_0: The finest scale, in pixels.
        max_order: 1 or 2.

    Attributes:
        paths: For each row of the result, its `order`, `scale` and `scale2` in pixels, and `turn`,
            the angle between its two wavelets in steps of π / L.
    """

    def __init__(
        self,
        J: int,
        shape: Sequence[int],
        L: int = 16,
        Q: int = 1,
        sigma_0: float = 2.0,
        max_order: int = 2,
    ) -> None:
        super().__init__()
        if J < 0 or min(L, Q, sigma_0) < 1 or max_order not in (1, 2) or len(shape) != 2:
            raise MolscatterError(
                "J must be at least 0; L, Q and sigma_0 at least 1; max_order 1 or 2; "
                "and shape two sizes"
            )
        self.shape, self.L, self.max_order = tuple(shape), L, max_order
        self.scales = [sigma_0 * 2 ** (j / Q) for j in range(J * Q + 1)]
        self.paths = paths(self.scales, L, max_order)

    def forward(self, images: Tensor) -> Tensor:
        """Images (..., *shape) to coefficients (..., len(paths), 2)."""
        result = len(self.paths), len(POWERS)
        return map_signals(
            self._scatter, images, shape=self.shape, result=result, points_at_once=PIXELS_AT_ONCE
        )

    def _scatter(self, images: Tensor) -> Tensor:
        height, width = self.shape
        return scatter_plane(
            images,
            source=[Pixels(width), Pixels(height)],
            edges=[width / 2, height / 2],
            scales=self.scales,
            orientations=self.L,
            max_order=self.max_order,
            spacing=SPACING,
        )
