"""Learned invariants of the read-outs, which the kernel and the network both start from."""

import torch
from torch import Tensor, nn

from molscatter.scattering.reductions import by_degree

PRIOR_ATOMS = 5  # the weight of all elements' moments in each one's own, for those that are rare
MIXTURE_SIZE = 0.4  # a network's mixtures start at this size, so that their products stay below 1


class Invariants(nn.Module):
    """Mixes the fields of each centre element and l, and takes Σ_m products of the mixtures.

    Mixing scales and channels amounts to learning the wavelets' radial shapes.

    Args:
        elements: The number of centre elements.
        L: The highest degree.
        fields: The number of fields that are mixed.
        width: The number of mixtures.
        rows: How many of the mixtures are multiplied by all `width` of them.
    """

    basis: Tensor
    degrees: Tensor

    def __init__(self, *, elements: int, L: int, fields: int, width: int, rows: int) -> None:
        super().__init__()
        width = min(width, fields)
        self.rows = min(rows, width)
        self.size = (L + 1) * self.rows * width
        self.mixing = nn.Parameter(torch.eye(fields, width).repeat(elements, L + 1, 1, 1))
        self.register_buffer("basis", torch.eye(fields).expand(elements, L + 1, -1, -1))
        degrees = [l for l in range(L + 1) for _ in range(2 * l + 1)]
        self.register_buffer("degrees", torch.tensor(degrees))

    @torch.no_grad()
    def whiten(self, fields: Tensor, counts: list[int], *, power: float) -> None:
        """Start from the principal components of a sample, each of variance λ^(1 − power).

        Steps are then taken in a half-whitened basis, since nearby scales are nearly collinear.
        """
        self.basis = self.basis.contiguous()
        for l, block in enumerate(by_degree(fields.double())):
            prior = _second_moments(block) * (PRIOR_ATOMS / len(block))
            for element, own in enumerate(block.split(counts)):
                moments = (_second_moments(own) + prior) / (len(own) + PRIOR_ATOMS)
                variances, axes = torch.linalg.eigh(moments)
                variances, axes = variances.flip(0), axes.flip(1)
                variances = variances.clamp(min=0) + 1e-5 * variances[0] + 1e-12
                stretch = (variances[0] / variances) ** 0.25
                self.basis[element, l] = axes * stretch
                self.mixing[element, l] *= (variances ** (-power / 2) / stretch)[:, None]

    @torch.no_grad()
    def standardise(self, fields: Tensor, counts: list[int]) -> None:
        """Half-whiten a sample, and give its mixtures a size that suits a network."""
        self.whiten(fields, counts, power=0.5)
        sizes = sizes_by_degree(self.mix(fields, counts)).square().mean(1).sqrt()
        self.basis *= MIXTURE_SIZE / sizes[:, None, None]

    @torch.no_grad()
    def fold(self) -> None:
        """Multiply the mixing into the basis, whose size would grow as the cube of the elements."""
        self.basis = self.basis @ self.mixing
        identity = torch.eye(self.basis.shape[-1]).to(self.basis)
        self.mixing.data = identity.repeat(*self.basis.shape[:2], 1, 1)

    def mix(self, fields: Tensor, counts: list[int]) -> Tensor:
        """(atoms, lm, fields), sorted by element -> (atoms, lm, width)."""
        matrices = (self.basis @ self.mixing).index_select(1, self.degrees)
        parts = zip(fields.split(counts), matrices, strict=True)
        return torch.cat([(own.transpose(0, 1) @ matrix).transpose(0, 1) for own, matrix in parts])

    def products(self, mixed: Tensor) -> Tensor:
        """(atoms, lm, width) -> (atoms, size)."""
        blocks = [block[..., : self.rows].mT @ block for block in by_degree(mixed)]
        return torch.cat([block.flatten(1) for block in blocks], dim=1)


def sizes_by_degree(fields: Tensor) -> Tensor:
    """The root mean squares of (atoms, lm, channels), as (l, channels)."""
    return torch.stack([part.square().mean((0, 1)) for part in by_degree(fields)]).sqrt() + 1e-9


def _second_moments(fields: Tensor) -> Tensor:
    rows = fields.flatten(0, 1)
    return rows.T @ rows
