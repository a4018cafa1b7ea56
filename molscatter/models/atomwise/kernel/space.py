"""The space in which the kernel compares atoms, and the training atoms that lie in it."""

from dataclasses import dataclass
from math import log
from typing import Any

import torch
from torch import Tensor, nn

from molscatter.features.neighbours import NeighbourList
from molscatter.features.readouts import Readouts
from molscatter.models.arrays import State
from molscatter.models.atomwise.invariants import Invariants
from molscatter.models.atomwise.kernel.sums import as_columns, weighted_sums
from molscatter.models.atomwise.kind import AtomwiseKind
from molscatter.models.atomwise.weights import PREFIX, draw_normal

MAX_LINEAR = 128  # principal components of the l = 0 fields; up to 12 elements have no more
INITIAL_VARIANCE = 0.25  # of the most varied element's points, so that most pairs are within 1
FEW_ATOMS = 2000  # they span few axes, and the other axes must still count for a new atom
MIN_AXES = 8


class Landmarks(nn.Module):
    """The training atoms of one element, with their weights.

    They are centred on `mean`, and projected on `axes` unless that is empty.
    """

    mean: Tensor
    axes: Tensor
    points: Tensor
    weights: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name in ("mean", "axes", "points", "weights"):
            self.register_buffer(name, torch.zeros(0))

    @classmethod
    def of(cls, embedded: Tensor, tolerance: float) -> "Landmarks":
        """For (atoms, dimensions), without the minor axes that hold `tolerance` of variance."""
        landmarks = cls()
        landmarks.mean = embedded.mean(0).nan_to_num()
        landmarks.points = embedded - landmarks.mean
        if len(embedded) > FEW_ATOMS:
            covariance = (landmarks.points.T @ landmarks.points).double() / len(embedded)
            variances, axes = torch.linalg.eigh(covariance)
            dropped = min(int((variances.cumsum(0) < tolerance).sum()), len(axes) - MIN_AXES)
            landmarks.axes = axes[:, dropped:].to(embedded).contiguous()
            landmarks.points = landmarks.points @ landmarks.axes
        return landmarks

    def forward(self, embedded: Tensor) -> Tensor:
        """(atoms, dimensions) -> (atoms,), in float64."""
        if self.columns is None or not len(embedded):
            return embedded.new_zeros(len(embedded), dtype=torch.float64)
        points = embedded - self.mean
        if self.axes.numel():
            points = points @ self.axes
        return weighted_sums(points.double(), self.columns, self.weights)

    def _apply(self, function: Any, recurse: bool = True) -> Any:
        # The weights are large and cancel, so their sums need float64 whatever else is asked for.
        weights = self.weights
        super()._apply(function, recurse)
        self.weights = weights.to(self.points.device, torch.float64)
        self.columns = as_columns(self.points.double()) if self.points.ndim == 2 else None
        return self


class Space(nn.Module):
    """What the kernel needs, whatever an atom's coordinates are."""

    def __init__(self, elements: int) -> None:
        super().__init__()
        self.log_gains = nn.Parameter(torch.zeros(elements))
        self.log_noise = nn.Parameter(torch.tensor(-2.5))
        self.landmarks = nn.ModuleList(Landmarks() for _ in range(elements))

    @property
    def device(self) -> torch.device:
        return self.log_noise.device

    @property
    def gains(self) -> Tensor:
        """(elements,), the factor of each one's kernel."""
        return (2 * self.log_gains).exp()

    @property
    def noise(self) -> Tensor:
        """Its floor is above the round-off of a kernel in float32."""
        return (3 * self.log_noise).exp() + 2e-5

    def finish(self) -> None:
        """Called once the metric is learned."""


