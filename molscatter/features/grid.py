"""Quadrature grids that fit a molecule: along its own axes, and coarser where fields die out."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

# In widths τ of the field to be integrated, counted from the outermost atom along an axis:
REACH = 6.0  # where the grid ends
KNEE = 3.0  # where the spacing has doubled
BEND = 0.8  # the length over which its excess grows by e


@dataclass(frozen=True)
class Grid:
    """A product grid for each molecule of a batch. Fields on it are (batch, channels, z, y, x)."""

    nodes: tuple[Tensor, ...]
    """For x, y and z, (batch, nodes)."""
    weights: tuple[Tensor, ...]
    """Likewise. They are zero where a molecule needs fewer nodes than others in its batch."""

    @classmethod
    def around(cls, centres: Tensor, width: float, spacing: float) -> "Grid":
        """The trapezoid rule under a sinh stretch, for aligned (batch, sources, 3) centres.

        `spacing` is in widths. The stretch is analytic, so the rule keeps its fast convergence,
        and the nodes are symmetric, so the sign of an axis does not matter.
        """
        points = centres.detach().mT / width
        edge = points.amax(dim=2, keepdim=True)
        count = int((edge.max() + REACH) / spacing)
        steps = (torch.arange(-count, count).to(points) + 0.5) * spacing
        up, down = (((s - edge - KNEE) / BEND).clamp(max=30).exp() for s in (steps, -steps))
        nodes = steps + BEND * (up - down)
        # This also drops the empty space between distant fragments.
        near = (nodes[..., None] - points[:, :, None]).abs().amin(dim=3) < REACH
        table = torch.stack([nodes, (1 + up + down) * spacing]) * (near * points.new_tensor(width))
        axes = [table[:, :, axis, used] for axis, used in enumerate(near.any(dim=0).cpu())]
        return cls(tuple(axis[0] for axis in axes), tuple(axis[1] for axis in axes))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(nodes.shape[1] for nodes in reversed(self.nodes))

    @cached_property
    def volumes(self) -> Tensor:
        """Each voxel's weight, (batch, 1, voxels)."""
        x, y, z = self.weights
        plane = (y[:, :, None] * x[:, None]).flatten(1)
        return (z[:, :, None] * plane[:, None]).view(len(x), 1, -1)

    def integrals(self, field: Tensor, powers: Sequence[float]) -> Tensor:
        """∫ field^q, (batch, channels, powers)."""
        flat = field.flatten(2)
        return torch.cat([self.volumes @ (flat if q == 1 else flat**q).mT for q in powers], 1).mT


def align(positions: Tensor) -> Tensor:
    """Float64 (atoms, 3) positions along their principal axes, longest first, in a centred box.

    Turned, moved or reordered copies of a molecule thus meet the same grid. The frame is held
    constant under autograd, which is right because the integrals do not depend on it.
    """
    points = positions.detach().numpy()
    points = points - points.mean(axis=0)
    spread = points.T @ points
    # A symmetric top has no principal axes of its own: lean towards its outermost atoms.
    remainder = points
    for pull in (1e-3, 4e-4):
        outermost = remainder[np.argmax(np.square(remainder).sum(axis=1))]
        spread += pull * np.outer(outermost, outermost)
        along = np.outer(remainder @ outermost, outermost) / (outermost @ outermost + 1e-30)
        remainder = remainder - along
    turned = positions @ torch.from_numpy(np.linalg.eigh(spread)[1][:, ::-1].copy())
    low, high = turned.detach().aminmax(dim=0)
    return turned - (low + high) / 2
