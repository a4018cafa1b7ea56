"""Injective layers, each with its left inverse."""

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from molscatter.errors import MolscatterError
from molscatter.operators.affine import Affine, Weights, mix, spectral_norm
from molscatter.operators.contraction import fixed_point, shrinkage
from molscatter.scattering.precision import full_precision


class InjectiveAffine(nn.Module):
    """v -> (W + K)(gv) + b, with positive gains g, WᵀW = I and ‖K‖ < 1.

    Then ‖(W + K)u‖ ≥ (1 − ‖K‖)‖u‖, so it is injective whatever the weights.
    """

    def __init__(self, inputs: int, outputs: int, modes: tuple[int, ...]) -> None:
        super().__init__()
        if outputs < inputs:
            raise MolscatterError(f"no such layer from {inputs} channels to {outputs} is injective")
        self.weights = Weights(inputs, outputs, modes)
        self.log_gains = nn.Parameter(torch.zeros(inputs))

    @full_precision()
    def forward(self, v: Tensor) -> Tensor:
        return self._affine()(mix(self.log_gains.exp().diag(), v))

    @full_precision()
    def inverse(self, y: Tensor) -> Tensor:
        affine = self._affine()
        back = affine.pointwise.T
        u = fixed_point(lambda u: u + mix(back, y - affine(u)), mix(back, y))
        return mix((-self.log_gains).exp().diag(), u)

    def _affine(self) -> Affine:
        free = self.weights()
        columns, triangle = torch.linalg.qr(free.pointwise)
        signs = torch.where(triangle.diagonal() < 0, -1, 1)  # so that W moves smoothly in training
        kernel = free.kernel * shrinkage(spectral_norm(free.kernel))
        return free._replace(pointwise=columns * signs, kernel=kernel)


class InjectiveLayer(nn.Module):
    """σ(Wv + Kv + b), with an injective linear part and the bijective leaky ReLU.

    Args:
        inputs: The channels of v.
        outputs: The channels of the result, at least `inputs`.
        modes: How many cosines K keeps along each axis of the grid.
        slope: Of σ below zero.
    """

    def __init__(
        self, inputs: int, outputs: int, modes: tuple[int, ...], slope: float = 0.3
    ) -> None:
        super().__init__()
        if not slope > 0:
            raise MolscatterError("the slope must be above 0; for ReLU, use InjectiveReLULayer")
        self.affine = InjectiveAffine(inputs, outputs, modes)
        self.slope = slope

    @full_precision()
    def forward(self, v: Tensor) -> Tensor:
        return leaky_relu(self.affine(v), self.slope)

    @full_precision()
    def inverse(self, y: Tensor) -> Tensor:
        """The v, (batch, inputs, *grid), that gives y."""
        return self.affine.inverse(leaky_relu(y, 1 / self.slope))


class InjectiveReLULayer(nn.Module):
    """ReLU of the widened map (Tv + b, −D(Tv + b)), with T injective and D positive and diagonal.

    Wherever one channel of a pair is cut off, the other is not. So the active channels determine
    Tv + b at every point, which is the directed-spanning-set condition.

    Args:
        inputs: The channels of v.
        outputs: The channels of the result, even and at least twice `inputs`.
        modes: How many cosines K keeps along each axis of the grid.
    """

    def __init__(self, inputs: int, outputs: int, modes: tuple[int, ...]) -> None:
        super().__init__()
        if outputs % 2 or outputs < 2 * inputs:
            raise MolscatterError(f"ReLU needs an even number of outputs, at least {2 * inputs}")
        self.affine = InjectiveAffine(inputs, outputs // 2, modes)
        self.log_mirror = nn.Parameter(torch.zeros(outputs // 2))

    @full_precision()
    def forward(self, v: Tensor) -> Tensor:
        inner = self.affine(v)
        return torch.cat([inner, -mix(self.log_mirror.exp().diag(), inner)], 1).relu()

    @full_precision()
    def inverse(self, y: Tensor) -> Tensor:
        """The v, (batch, inputs, *grid), that gives y."""
        positive, negative = y.chunk(2, 1)
        return self.affine.inverse(positive - mix((-self.log_mirror).exp().diag(), negative))