class KernelSpace(Space):
    """An atom's coordinates are its l = 0 fields, its `Invariants`, and a learned order 2.

    `Kernel` describes the arguments. The starting values were found by trial. The factors in the
    exponents let those few numbers move faster than the mixing weights, at one learning rate.
    """

    linear_basis: Tensor

    def __init__(
        self, readouts: Readouts, *, width: int = 12, rows: int = 6, charges: int = 6
    ) -> None:
        elements, fields = len(readouts.elements), len(readouts.field_labels())
        super().__init__(elements)
        linear = min(fields, MAX_LINEAR)
        self.invariants = Invariants(
            elements=elements, L=readouts.L, fields=fields, width=width, rows=rows
        )
        self.register_buffer("linear_basis", torch.zeros(0))
        self.linear = nn.Parameter(0.3 * torch.eye(linear).repeat(elements, 1, 1))
        self.log_lengths = nn.Parameter(torch.zeros(elements, readouts.L + 2))
        self.log_lengths.data[:, 0] = 0.9
        self.charges = nn.Parameter(torch.zeros(elements, linear + self.invariants.size, charges))
        self.shells = nn.Parameter(torch.eye(len(readouts.scales))[:, [-4, -2]])
        self.log_order_2 = nn.Parameter(torch.zeros(()))

    @torch.no_grad()
    def initialise(self, neighbours: NeighbourList, fields: Tensor, seed: int) -> None:
        """Start from the principal components of a sample, at a length scale that suits it."""
        draw_normal(self.charges, 0.1, torch.Generator().manual_seed(seed))
        self.invariants.whiten(fields, neighbours.counts, power=0.0)
        self.linear_basis = self.invariants.basis[:, 0, :, : self.linear.shape[1]].clone()
        embedded = self.embed(neighbours, fields)
        variances = [points.var(0).sum().item() for points in embedded if len(points) > 1]
        self.log_lengths.add_(log(max([*variances, 1e-6]) / INITIAL_VARIANCE) / 6)

    def finish(self) -> None:
        self.invariants.fold()

    def embed(self, neighbours: NeighbourList, fields: Tensor) -> list[Tensor]:
        """For each element, its atoms as (atoms, dimensions)."""
        counts = neighbours.counts
        products = self.invariants.products(self.invariants.mix(fields, counts))
        scales = (-3 * self.log_lengths).exp()
        linear = self.linear_basis @ self.linear * scales[:, :1, None]
        products_per_degree = products.shape[1] // (scales.shape[1] - 1)
        factors = scales[:, 1:].repeat_interleave(products_per_degree, dim=1)
        parts = zip(
            fields[:, 0].split(counts), linear, products.split(counts), factors, strict=True
        )
        order_1 = [
            torch.cat([scalars @ matrix, pairs * factor], dim=1)
            for scalars, matrix, pairs, factor in parts
        ]
        # Order 2 smooths charges that depend on order 1, and so sees past the first neighbours.
        charges = [own @ matrix for own, matrix in zip(order_1, 0.3 * self.charges, strict=True)]
        smoothed = (neighbours.radial @ self.shells).mT @ neighbours.gather(torch.cat(charges))
        order_2 = smoothed.flatten(1) * (3 * self.log_order_2).exp()
        return [torch.cat(pair, 1) for pair in zip(order_1, order_2.split(counts), strict=True)]

    def forward(self, neighbours: NeighbourList, fields: Tensor) -> Tensor:
        """(molecules,)."""
        parts = zip(self.landmarks, self.embed(neighbours, fields), strict=True)
        return neighbours.total(torch.cat([landmarks(points) for landmarks, points in parts]))


@dataclass(frozen=True, kw_only=True)
class _KernelKind(AtomwiseKind):
    def upgraded(self, state: State, version: int) -> State:
        if version >= 2:
            return state
        # Version 1 mixed the l = 0 fields in the whole basis of the invariants.
        return {**state, f"{PREFIX}linear_basis": state[f"{PREFIX}invariants.basis"][:, 0]}


KERNEL = _KernelKind(
    regressor="molscatter.models.atomwise.kernel.regressor:Kernel",
    module=KernelSpace,
    version=2,
    max_molecules=25_000,  # two matrices of this size take 10 GB
    max_atoms=500_000,
)
