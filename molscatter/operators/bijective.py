"""Bijective layers v -> v + K(v), inverted by fixed-point iteration."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from torch import Tensor, nn

from molscatter.operators.affine import Weights
from molscatter.operators.contraction import fixed_point, shrinkage
from molscatter.scattering.precision import full_precision

Operator = Callable[[Tensor], Tensor]


class Residual(nn.Module, ABC):
    """I + K, for a contraction K: v -> y − K(v) has one fixed point for every y."""

    @abstractmethod
    def change(self) -> Operator:
        """K, at the present weights."""

    @full_precision()
    def forward(self, v: Tensor) -> Tensor:
        return v + self.change()(v)

    @full_precision()
    def inverse(self, y: Tensor) -> Tensor:
        """The v that gives y, (batch, channels, *grid), to round-off."""
        change = self.change()
        return fixed_point(lambda v: y - change(v), y)


class ContractiveLayer(Residual):
    """K(v) = A₂ tanh(A₁v), where each A is Wv + Kv + b and their norms multiply to under 1.

    Args:
        channels: The channels of v and of the result.
        hidden: The channels under the tanh.
        modes: How many cosines K keeps along each axis of the grid.
    """

    def __init__(self, channels: int, hidden: int, modes: tuple[int, ...]) -> None:
        super().__init__()
        self.inner, self.outer = Weights(channels, hidden, modes), Weights(hidden, channels, modes)

    def change(self) -> Operator:
        inner, outer = self.inner(), self.outer()
        outer = outer.scaled(shrinkage(inner.norm() * outer.norm()))
        return lambda v: outer(inner(v).tanh())


class MonotoneLayer(Residual):
    """K(v) = T* tanh(Tv + b), the gradient of a convex functional, whatever the size of T.

    So I + K is strongly monotone, and a damped iteration inverts it.

    Args:
        channels: The channels of v and of the result.
        hidden: The channels under the tanh.
        modes: How many cosines K keeps along each axis of the grid.
    """

    def __init__(self, channels: int, hidden: int, modes: tuple[int, ...]) -> None:
        super().__init__()
        self.weights = Weights(channels, hidden, modes)

    def change(self) -> Operator:
        affine = self.weights()
        return lambda v: affine.adjoint()(affine(v).tanh())

    @full_precision()
    def inverse(self, y: Tensor) -> Tensor:
        # The derivative of I + K is symmetric, with a spectrum between 1 and 1 + ‖T‖².
        change = self.change()
        damping = 2 / (2 + self.weights().norm().item() ** 2)
        return fixed_point(lambda v: v + damping * (y - v - change(v)), y, rate=1 - damping)
