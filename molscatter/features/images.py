"""Planar scattering of any images."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from molscatter.errors import MolscatterError
from molscatter.features.grid import Pixels
from molscatter.features.morlets import POWERS, paths, scatter_plane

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
        images = torch.as_tensor(images)
        if images.shape[-2:] != self.shape or images.is_complex():
            raise MolscatterError(
                f"expected real images that end in the shape {self.shape}, "
                f"not {images.dtype} of shape {tuple(images.shape)}"
            )
        flat = images.reshape(-1, *self.shape).contiguous()
        flat = flat if flat.dtype == torch.float64 else flat.float()
        axes, edges = [Pixels(n) for n in self.shape[::-1]], [n / 2 for n in self.shape[::-1]]
        size = max(PIXELS_AT_ONCE.get(flat.device.type, 1) // (self.shape[0] * self.shape[1]), 1)
        form, result = (
            (self.scales, self.L, self.max_order, SPACING),
            (len(self.paths), len(POWERS)),
        )
        parts = [scatter_plane(part, axes, edges, *form) for part in flat.split(size) if len(part)]
        return torch.cat([flat.new_zeros(0, *result), *parts]).view(*images.shape[:-2], *result)
