"""The inverse of a bijective operator that need be no contraction."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from molscatter.errors import MolscatterError
from molscatter.operators.bijective import Operator

CONTRACTION = 0.5  # each step must be so much shorter than the last, or the anchor is too far
SINGULAR = 1e-6  # of the largest singular value; by a fold, round-off hides what is under 1e-7
ROUND_OFF = 1e-14  # of the size of F's terms
MAX_TRIALS = 1000
MAX_UNKNOWNS = 2048  # an anchor then takes 32 MB, and seconds to lay


class NotInjectiveError(MolscatterError):
    """The derivative DF[u] has a null space, so F has no smooth inverse around F(u).

    Attributes:
        at: That u, (channels, *grid).
        direction: A function that DF[u] takes to zero, with a root mean square of 1.
    """

    def __init__(self, at: Tensor, direction: Tensor) -> None:
        super().__init__(
            f"the derivative is not injective at a function with values from {at.min():.4g} to "
            f"{at.max():.4g}; the error's `at` and `direction` hold it and its null space"
        )
        self.at, self.direction = at, direction


class Anchor(NamedTuple):
    """A function v at which F is linearised. All its functions are flat."""

    at: Tensor
    value: Tensor
    inverse: Tensor
    """Of DF[v]."""
    norm: float
    """Of DF[v]."""
    orientation: float
    """The sign of its determinant, which changes only where DF is singular."""


class LocalInverses:
    """F⁻¹(y) as the limit of u -> u + DF[v]⁻¹(y − F(u)), from an anchor v with F(v) near y.

    Near enough, that step is a contraction. Where no anchor is, new ones are laid along the line
    from the nearest F(v) to y, and kept for later calls. So F's weights must not change.

    Args:
        operator: F, from (batch, channels, *grid) to the same shape, in float64.
        start: The first anchor, (channels, *grid). It fixes the grid.

    Attributes:
        anchors: Those laid so far.

    Raises:
        NotInjectiveError: Here or in a call, if DF is singular at an anchor or at the answer.
    """

    def __init__(self, operator: Operator, start: Tensor) -> None:
        self.operator, self.shape = operator, start.shape
        if start.numel() > MAX_UNKNOWNS:
            raise MolscatterError(f"a function has {start.numel()} values; at most {MAX_UNKNOWNS}")
        self._check(start)
        self.anchors: list[Anchor] = []
        self.anchors.append(self._anchor(start.detach().flatten().clone()))

    def __call__(self, y: Tensor) -> Tensor:
        """The u that gives y, (batch, channels, *grid), to round-off. It carries no gradient."""
        found = [self.iterates(one)[-1] for one in y]
        return torch.stack(found) if found else y.clone()

    @torch.no_grad()
    def iterates(self, y: Tensor) -> Tensor:
        """For one y, (channels, *grid): its anchor and each step from it, along a first axis."""
        self._check(y)
        y = y.flatten()
        anchor, share = min(self.anchors, key=lambda each: (each.value - y).norm().item()), 1.0
        for _ in range(MAX_TRIALS):
            steps = self._steps(anchor, anchor.value.lerp(y, share))
            reached = self._anchor(steps[-1]) if steps else None
            if reached is None or reached.orientation != anchor.orientation:
                share /= 2
            elif share == 1:
                return torch.stack(steps).view(-1, *self.shape)
            else:
                self.anchors.append(anchor := reached)
                share = min(2 * share, 1)
        raise MolscatterError(
            f"no function was found that gives y, in {MAX_TRIALS} trials; "
            "the operator must be smooth and reach every function"
        )

    def _check(self, function: Tensor) -> None:
        if function.shape != self.shape or function.dtype != torch.float64:
            raise MolscatterError(
                f"expected functions of shape {tuple(self.shape)} in float64, "
                f"not {tuple(function.shape)} in {function.dtype}"
            )
        if not function.isfinite().all():
            raise MolscatterError("the function holds a NaN or an infinite value")

    def _apply(self, u: Tensor) -> Tensor:
        return self.operator(u.view(1, *self.shape)).flatten()

    @torch.no_grad()
    def _anchor(self, u: Tensor) -> Anchor:
        derivative = torch.func.jacrev(self._apply, chunk_size=32)(u)
        if len(derivative) != len(u) or not derivative.isfinite().all():
            raise MolscatterError("the operator must keep its input's shape, and be differentiable")
        left, values, right = torch.linalg.svd(derivative)
        norm = values[0].item()
        # The first anchor sets a scale too: a derivative may vanish in all directions at once.
        if values[-1] <= SINGULAR * max(norm, self.anchors[0].norm if self.anchors else 0):
            raise NotInjectiveError(u.view(self.shape), right[-1].view(self.shape) * len(u) ** 0.5)
        return Anchor(
            at=u,
            value=self._apply(u),
            inverse=right.T / values @ left.T,
            norm=norm,
            orientation=torch.linalg.slogdet(derivative).sign.item(),
        )

    def _steps(self, anchor: Anchor, y: Tensor) -> list[Tensor]:
        """From the anchor to F⁻¹(y), or none if they do not contract."""
        steps = []
        size = y.norm() + anchor.value.norm() + anchor.norm * anchor.at.norm()
        for u, residual in self._contracting(anchor, y):
            steps.append(u)
            if residual.norm() <= ROUND_OFF * (size + anchor.norm * u.norm()):
                return steps
        return []

    def _contracting(self, anchor: Anchor, y: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Each u with y − F(u), for as long as the steps shrink."""
        u, longest = anchor.at, torch.inf
        while True:
            residual = y - self._apply(u)
            yield u, residual
            step = anchor.inverse @ residual
            if not step.norm() < longest:
                return
            u, longest = u + step, CONTRACTION * step.norm().item()
