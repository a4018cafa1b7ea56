"""Many molecules in the kernel's space, and the kernel between them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from molscatter.features.batch import Batch, chunks
from molscatter.features.readouts import Readouts
from molscatter.models.atomwise.kernel.space import KernelSpace, Landmarks, Space
from molscatter.models.atomwise.kernel.sums import add_gram
from molscatter.models.solvers.threads import Threads
from molscatter.molecules.geometry import Structure

SHARD_ATOMS = {"cpu": 1000, "cuda": 20_000}  # a job for one thread, whose fields stay in its cache


class Atoms(NamedTuple):
    """For each element, its atoms' points, (atoms, dimensions), and their molecules, sorted."""

    points: Sequence[Tensor]
    owners: Sequence[Tensor]

    @classmethod
    def joined(cls, shards: Sequence["Atoms"]) -> "Atoms":
        points = zip(*(shard.points for shard in shards), strict=True)
        owners = zip(*(shard.owners for shard in shards), strict=True)
        return cls([torch.cat(parts) for parts in points], [torch.cat(parts) for parts in owners])


@dataclass(frozen=True)
class Embedding:
    """The map from molecules to a `Space`, with its present parameters."""

    readouts: Readouts
    space: Space
    threads: Threads

    def atoms(self, structures: Sequence[Structure]) -> Atoms:
        assert isinstance(self.space, KernelSpace)
        neighbours, fields = self.readouts.read(Batch.of(structures, device=self.space.device))
        owners = neighbours.owners.split(neighbours.counts)
        return Atoms(self.space.embed(neighbours, fields), owners)

    def shards(self, structures: Sequence[Structure]) -> list[Atoms]:
        """The atoms of a few molecules at a time."""

        def embed(part: slice) -> Atoms:
            points, owners = self.atoms(structures[part])
            return Atoms(points, [own + part.start for own in owners])

        sizes = [len(structure.numbers) for structure in structures]
        return self.threads.map(embed, chunks(sizes, SHARD_ATOMS[self.space.device.type]))

    @torch.no_grad()
    def landmarks(
        self, structures: Sequence[Structure], tolerance: float
    ) -> tuple[list[Landmarks], Sequence[Tensor]]:
        """For each element, its atoms as landmarks without weights, and their molecules."""
        atoms = Atoms.joined(self.shards(structures))
        landmarks = self.threads.map(lambda points: Landmarks.of(points, tolerance), atoms.points)
        return landmarks, atoms.owners

    def gram(self, landmarks: Sequence[Landmarks], owners: Sequence[Tensor], size: int) -> Tensor:
        """The kernel between `size` molecules, in float64."""
        gram = torch.zeros(size, size, dtype=torch.float64, device=self.space.device)
        for own, molecules, gain in zip(landmarks, owners, self.space.gains.tolist(), strict=True):
            add_gram(gram, own.points, molecules, gain, self.threads)
        _mirror(gram)
        return gram


def _mirror(matrix: Tensor, rows_at_once: int = 256) -> None:
    """Copy the lower triangle to the upper one, without a second matrix."""
    for start in range(0, len(matrix), rows_at_once):
        stop = start + rows_at_once
        corner = matrix[start:stop, start:stop]
        corner.copy_(corner.tril() + corner.tril(-1).T)
        matrix[:start, start:stop] = matrix[start:stop, :start].T
