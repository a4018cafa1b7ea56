"""Many molecules as the states that a potential gives their atoms."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from molscatter.models.atomwise.kernel.embedding import Atoms, Embedding
from molscatter.models.potential.frames import Frames
from molscatter.models.potential.kind import Potential
from molscatter.models.transfer.space import StateSpace
from molscatter.molecules.geometry import Structure


def states_of(potential: Potential, structures: Sequence[Structure]) -> Atoms:
    """The atoms, with their last states for points."""
    frames = Frames.of(structures)

    def by_element(array: np.ndarray) -> list[Tensor]:
        parts = (array[frames.numbers == number] for number in potential.readouts.elements)
        return list(map(torch.from_numpy, parts))

    return Atoms(by_element(potential.with_states(structures).states), by_element(frames.owners))


@dataclass(frozen=True)
class StateEmbedding(Embedding[StateSpace]):
    potential: Potential

    def atoms(self, structures: Sequence[Structure]) -> Atoms:
        states, owners = states_of(self.potential, structures)
        pairs = zip(states, self.space.axes, strict=True)
        points = [own.to(axes) @ axes for own, axes in pairs]
        return Atoms(points, [own.to(self.space.device) for own in owners])
