"""Learned invariants of the read-outs, which the kernel and the network both start from."""

import torch
from torch import Tensor, nn

from molscatter.scattering.reductions import by_degree


class Invariants(nn.Module):
    """Mixes the fields of each centre element and l, and takes Σ_m products of the mixtures.

    Mixing scales and channels amounts to learning the wavelets' radial shapes. Each of the first
    `rows` mixtures is multiplied by all `width` of them.
    """

    basis: Tensor
    degrees: Tensor

    def __init__(self, elements: int, L: int, fields: int, width: int, rows: int) -> None:
        super().__init__()
        orders, width = [2 * l + 1 for l in range(L + 1)], min(width, fields)
        self.rows = min(rows, width)
        self.size = (L + 1) * self.rows * width
        self.mixing = nn.Parameter(torch.eye(fields, width).repeat(elements, L + 1, 1, 1))
        self.register_buffer("basis", torch.eye(fields).repeat(elements, L + 1, 1, 1))
        self.register_buffer("degrees", torch.arange(L + 1).repeat_interleave(torch.tensor(orders)))

    @torch.no_grad()
    def whiten(self, fields: Tensor, counts: list[int], flatten: float) -> None:
        """Start from the principal components of a sample, each of variance λ^(1 − flatten).

        Steps are then taken in a half-whitened basis, since nearby scales are nearly collinear.
        """
        for element, own in enumerate(fields.double().split(counts)):
            # An element with few atoms, or none, in the sample leans on all the others.
            for l, (some, every) in enumerate(
                zip(by_degree(own), by_degree(fields.double()), strict=True)
            ):
                some, every = some.flatten(0, 1), every.flatten(0, 1)
                moments = (some.T @ some + every.T @ every * (5 / len(fields))) / (len(own) + 5)
                values, vectors = torch.linalg.eigh(moments)
                values, vectors = values.flip(0), vectors.flip(1)
                values = values.clamp(min=0) + 1e-5 * values[0] + 1e-12
                stretch = (values[0] / values) ** 0.25
                self.basis[element, l] = vectors * stretch
                self.mixing[element, l] *= (values ** (-flatten / 2) / stretch)[:, None]

    @torch.no_grad()
    def standardise(self, fields: Tensor, counts: list[int]) -> None:
        """Half-whiten a sample, and give its mixtures a size that suits a network."""
        self.whiten(fields, counts, flatten=0.5)
        sizes = sizes_by_degree(self.mix(fields, counts)).square().mean(1).sqrt()
        self.basis *= 0.4 / sizes[:, None, None]

    def mix(self, fields: Tensor, counts: list[int]) -> Tensor:
        """(atoms, lm, fields), sorted by element -> (atoms, lm, width)."""
        matrices = (self.basis @ self.mixing).index_select(1, self.degrees)
        parts = zip(fields.split(counts), matrices, strict=True)
        return torch.cat([(own.transpose(0, 1) @ w).transpose(0, 1) for own, w in parts])

    def products(self, mixed: Tensor) -> Tensor:
        """(atoms, lm, width) -> (atoms, size)."""
        return torch.cat([(b[..., : self.rows].mT @ b).flatten(1) for b in by_degree(mixed)], dim=1)


def sizes_by_degree(fields: Tensor) -> Tensor:
    """The root mean squares of (atoms, lm, channels), as (l, channels)."""
    return torch.stack([part.square().mean((0, 1)) for part in by_degree(fields)]).sqrt() + 1e-9
