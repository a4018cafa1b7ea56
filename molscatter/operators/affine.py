"""The part of a layer before its activation: v -> Wv + Kv + b."""

from math import prod
from typing import NamedTuple

import torch
from torch import Tensor, nn

from molscatter.operators.cosines import check_shape, expand, project


class Affine(NamedTuple):
    """W mixes channels point by point. K is an integral operator of finite rank.

    Kv = Σ_ij C_ij ⟨v, φ_j⟩ φ_i, where the φ are products of cosines. K has the norm of C on every
    grid.
    """

    pointwise: Tensor
    """W, (outputs, inputs)."""
    kernel: Tensor
    """C, (outputs × rank, inputs × rank)."""
    bias: Tensor
    """The function b in the same basis, (outputs × rank,)."""
    modes: tuple[int, ...]

    def __call__(self, v: Tensor) -> Tensor:
        check_shape(v, self.pointwise.shape[1], self.modes)
        inner = project(v, self.modes).flatten(1) @ self.kernel.T + self.bias
        return mix(self.pointwise, v) + expand(inner.unflatten(1, (-1, *self.modes)), v.shape[2:])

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
