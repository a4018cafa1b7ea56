"""The space in which the kernel compares atoms, and the training atoms that lie in it."""

from typing import Any

import torch
from torch import Tensor, nn

from molscatter.features.neighbours import NeighbourList
from molscatter.features.readouts import Readouts
from molscatter.models.atomwise.invariants import Invariants
from molscatter.models.atomwise.kernel.sums import as_columns, weighted_sums
from molscatter.models.atomwise.kind import AtomwiseKind


class Landmarks(nn.Module):
    """The training atoms of one element, on their principal axes, with their weights."""

    mean: Tensor
    axes: Tensor
    points: Tensor
    weights: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name in ("mean", "axes", "points", "weights"):
            self.register_buffer(name, torch.zeros(0))

    def _apply(self, function: Any, recurse: bool = True) -> Any:
        # The weights are large and cancel, so their sums need float64 whatever else is asked for.
        weights = self.weights
        super()._apply(function, recurse)
        self.weights = weights.to(self.points.device, torch.float64)
        self.columns = as_columns(self.points.double()) if self.points.ndim == 2 else None
        return self

    def project(self, embedded: Tensor) -> Tensor:
        return (embedded - self.mean) @ self.axes

    def forward(self, embedded: Tensor) -> Tensor:
        if self.columns is None or not len(embedded):
            return embedded.new_zeros(len(embedded), dtype=torch.float64)
        return weighted_sums(self.project(embedded).double(), self.columns, self.weights)


class KernelSpace(nn.Module):
    def __init__(
        self, readouts: Readouts, width: int = 12, rows: int = 6, charges: int = 6
    ) -> None:
        super().__init__()
        elements, fields = len(readouts.elements), len(readouts.field_labels())
        self.invariants = Invariants(elements, readouts.L, fields, width, rows)
        self.linear = nn.Parameter(0.3 * torch.eye(fields).repeat(elements, 1, 1))
        self.log_lengths = nn.Parameter(torch.zeros(elements, readouts.L + 2))
        self.log_lengths.data[:, 0] = 0.9
        self.charges = nn.Parameter(
            0.1 * torch.randn(elements, fields + self.invariants.size, charges)
        )
        self.shells = nn.Parameter(torch.eye(len(readouts.scales))[:, [-4, -2]])
        self.log_order_2 = nn.Parameter(torch.zeros(()))
        self.log_gains = nn.Parameter(torch.zeros(elements))
        self.log_noise = nn.Parameter(torch.tensor(-2.5))
        self.landmarks = nn.ModuleList(Landmarks() for _ in range(elements))

    # The factors below let these few numbers move faster than the mixing weights.
    @property
    def gains(self) -> Tensor:
        return (2 * self.log_gains).exp()

    @property
    def noise(self) -> Tensor:
        return (3 * self.log_noise).exp() + 2e-5

    def embed(self, around: NeighbourList, fields: Tensor) -> list[Tensor]:
        """For each element, its atoms as points of the kernel's space."""
        counts = around.counts
        products = self.invariants.products(self.invariants.mix(fields, counts))
        linear, scales = self.invariants.basis[:, 0] @ self.linear, (-3 * self.log_lengths).exp()
        repeats = products.shape[1] // (scales.shape[1] - 1)
        parts = zip(fields[:, 0].split(counts), products.split(counts), linear, scales, strict=True)
        order_1 = [
            torch.cat([own @ (matrix * scale[0]), pairs * scale[1:].repeat_interleave(repeats)], 1)
            for own, pairs, matrix, scale in parts
        ]
        # Order 2 smooths charges that depend on order 1, and so sees past the first neighbours.
        charges = torch.cat([x @ (0.3 * w) for x, w in zip(order_1, self.charges, strict=True)])
        order_2 = ((around.radial @ self.shells).mT @ around.gather(charges)).flatten(1)
        order_2 = order_2 * (3 * self.log_order_2).exp()
        return [torch.cat(pair, 1) for pair in zip(order_1, order_2.split(counts), strict=True)]

    def forward(self, around: NeighbourList, fields: Tensor) -> Tensor:
        parts = zip(self.landmarks, self.embed(around, fields), strict=True)
        return around.total(torch.cat([landmarks(points) for landmarks, points in parts]))


KERNEL = AtomwiseKind(
    regressor="molscatter.models.atomwise.kernel.regressor:Kernel",
    module=KernelSpace,
    max_molecules=25_000,  # two matrices of this size take 10 GB
    max_atoms=500_000,
)
