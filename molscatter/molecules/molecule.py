"""The molecule that readers, the generator, the store and the labeller pass to each other."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from ase import Atoms
from ase.data import chemical_symbols
from ase.formula import Formula
from numpy.typing import NDArray

from molscatter.density import Density
from molscatter.errors import MolscatterError

UNSTATED = 0
"""The multiplicity of a molecule whose spin nobody gave. Labelling finds its ground state."""

AS_GIVEN = "as given"
"""The geometry origin of coordinates that came from the user."""


@dataclass(frozen=True, eq=False)
class Molecule:
    numbers: NDArray[np.int64]
    """Atomic numbers, (atoms,)."""
    positions: NDArray[np.float64]
    """(atoms, 3), Å."""
    charge: int = 0
    multiplicity: int = UNSTATED
    name: str = ""
    smiles: str = ""
    geometry: str = AS_GIVEN
    """How the coordinates were made, such as `mmff94`. A model is sensitive to it."""
    properties: Mapping[str, float] = field(default_factory=dict)
    """Numeric values that came with the molecule, by column name."""
    forces: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)
    """Those that came with the molecule, by column name: (atoms, 3), kcal/mol/Å."""
    density: Density | None = None
    """Where one came with the molecule, or was attached for the features that need it."""

    def __post_init__(self) -> None:
        # Extended XYZ keeps 8 decimals: rounding here lets an exported molecule keep its id.
        rounded = np.round(np.asarray(self.positions, dtype=np.float64).reshape(-1, 3), 8)
        object.__setattr__(self, "positions", rounded)
        object.__setattr__(self, "numbers", np.asarray(self.numbers, dtype=np.int64))

    @cached_property
    def id(self) -> int:
        """A 63-bit hash of the elements, geometry (to 1e-6 Å), charge and spin."""
        lattice = np.rint(self.positions.ravel() * 1e6)
        content = np.concatenate([[self.charge, self.multiplicity], self.numbers, lattice])
        digest = hashlib.blake2b(content.astype("<i8").tobytes(), digest_size=8).digest()
        return int.from_bytes(digest, "little") >> 1

    @property
    def formula(self) -> str:
        counts = Counter(chemical_symbols[number] for number in self.numbers)
        return Formula.from_dict(counts).format("hill")

    @property
    def title(self) -> str:
        return f"{self.name!r} ({self.formula})" if self.name else self.formula

    def to_atoms(self) -> Atoms:
        info: dict[str, Any] = {"name": self.name, "charge": self.charge}
        if self.multiplicity != UNSTATED:
            info["multiplicity"] = self.multiplicity
        return Atoms(numbers=self.numbers, positions=self.positions, info=info)


@contextmanager
def naming(molecule: Molecule) -> Iterator[None]:
    """Adds the molecule to an error's message."""
    try:
        yield
    except MolscatterError as error:
        raise MolscatterError(f"molecule {molecule.title}: {error}") from None
