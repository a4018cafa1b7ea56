"""Many molecules in the kernel's space, and the kernel between them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from molscatter.features.batch import Batch, chunks
from molscatter.features.readouts import Readouts
from molscatter.models.atomwise.kernel.space import KernelSpace, Landmarks, Space
from molscatter.models.atomwise.kernel.terms import Term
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
class Embedding[S: Space](ABC):
    """The map from molecules to a `Space`, with its present parameters."""

    space: S
    threads: Threads

    @abstractmethod
    def atoms(self, structures: Sequence[Structure]) -> Atoms: ...

    def shards(self, structures: Sequence[Structure]) -> list[Atoms]:
        """The atoms of a few molecules at a time."""

        def embed(part: slice) -> Atoms:
            points, owners = self.atoms(structures[part])
            return Atoms(points, [own + part.start for own in owners])

        sizes = [len(structure.numbers) for structure in structures]
        return self.threads.map(embed, chunks(sizes, SHARD_ATOMS[self.space.device.type]))

    @torch.no_grad()
    def terms(self, structures: Sequence[Structure], tolerance: float) -> list[Term]:
        """One for each element."""
        atoms = Atoms.joined(self.shards(structures))
        landmarks = self.threads.map(lambda points: Landmarks.of(points, tolerance), atoms.points)
        return [Term(*pair) for pair in zip(landmarks, atoms.owners, strict=True)]

    def gram(self, terms: Sequence[Term], size: int) -> Tensor:
        """The kernel between `size` molecules, in float64."""
        gram = torch.zeros(size, size, dtype=torch.float64, device=self.space.device)
        for term, gain in zip(terms, self.space.gains.tolist(), strict=True):
            term.add_to(gram, gain, self.threads)
        _mirror(gram)
        return gram


@dataclass(frozen=True)
class FieldEmbedding(Embedding[KernelSpace]):
    readouts: Readouts

    def atoms(self, structures: Sequence[Structure]) -> Atoms:
        neighbours, fields = self.readouts.read(Batch.of(structures, device=self.space.device))
        owners = neighbours.owners.split(neighbours.counts)
        return Atoms(self.space.embed(neighbours, fields), owners)


def _mirror(matrix: Tensor, rows_at_once: int = 256) -> None:
    """Copy the lower triangle to the upper one, without a second matrix."""
    for start in range(0, len(matrix), rows_at_once):
        stop = start + rows_at_once
        corner = matrix[start:stop, start:stop]
        corner.copy_(corner.tril() + corner.tril(-1).T)
        matrix[:start, start:stop] = matrix[start:stop, :start].T
