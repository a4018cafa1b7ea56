"""What to generate."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from rdkit import Chem

from molscatter.chem.generation.geometries import conformers, displaced
from molscatter.chem.generation.graphs import distinct_smiles
from molscatter.chem.generation.rules import VALENCES
from molscatter.errors import MolscatterError, unknown
from molscatter.molecules.bonds import graph_key
from molscatter.molecules.molecule import Molecule
from molscatter.settings import Settings

LIMITS = {
    "min_heavy": (1, 30),
    "max_heavy": (1, 30),
    "conformers": (1, 100),
    "displaced": (0, 1000),
    "temperature": (1, 1000),
}


@dataclass(frozen=True)
class Space(Settings):
    """A seeded sequence of distinct molecules, and the geometries that each one gets.

    Attributes:
        elements: The symbols of the heavy atoms. Hydrogens fill the free valences.
        min_heavy: The fewest heavy atoms.
        max_heavy: The most heavy atoms.
        seed: It fixes the sequence.
        conformers: The most force-field minima of each molecule.
        displaced: The number of thermally displaced geometries for each conformer.
        temperature: Of the displacements, in K.
    """

    kind = "Space"

    elements: tuple[str, ...] = ("C", "N", "O")
    min_heavy: int = 1
    max_heavy: int = 5
    seed: int = 0
    conformers: int = 1
    displaced: int = 0
    temperature: float = 300.0

    def __post_init__(self) -> None:
        elements = sorted({symbol.strip().capitalize() for symbol in self.elements} - {"H", ""})
        strangers = [symbol for symbol in elements if symbol not in VALENCES]
        if strangers or not elements:
            culprit = strangers[0] if strangers else ",".join(self.elements)
            raise unknown("heavy element", culprit, VALENCES)
        object.__setattr__(self, "elements", tuple(elements))
        object.__setattr__(self, "temperature", float(self.temperature))
        for name, (least, most) in LIMITS.items():
            value = getattr(self, name)
            if not least <= value <= most:
                raise MolscatterError(f"{name} is {value}; it must be from {least} to {most}")
        if self.min_heavy > self.max_heavy:
            raise MolscatterError(f"min_heavy {self.min_heavy} is above max_heavy {self.max_heavy}")

    def graphs(self) -> Iterator[tuple[str, int]]:
        """Each molecule's SMILES and graph key, until the space is used up."""
        sizes = range(self.min_heavy, self.max_heavy + 1)
        for smiles in distinct_smiles(self.elements, sizes, self.seed):
            graph = Chem.AddHs(Chem.MolFromSmiles(smiles))
            numbers = np.array([atom.GetAtomicNum() for atom in graph.GetAtoms()])
            yield smiles, graph_key(numbers, np.argwhere(np.triu(Chem.GetAdjacencyMatrix(graph))))

    def geometries(self, smiles: str) -> tuple[list[Molecule], list[Molecule]]:
        """Minima, and displacements of them. There are none if no geometry keeps the bonds."""
        minima = conformers(smiles, self.conformers)
        walks = (islice(displaced(minimum, self.temperature), self.displaced) for minimum in minima)
        return minima, [sample for walk in walks for sample in walk]
