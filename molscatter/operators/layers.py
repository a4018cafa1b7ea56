"""Neural operators with no constraint on their weights."""

from collections.abc import Callable
from math import prod

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from molscatter.errors import MolscatterError
from molscatter.operators.affine import Weights, mix
from molscatter.operators.cosines import check_shape, expand
from molscatter.scattering.precision import full_precision

Activation = Callable[[Tensor], Tensor]


class Multiplication(nn.Module):
    """v -> W(x)v(x), where each entry of W is a series of cosines. It starts as zero."""

    def __init__(self, inputs: int, outputs: int, modes: tuple[int, ...]) -> None:
        super().__init__()
        if min(inputs, outputs, *modes) < 1 or not modes:
            raise MolscatterError(
                f"channels and modes must be at least 1, not {inputs}, {outputs} and {modes}"
            )
        self.inputs, self.modes = inputs, tuple(modes)
        self.series = nn.Parameter(torch.zeros(outputs, inputs * prod(modes)))

    def forward(self, v: Tensor) -> Tensor:
        check_shape(v, self.inputs, self.modes)
        matrices = expand(self.series.unflatten(1, (-1, *self.modes)), v.shape[2:])
        # The factor keeps a step of the optimizer as large in W as it is in a constant matrix.
        return torch.einsum("oi...,bi...->bo...", matrices, v) / prod(self.modes) ** 0.5


class Layer(nn.Module):
    """σ(W(x)v(x) + Kv(x) + b(x)), with a linear integral operator K.

    Args:
        inputs: The channels of v.
        outputs: The channels of the result.
        modes: How many cosines W, K and b keep along each axis of the grid.
        activation: σ.
    """

    def __init__(
        self, inputs: int, outputs: int, modes: tuple[int, ...], activation: Activation = leaky_relu
    ) -> None:
        super().__init__()
        self.variation = Multiplication(inputs, outputs, modes)
        self.weights = Weights(inputs, outputs, modes)
        self.activation = activation

    @full_precision()
    def forward(self, v: Tensor) -> Tensor:
        return self.activation(self.weights()(v) + self.variation(v))


class NeuralOperator(nn.Module):
    """A lifting to more channels, some `Layer`s, and a projection to the output's channels.

    Args:
        inputs: The channels of v.
        outputs: The channels of the result.
        modes: How many cosines each layer keeps along each axis of the grid.
        width: The channels of each layer.
        depth: The number of layers.
        activation: Of each layer.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        modes: tuple[int, ...],
        *,
        width: int = 16,
        depth: int = 3,
        activation: Activation = leaky_relu,
    ) -> None:
        super().__init__()
        if min(inputs, outputs, width, depth) < 1:
            raise MolscatterError("inputs, outputs, width and depth must each be at least 1")
        self.inputs, self.outputs, self.modes = inputs, outputs, tuple(modes)
        self.lifting = nn.Parameter(torch.randn(width, inputs) / inputs**0.5)
        self.layers = nn.Sequential(*(Layer(width, width, modes, activation) for _ in range(depth)))
        self.projection = nn.Parameter(torch.randn(outputs, width) / width)

    @full_precision()
    def forward(self, v: Tensor) -> Tensor:
        check_shape(v, self.inputs, self.modes)
        return mix(self.projection, self.layers(mix(self.lifting, v)))
