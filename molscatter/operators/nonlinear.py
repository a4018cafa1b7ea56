"""Integral operators whose kernel depends on the function. They cost the square of the points."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from molscatter.errors import MolscatterError
from molscatter.operators.cosines import centres, check_shape
from molscatter.operators.layers import Activation, Multiplication
from molscatter.scattering.precision import full_precision

Kernel = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]
"""k(x, y, u(x), u(y)). Each argument broadcasts to (batch, x's points, y's points, its own size),
and the result to (batch, x's points, y's points, heads)."""


class KernelLayer(nn.Module):
    """σ(W(x)u(x) + ∫k(x, y, u(x), u(y))u(y)dy).

    The matrix k is Σ_h k_h V_h: a number from `kernel` for each head, times a learned matrix.

    Args:
        inputs: The channels of u.
        outputs: The channels of the result.
        modes: How many cosines W keeps along each axis of the grid.
        kernel: An `AttentionKernel`, a `NetworkKernel`, or any such function. Its arguments
            broadcast to (batch, x's points, y's points, ·), and its last axis has the heads.
        heads: By default, the kernel's own `heads`, or else 1.
        activation: σ.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        modes: tuple[int, ...],
        kernel: Kernel,
        *,
        heads: int | None = None,
        activation: Activation = leaky_relu,
    ) -> None:
        super().__init__()
        self.multiplication = Multiplication(inputs, outputs, modes)
        self.kernel, self.activation = kernel, activation
        count = heads or getattr(kernel, "heads", 1)
        self.values = nn.Parameter(torch.randn(count, inputs, outputs) / (count * inputs) ** 0.5)

    @full_precision()
    def forward(self, u: Tensor) -> Tensor:
        local = self.multiplication(u)
        axes = torch.meshgrid(*map(centres, u.shape[2:]), indexing="ij")
        points, values = torch.stack(axes, -1).flatten(0, -2).to(u)[None], u.flatten(2).mT
        k = self.kernel(points[:, :, None], points[:, None], values[:, :, None], values[:, None])
        count = points.shape[1]
        k = _broadcast(k, (len(u), count, count, len(self.values)))
        integral = torch.einsum("bxyh,byi,hio->box", k, values, self.values) / count
        return self.activation(local + integral.reshape_as(local))


class AttentionKernel(nn.Module):
    """k = exp⟨Au(x), Bu(y)⟩ over its integral in y: a softmax that does not depend on the grid.

    Args:
        channels: Of u.
        heads: The number of pairs A and B.
        size: The rows of each.
    """

    def __init__(self, channels: int, heads: int = 1, size: int = 8) -> None:
        super().__init__()
        self.heads = heads
        spread = channels**-0.5 * size**-0.25
        self.queries = nn.Parameter(spread * torch.randn(heads, size, channels))
        self.keys = nn.Parameter(spread * torch.randn(heads, size, channels))

    def forward(self, x: Tensor, y: Tensor, at_x: Tensor, at_y: Tensor) -> Tensor:
        forms = self.queries.mT @ self.keys
        scores = torch.einsum("bxi,hij,byj->bxyh", at_x[:, :, 0], forms, at_y[:, 0])
        return scores.softmax(2) * scores.shape[2]


class NetworkKernel(nn.Module):
    """k is a perceptron of x, y, u(x) and u(y), with one hidden layer.

    Args:
        channels: Of u.
        dimensions: Of the grid.
        heads: The perceptron's outputs.
        hidden: Its width.
    """

    def __init__(self, channels: int, dimensions: int, heads: int = 4, hidden: int = 16) -> None:
        super().__init__()
        self.heads = heads
        sizes = (dimensions, dimensions, channels, channels)
        self.readers = nn.ModuleList(nn.Linear(size, hidden) for size in sizes)
        self.output = nn.Linear(hidden, heads)

    def forward(self, *arguments: Tensor) -> Tensor:
        parts = (read(each) for read, each in zip(self.readers, arguments, strict=True))
        return self.output(sum(parts, torch.zeros(())).tanh())


class IntegralOperator(nn.Module):
    """F(u)(x) = W(x)u(x) + ∫k(x, y, u(y))u(y)dy on the unit interval, for given functions.

    It takes (batch, 1, points). `LocalInverses` inverts it.

    Args:
        weight: W, which works element by element. It must be positive.
        kernel: k, likewise. Its arguments broadcast to (batch, x's points, y's points).
    """

    def __init__(
        self, weight: Callable[[Tensor], Tensor], kernel: Callable[[Tensor, Tensor, Tensor], Tensor]
    ) -> None:
        super().__init__()
        self.weight, self.kernel = weight, kernel

    @full_precision()
    def forward(self, u: Tensor) -> Tensor:
        check_shape(u, 1, (1,))
        count = u.shape[2]
        x = centres(count).to(u)
        weight = self.weight(x)
        if not (weight > 0).all():
            raise MolscatterError("W must be above 0 on the whole interval")
        k = _broadcast(self.kernel(x[:, None], x, u), (len(u), count, count))
        return weight * u + u @ k.mT / count


def _broadcast(k: Tensor, shape: tuple[int, ...]) -> Tensor:
    try:
        return k.expand(shape)
    except RuntimeError:
        raise MolscatterError(
            f"the kernel gave {tuple(k.shape)}, which does not broadcast to {shape}"
        ) from None
