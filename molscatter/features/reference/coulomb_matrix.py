"""Coulomb matrices, sorted (Rupp et al. 2012) and randomly sorted (Montavon et al. 2012)."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from math import inf
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad

from molscatter.errors import MolscatterError
from molscatter.features.batch import Batch
from molscatter.features.descriptor import Descriptor, Labels, label_table
from molscatter.molecules.geometry import Structure

BOHR = 0.529177  # Å; stored features depend on this rounding
MAX_SIZE = 100
TIE = 1e-9  # the relative difference at which two norms count as equal


@dataclass(frozen=True)
class CoulombMatrix(Descriptor):
    """The lower triangle of Z_a Z_b / r_ab, with Z^2.4 / 2 on the diagonal, in atomic units.

    Rows are sorted by their norms. Each of the `shuffles` further copies adds unit noise to the
    norms first; it is drawn by rank, so that a molecule always gets the same copies.
    """

    kind = "CoulombMatrix"

    size: int = 29
    """Rows; smaller molecules are padded with zeros."""
    shuffles: int = 0

    atoms_per_batch: ClassVar = {"cpu": 2000, "cuda": 2000}
    default_model: ClassVar = "laplacian"
    has_feature_groups: ClassVar = False

    @property
    def reach(self) -> float:
        return inf

    def for_data(self, numbers: Iterable[int], atoms: int) -> Self:
        return replace(self, size=min(atoms, MAX_SIZE))

    def like(self, description: Mapping[str, Any]) -> Self:
        return replace(self, size=description["size"])

    def regressor_settings(self, model: str) -> dict[str, float]:
        return {"copies": self.shuffles + 1}

    def check(self, structure: Structure) -> None:
        atoms = len(structure.numbers)
        if atoms > self.size:
            raise MolscatterError(
                f"it has {atoms} atoms, and these Coulomb matrices have {self.size} rows"
            )

    def check_gradient(self, structure: Structure) -> None:
        matrix = _matrix(structure.numbers, torch.tensor(structure.positions))
        norms = matrix.norm(dim=1).sort().values
        if len(norms) > 2 and (norms.diff() < TIE * norms[1:]).any():
            raise MolscatterError(
                "two rows of its Coulomb matrix tie, so the sorted matrix has no derivative and "
                "gives no forces; use a model of the preset 'readout'"
            )

    def labels(self) -> Labels:
        entries = list(zip(*np.tril_indices(self.size), strict=True))
        return label_table(
            [
                (f"copy{copy}" if copy else "", f"row{a + 1}*row{b + 1}", 0, 0.0, 0.0, 0, 1.0)
                for copy in range(self.shuffles + 1)
                for a, b in entries
            ]
        )

    def compute(self, batch: Batch) -> Tensor:
        noise = torch.from_numpy(
            np.random.default_rng(0).normal(size=(self.shuffles + 1, self.size))
        )
        noise[0] = 0
        first, second = torch.tril_indices(self.size, self.size)
        rows = []
        for numbers, positions in batch.molecules():
            atoms = len(numbers)
            matrix = _matrix(numbers, positions)
            norms, ranked = matrix.detach().norm(dim=1).sort(descending=True)
            orders = ranked[(norms + noise[:, :atoms]).argsort(descending=True, stable=True)]
            copies = pad(matrix[orders[:, :, None], orders[:, None]], (0, self.size - atoms) * 2)
            rows.append(copies[:, first, second].flatten())
        return batch.cast(torch.stack(rows))


def _matrix(numbers: NDArray[np.integer], positions: Tensor) -> Tensor:
    charges = torch.from_numpy(numbers).double()
    diagonal = torch.eye(len(numbers))
    distances = ((positions[:, None] - positions).square().sum(2) + diagonal).sqrt() / BOHR
    return torch.outer(charges, charges) / distances * (1 - diagonal) + diagonal * charges**2.4 / 2


COULOMB = CoulombMatrix()
COULOMB_RANDOM = CoulombMatrix(shuffles=8)
