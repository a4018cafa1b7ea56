"""The part of a layer before its activation: v -> Wv + Kv + b."""

from math import pi, prod
from typing import NamedTuple

import torch
from torch import Tensor, nn

from molscatter.errors import MolscatterError


class Affine(NamedTuple):
    """W mixes channels point by point. K is an integral operator of finite rank.

    Kv = Σ_ij C_ij ⟨v, φ_j⟩ φ_i, where the φ are products of cosines. They are orthonormal under
    the midpoint rule as they are under the integral, so K has the norm of C on every grid.
    """

    pointwise: Tensor
    """W, (outputs, inputs)."""
    kernel: Tensor
    """C, (outputs × rank, inputs × rank)."""
    bias: Tensor
    """The function b in the same basis, (outputs × rank,)."""
    modes: tuple[int, ...]

    def __call__(self, v: Tensor) -> Tensor:
        inner = self.project(v) @ self.kernel.T + self.bias
        return mix(self.pointwise, v) + self.expand(inner, v)

    def adjoint(self) -> "Affine":
        """Without the bias."""
        zeros = self.bias.new_zeros(self.kernel.shape[1])
        return self._replace(pointwise=self.pointwise.T, kernel=self.kernel.T, bias=zeros)

    def norm(self) -> Tensor:
        """Of W + K in L². It acts as W outside the span of the φ, and as one matrix within."""
        identity = torch.eye(prod(self.modes)).to(self.kernel)
        within = torch.kron(self.pointwise.contiguous(), identity) + self.kernel
        return torch.maximum(spectral_norm(self.pointwise), spectral_norm(within))

    def scaled(self, factor: Tensor) -> "Affine":
        return self._replace(pointwise=factor * self.pointwise, kernel=factor * self.kernel)

    def project(self, v: Tensor) -> Tensor:
        """The inner products ⟨v, φ_j⟩, (batch, channels × rank)."""
        grid, channels = v.shape[2:], self.pointwise.shape[1]
        fits = len(grid) == len(self.modes) and all(
            size >= modes for size, modes in zip(grid, self.modes, strict=True)
        )
        if not fits or v.shape[1] != channels:
            raise MolscatterError(
                f"expected (batch, {channels}, *grid) with a grid of at least {self.modes}, "
                f"not {tuple(v.shape)}"
            )
        for modes, size in zip(self.modes, grid, strict=True):
            v = v.movedim(2, -1) @ _cosines(modes, size, v).T / size
        return v.flatten(1)

    def expand(self, coefficients: Tensor, like: Tensor) -> Tensor:
        """The function with those coefficients, on the grid of `like`."""
        v = coefficients.unflatten(1, (-1, *self.modes))
        for modes, size in zip(self.modes, like.shape[2:], strict=True):
            v = v.movedim(2, -1) @ _cosines(modes, size, v)
        return v


class Weights(nn.Module):
    """Free parameters, which each kind of layer constrains in its own way."""

    def __init__(self, inputs: int, outputs: int, modes: tuple[int, ...]) -> None:
        super().__init__()
        self.modes, rank = tuple(modes), prod(modes)
        self.pointwise = nn.Parameter(nn.init.orthogonal_(torch.empty(outputs, inputs)))
        spread = 0.1 / (inputs * rank) ** 0.5
        self.kernel = nn.Parameter(spread * torch.randn(outputs * rank, inputs * rank))
        self.bias = nn.Parameter(torch.zeros(outputs * rank))

    def forward(self) -> Affine:
        return Affine(
            pointwise=self.pointwise, kernel=self.kernel, bias=self.bias, modes=self.modes
        )


def mix(matrix: Tensor, v: Tensor) -> Tensor:
    """Applies (outputs, inputs) to the channels of v at each point."""
    return torch.einsum("oi,bi...->bo...", matrix, v)


def spectral_norm(matrix: Tensor) -> Tensor:
    return torch.linalg.matrix_norm(matrix, 2)


def _cosines(modes: int, size: int, like: Tensor) -> Tensor:
    waves = torch.arange(modes).to(like)[:, None]
    centres = (torch.arange(size).to(like) + 0.5) / size
    return torch.cos(pi * waves * centres) * (1 + waves.clamp(max=1)).sqrt()
