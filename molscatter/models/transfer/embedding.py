"""Many molecules as the invariants that a potential gives their atoms."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from molscatter.models.atomwise.kernel.embedding import Atoms, Embedding
from molscatter.models.potential.frames import Frames
from molscatter.models.potential.kind import Potential
from molscatter.models.transfer.space import TransferSpace
from molscatter.molecules.geometry import Structure


def invariants_of(potential: Potential, structures: Sequence[Structure]) -> Atoms:
    """The atoms, with their invariants for points."""
    frames = Frames.of(structures)

    def by_element(array: np.ndarray) -> list[Tensor]:
        parts = (array[frames.numbers == number] for number in potential.readouts.elements)
        return list(map(torch.from_numpy, parts))

    invariants = potential.with_invariants(structures).invariants
    return Atoms(by_element(invariants), by_element(frames.owners))


@dataclass(frozen=True)
class TransferEmbedding(Embedding[TransferSpace]):
    potential: Potential

    def atoms(self, structures: Sequence[Structure]) -> Atoms:
        invariants, owners = invariants_of(self.potential, structures)
        pairs = zip(invariants, self.space.axes, strict=True)
        points = [own.flatten(1).to(axes) @ axes for own, axes in pairs]
        return Atoms(points, [own.to(self.space.device) for own in owners])
