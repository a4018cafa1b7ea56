"""Planar scattering of any images."""

from collections.abc import Sequence

from torch import Tensor, nn

from molscatter.errors import MolscatterError
from molscatter.scattering.grid import Pixels
from molscatter.scattering.morlets import POWERS, paths, scatter_plane
from molscatter.scattering.signals import map_signals

PIXELS_AT_ONCE = {"cpu": 1 << 14, "cuda": 1 << 21}
SPACING = 0.45


class MorletScattering2D(nn.Module):
    """Invariants to rotation, reflection and translation of images that are zero outside.

    Images (..., *shape) give (..., len(paths), 2): Σ_pixels U and Σ_pixels U², at the scales
    sigma_0 × 2^(j/Q) pixels, j = 0..J × Q, with L orientations. `paths` labels the rows.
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
        result = len(self.paths), len(POWERS)
        return map_signals(self._scatter, images, self.shape, result, PIXELS_AT_ONCE)

    def _scatter(self, images: Tensor) -> Tensor:
        axes, edges = [Pixels(n) for n in self.shape[::-1]], [n / 2 for n in self.shape[::-1]]
        return scatter_plane(images, axes, edges, self.scales, self.L, self.max_order, SPACING)
