"""What training minimises: smoothed absolute errors of values, forces and charges."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from molscatter.models.potential.frames import Frames
from molscatter.models.potential.graph import Graph, Room, padded_to
from molscatter.models.potential.network import Outputs


class Labels(NamedTuple):
    """Those of `Frames`, each with a weight that is 0 where it is not known.

    Attributes:
        siblings: (frames - 1,), 1 where the next frame is of the same family.
    """

    values: Tensor
    has_value: Tensor
    siblings: Tensor
    forces: Tensor
    has_forces: Tensor
    charges: Tensor
    has_charge: Tensor

    @classmethod
    def of(cls, frames: Frames, room: Room) -> "Labels":
        values = padded_to(frames.values, room.frames, np.nan)
        forces = padded_to(frames.forces, room.atoms, np.nan)
        charges = padded_to(frames.partial_charges, room.atoms, np.nan)
        siblings = padded_to(np.diff(frames.families) == 0, room.frames - 1)
        arrays = (
            np.nan_to_num(values),
            ~np.isnan(values),
            siblings,
            np.nan_to_num(forces),
            ~np.isnan(forces[:, 0]),
            np.nan_to_num(charges),
            ~np.isnan(charges),
        )
        return cls._make(torch.from_numpy(array.astype(np.float32)) for array in arrays)

    def to(self, device: torch.device) -> "Labels":
        return Labels._make(tensor.to(device) for tensor in self)


@dataclass(frozen=True, kw_only=True)
class Loss:
    """The weight of each mean error, relative to that of the values.

    Attributes:
        forces: Of the length of a force's error, per Å.
        differences: Of the difference between two frames of a family.
        charges: Of a partial charge, in elementary charges.
    """

    forces: float = 0.0
    differences: float = 0.0
    charges: float = 0.0

    def __call__(self, network: Callable[[Graph], Outputs], graph: Graph, labels: Labels) -> Tensor:
        """The weighted errors of values, differences, forces and charges, (4,)."""
        offsets = graph.offsets.detach().requires_grad_(bool(self.forces))
        found = network(graph._replace(offsets=offsets))
        errors = found.values.float() - labels.values
        terms = [_smoothed_mean(errors.square(), labels.has_value), *errors.new_zeros(3)]
        if self.differences:
            squares = (errors[1:] - errors[:-1]).square()
            terms[1] = self.differences * _smoothed_mean(squares, labels.siblings)
        if self.forces:
            (slopes,) = torch.autograd.grad(found.values.sum(), offsets, create_graph=True)
            squares = (graph.on_atoms(slopes) + labels.forces).square().sum(1)
            terms[2] = self.forces * _smoothed_mean(squares, labels.has_forces)
        if self.charges:
            squares = (found.charges - labels.charges).square()
            terms[3] = self.charges * _smoothed_mean(squares, labels.has_charge)
        return torch.stack(terms)


def _smoothed_mean(squares: Tensor, weights: Tensor) -> Tensor:
    """Of absolute errors. It is quadratic below half the typical one, and linear for outliers."""
    weights = weights / weights.sum().clamp(min=1)
    typical = (squares.detach().sqrt() * weights).sum()
    # The exporter would drop so small a floor if it were added, and a zero would then give NaN.
    return ((squares + (typical.square() / 4).clamp(min=1e-20)).sqrt() * weights).sum()
