"""Quadrature grids: fine inside the box that holds a signal's sources, and coarser outside."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from molscatter.scattering.caching import cached_table
from molscatter.scattering.reductions import power_sums

# In widths τ of the field to be integrated, counted from the edge of the box along an axis:
REACH = 6.0  # where the grid ends; a Gaussian has fallen to 2e-8
KNEE = 3.0  # where the spacing has doubled
BEND = 0.8  # the length over which its excess grows by e

type Box = list[list[float]]
"""For each axis and each signal of a batch, how far the box's edge lies from its centre."""


class Axis(NamedTuple):
    """The trapezoid rule under a sinh stretch, for a field of `width`. `spacing` is in widths.

    The stretch is analytic, so the rule keeps its fast convergence, and the nodes are symmetric,
    so the sign of an axis does not matter.
    """

    edge: float
    width: float
    spacing: float

    def envelope(self) -> Tensor:
        """At each node, about the most that the field can be, relative to its peak."""
        outside = (rule(self)[0].abs() - self.edge).clamp(min=0) / self.width
        return torch.exp(-outside.square() / 2)


class Pixels(NamedTuple):
    """An image's axis: unit steps, centred on zero."""

    size: int

    def envelope(self) -> Tensor:
        return torch.ones(self.size, dtype=torch.float64)


@cached_table
def rule(axis: Axis | Pixels) -> Tensor:
    """(2, nodes): the nodes and their weights."""
    if isinstance(axis, Pixels):
        return torch.stack([torch.arange(axis.size) - (axis.size - 1) / 2, axis.envelope()])
    edge = axis.edge / axis.width
    count = int((edge + REACH) / axis.spacing)
    steps = (torch.arange(-count, count, dtype=torch.float64) + 0.5) * axis.spacing
    up, down = (((s - edge - KNEE) / BEND).exp() for s in (steps, -steps))
    table = torch.stack([steps + BEND * (up - down), (1 + up + down) * axis.spacing])
    return table[:, table[0].abs() < edge + REACH] * axis.width


@dataclass(frozen=True)
class Grid:
    """A product grid for each signal of a batch. Fields on it are (batch, channels, z, y, x)."""

    axes: list[list[Axis]]
    """For x, y and z, each signal's."""
    like: Tensor
    """Gives the device and the precision."""

    @classmethod
    def around(cls, box: Box, width: float, spacing: float, like: Tensor) -> "Grid":
        """For fields as smooth as a Gaussian of `width`, with steps of `spacing` widths."""
        return cls([[Axis(edge, width, spacing) for edge in edges] for edges in box], like)

    @cached_property
    def rules(self) -> list[Tensor]:
        """For each axis, (batch, 2, nodes). Padding has no weight."""
        return [stacked(rule, axes, self.like) for axes in self.axes]

    @property
    def nodes(self) -> list[Tensor]:
        """For x, y and z, (batch, nodes)."""
        return [table[:, 0] for table in self.rules]

    @property
    def shape(self) -> tuple[int, ...]:
        """(z, y, x), with padding."""
        return tuple(table.shape[2] for table in reversed(self.rules))

    @cached_property
    def volumes(self) -> Tensor:
        """Each voxel's weight, (batch, voxels)."""
        weights = (table[:, 1] for table in self.rules)
        return reduce(lambda inner, outer: (outer[..., None] * inner[:, None]).flatten(1), weights)

    def integrals(self, field: Tensor, powers: Sequence[float]) -> Tensor:
        """∫ field^q, (batch, channels, powers)."""
        return power_sums(field.flatten(2), self.volumes, powers)


def stacked[K: Hashable](
    table_of: Callable[[K], Tensor], keys: Sequence[K], like: Tensor
) -> Tensor:
    """Each key's table, padded with zeros to one shape."""
    if len(keys) == 1:
        return table_of(keys[0]).to(like)[None]
    indices = {key: index for index, key in enumerate(dict.fromkeys(keys))}
    tables = [table_of(key) for key in indices]
    shape = np.max([table.shape for table in tables], axis=0)
    padded = [pad(t, [n for gap in (shape - t.shape)[::-1] for n in (0, gap)]) for t in tables]
    return torch.stack(padded).to(like)[[indices[key] for key in keys]]


def box_of(centres: Tensor, step: float) -> Box:
    """The box around sources that are centred on zero.

    Args:
        centres: (batch, sources, axes).
        step: Edges are rounded to a multiple of it, so that signals of like size share tables.
    """
    return ((centres.detach().amax(dim=1) / step).round() * step).T.tolist()
