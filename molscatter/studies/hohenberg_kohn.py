"""Potentials from densities, by the inverse of an operator that learns densities from potentials.

By Hohenberg and Kohn, a ground state's density fixes its potential up to a constant. The operator
here has that property for any weights. Atomic units, in one dimension.
"""

from itertools import count
from math import pi

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from molscatter.errors import MolscatterError
from molscatter.models.arrays import Floats
from molscatter.models.solvers.descent import Schedule, descend
from molscatter.models.solvers.optimizer import SoapOptimizer
from molscatter.models.solvers.threads import reproducible_threads
from molscatter.operators import CouplingLayer, Stack
from molscatter.operators.cosines import centres, expand, project
from molscatter.studies.electrons import Box

# Chosen on a fifth of the training potentials.
BATCH = 128
RATE = 1e-2
INVERSE_WEIGHT = 0.3
UNIT = 0.1  # hartree; in it, the coefficients of a potential reach the bends of the perceptrons


class HohenbergKohn(nn.Module):
    """ρ ∝ sin²(πx/L) exp(f), where f″/4 = S(v − mean v), for a stack S of bijective layers.

    The sine is how any density meets a wall. And f″/4 is how it answers a short wave in v, so
    that S is the identity plus something smooth.

    Args:
        box: Its length and its number of electrons.
        layers: Of S.
        hidden: The width of the perceptron in each.
        modes: Their cosines. A grid needs at least as many points.
    """

    def __init__(self, box: Box, layers: int = 6, hidden: int = 48, modes: int = 24) -> None:
        super().__init__()
        self.box, self.modes = box, modes
        self.stack = Stack(*(_layer(place, hidden, modes) for place in range(layers))).double()

    def forward(self, potentials: ArrayLike | Tensor) -> Tensor:
        """(batch, points) in hartree, at the box's `points` -> electrons per bohr, likewise."""
        return self._density(self.stack(self._centred(potentials)))

    @torch.no_grad()
    def inverse(self, densities: ArrayLike | Tensor) -> Tensor:
        """The potentials that give them, each with a mean of zero.

        It takes two derivatives, as any exact inverse must, so it magnifies noise.
        """
        return self.stack.inverse(self._curvature(densities))[:, 0] * UNIT

    def fit(self, potentials: Floats, densities: Floats, steps: int = 1500, seed: int = 0) -> None:
        """Train on pairs, each (batch, points), and on their mirror images."""
        v, curvatures = self._centred(potentials), self._curvature(densities)
        if v.shape != curvatures.shape:
            raise MolscatterError("give one density for each potential, on the same grid")
        v, curvatures = (torch.cat([each, each.flip(2)]) for each in (v, curvatures))
        wanted, random = self._density(curvatures), np.random.default_rng(seed)

        def backward(rows: Tensor) -> None:
            onward = density_errors(self._density(self.stack(v[rows])), wanted[rows])
            found = self.stack.inverse(curvatures[rows])
            back = potential_errors(found[:, 0], v[rows, 0], wanted[rows])
            (onward + INVERSE_WEIGHT * back).mean().backward()

        with reproducible_threads(torch.device("cpu")):
            descend(
                "training the operator",
                optimizer=SoapOptimizer(self.parameters()),
                schedule=Schedule(steps=steps, rate=RATE, warmup=20),
                batches=(torch.from_numpy(random.integers(len(v), size=BATCH)) for _ in count()),
                backward=backward,
            )

    def _functions(self, values: ArrayLike | Tensor) -> Tensor:
        found = torch.as_tensor(values, dtype=torch.float64)
        if found.ndim != 2 or found.shape[1] < self.modes or not found.isfinite().all():
            raise MolscatterError(
                f"expected finite values as (batch, points), with at least {self.modes} points; "
                f"these are {tuple(found.shape)}"
            )
        return found[:, None]

    def _centred(self, potentials: ArrayLike | Tensor) -> Tensor:
        v = self._functions(potentials)
        return (v - v.mean(2, keepdim=True)) / UNIT

    def _density(self, curvatures: Tensor) -> Tensor:
        points = curvatures.shape[2]
        factors = self._derivatives(points)
        factors[0] = torch.inf  # the constant in f is set by the number of electrons
        exponents = expand(project(curvatures, [points]) / factors, [points])[:, 0]
        shares = (exponents + _wall(points)).softmax(1)
        return shares * (self.box.electrons * points / self.box.length)

    def _curvature(self, densities: ArrayLike | Tensor) -> Tensor:
        found = self._functions(densities)
        if not (found > 0).all():
            raise MolscatterError("a ground state's density is above 0 at every point")
        points = found.shape[2]
        exponents = project(found.log() - _wall(points), [points])
        return expand(exponents * self._derivatives(points), [points])

    def _derivatives(self, points: int) -> Tensor:
        """What f -> f″/4 does to each cosine, in `UNIT`s."""
        return -((pi / self.box.length * torch.arange(points, dtype=torch.float64)) ** 2) / 4 / UNIT


def density_errors(found: Tensor, densities: Tensor) -> Tensor:
    """∫|Δρ| over the number of electrons, for each row of (batch, points)."""
    return (found - densities).abs().sum(1) / densities.sum(1)


def potential_errors(found: Tensor, potentials: Tensor, densities: Tensor) -> Tensor:
    """For each row, the error's `weighted_norms` over the potential's."""
    return weighted_norms(found - potentials, densities) / weighted_norms(potentials, densities)


def weighted_norms(v: Tensor, densities: Tensor) -> Tensor:
    """Each row's standard deviation with its density for weight, to which no constant adds."""
    weights = densities / densities.sum(1, keepdim=True)
    return ((v - (weights * v).sum(1, keepdim=True)) * weights.sqrt()).norm(dim=1)


def _layer(place: int, hidden: int, modes: int) -> CouplingLayer:
    """Two layers share out the modes, each pair in its own way. None touches the constant."""
    pair, side = divmod(place, 2)
    reads = [k for k in range(1, modes) if k // (pair % 3 + 1) % 2 == side]
    writes = [k for k in range(1, modes) if k not in reads]
    return CouplingLayer(1, hidden, (modes,), reads=reads, writes=writes)


def _wall(points: int) -> Tensor:
    return 2 * torch.sin(pi * centres(points)).log()
