"""The engine's wavelets, and products of their fields, as a few matrix products."""

import numpy as np
import torch
from torch import Tensor, nn

from molscatter.features.readouts import Readouts
from molscatter.scattering.wavelets import evaluate_harmonics

SHIFT = 0.5  # with it, each degree has a like share in (direction · node + SHIFT)^L
SHORTEST = 0.9  # Å: the Gaussians are made orthogonal from here to the cutoff
SMOOTHNESS = 1e-4  # of their largest variance; mixtures with less are sharp, and are damped
LEBEDEV_ORDERS = (*range(3, 32, 2), 35, 41)


class Tables(nn.Module):
    """Constant matrices. They are saved with the model, since computing them takes SciPy's time."""

    degrees: Tensor
    exponents: Tensor
    by_degree: Tensor
    by_parity: Tensor
    centre: Tensor
    whitening: Tensor
    nodes: Tensor
    from_powers: Tensor
    to_sphere: Tensor
    from_sphere: Tensor

    def __init__(self, readouts: Readouts) -> None:
        super().__init__()
        self.L, self.cutoff = readouts.L, readouts.cutoff
        degrees = torch.tensor([l for l in range(self.L + 1) for _ in range(2 * l + 1)])
        by_degree = (torch.arange(self.L + 1)[:, None] == degrees) / (2 * degrees + 1).sqrt()
        by_parity = torch.arange(2)[:, None] == degrees % 2
        exponents = -0.5 / torch.tensor(readouts.scales) ** 2
        self.register_buffer("degrees", degrees, persistent=False)
        self.register_buffer("by_degree", by_degree, persistent=False)
        self.register_buffer("by_parity", by_parity.float(), persistent=False)
        self.register_buffer("exponents", exponents, persistent=False)
        for name in ("centre", "whitening", "nodes", "from_powers", "to_sphere", "from_sphere"):
            self.register_buffer(name, torch.zeros(0))

    def fill(self) -> None:
        distances = torch.linspace(SHORTEST, self.cutoff, 100, dtype=torch.float64)
        gaussians = torch.outer(distances**2, self.exponents.cpu().double()).exp()
        variances, axes = torch.linalg.eigh(gaussians.T.cov().reshape(len(self.exponents), -1))
        whitening = axes * (variances + SMOOTHNESS * variances.max()).rsqrt() @ axes.T

        norms = (2 * self.degrees.cpu() + 1).sqrt()
        nodes, _ = _quadrature(2 * self.L)
        sphere, weights = _quadrature(3 * self.L)
        harmonics = evaluate_harmonics(sphere, self.L)
        # The harmonics up to degree L span the same functions as these powers.
        samples, _ = _quadrature(4 * self.L + 1)
        powers = (samples @ nodes.T + SHIFT) ** self.L
        from_powers = torch.linalg.pinv(powers, rtol=1e-9) @ evaluate_harmonics(samples, self.L)
        tables = {
            "centre": -gaussians.mean(0) @ whitening,
            "whitening": whitening,
            "nodes": nodes.T,
            "from_powers": from_powers * norms,
            "to_sphere": harmonics,
            "from_sphere": (harmonics * norms * weights[:, None]).T / 2,
        }
        for name, table in tables.items():
            # LAPACK's round-off varies from call to call, and would rename a checkpoint.
            table = table.round(decimals=11) + 0.0
            setattr(self, name, table.contiguous().to(self.exponents))

    def gaussians(self, squares: Tensor) -> Tensor:
        """Uncorrelated mixtures of the wavelets' Gaussians: (pairs,) in Å² -> (pairs, scales)."""
        # The floor spares later products from underflow, which is slow.
        gaussians = torch.outer(squares, self.exponents).clamp(min=-25).exp()
        return torch.addmm(self.centre, gaussians, self.whitening)

    def harmonics(self, directions: Tensor) -> Tensor:
        """With a mean square of 1: (edges, 3) unit vectors -> (edges, lm)."""
        return (directions @ self.nodes + SHIFT) ** self.L @ self.from_powers

    def parities(self, signs: Tensor) -> Tensor:
        """What turns the harmonics round, or erases them: (edges, 1) -> (edges, lm)."""
        return torch.cat([signs.abs(), signs], dim=1) @ self.by_parity

    def product(self, left: Tensor, right: Tensor) -> Tensor:
        """Of two functions on the sphere, each (lm, atoms, channels), exactly up to degree L."""
        values = (self.to_sphere @ left.flatten(1)) * (self.to_sphere @ right.flatten(1))
        return (self.from_sphere @ values).view_as(left)

    def invariants(self, left: Tensor, right: Tensor) -> Tensor:
        """Σ_m left × right for each l: (lm, atoms, channels) -> (atoms, l × channels)."""
        sums = self.by_degree @ (left * right).flatten(1)
        return sums.view(-1, *left.shape[1:]).transpose(0, 1).flatten(1)


def _quadrature(degree: int) -> tuple[Tensor, Tensor]:
    """Points (points, 3) and weights whose sum is the exact mean of such a polynomial."""
    from scipy.integrate import lebedev_rule  # slow to import

    points, weights = lebedev_rule(next(order for order in LEBEDEV_ORDERS if order >= degree))
    return torch.from_numpy(points.T.copy()), torch.from_numpy(weights / np.sum(weights))
