"""The molecule that readers, the generator, the store and the labeller pass to each other."""

import hashlib
import math
import struct
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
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
from molscatter.molecules.columns import (
    ASE_CONVENTION,
    Header,
    is_force_column,
    is_unit_key,
    settle,
)
from molscatter.molecules.geometry import out_of_box
from molscatter.molecules.quantity import Quantity
from molscatter.molecules.state import UNSTATED, meaning_of, state_keys, state_of
from molscatter.molecules.units import LENGTHS

AS_GIVEN = "as given"
"""The geometry origin of coordinates that came from the user."""

TEXT_KEYS = ("name", "smiles", "geometry")
"""The keys of a file, or of `Atoms.info`, that fill a molecule's fields of text."""

MMFF94, UFF, BUILT_BY_XTB = "mmff94", "uff", "built by gfn2-xtb"


def is_reserved_key(key: str) -> bool:
    """Whether a key of a file stands for something other than a property."""
    return key.strip().lower() in TEXT_KEYS or is_unit_key(key) or meaning_of(key) is not None


def is_built(origin: str) -> bool:
    """Whether a geometry of that origin was built from a bond graph, as for a SMILES string."""
    return origin in (MMFF94, UFF, BUILT_BY_XTB)


@dataclass(frozen=True, eq=False)
class Molecule:
    """Nuclei with their charge and spin, and the values that came with them."""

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
    is_drawn: bool = False
    """Whether it was given as bonds alone, so that no one chose its conformer. No file keeps it."""

    def __post_init__(self) -> None:
        positions = np.array(self.positions, dtype=np.float64).reshape(-1, 3)
        object.__setattr__(self, "positions", positions)
        object.__setattr__(self, "numbers", np.asarray(self.numbers, dtype=np.int64))

    def __getstate__(self) -> dict[str, Any]:
        """With bytes, since each array takes as long to pickle as all the rest."""
        arrays = {"numbers": self.numbers.tobytes(), "positions": self.positions.tobytes()}
        return vars(self) | arrays

    def __setstate__(self, state: dict[str, Any]) -> None:
        numbers = np.frombuffer(state["numbers"], np.int64).copy()
        positions = np.frombuffer(state["positions"]).reshape(-1, 3).copy()
        vars(self).update(state, numbers=numbers, positions=positions)

    @classmethod
    def from_atoms(cls, atoms: Atoms, keys: Mapping[str, object] | None = None) -> "Molecule":
        """The molecule that `ase.Atoms` hold, read as a file of them would be.

        The numbers in `info` and the calculator's finished results become properties and forces.
        ASE's and MACE's energies and forces are converted from eV; `quantities_of` tells what each
        is. Nothing is calculated, and the geometry is not checked.

        Args:
            atoms: A molecule, which may lie in a periodic box of vacuum.
            keys: Further statements of charge and spin, such as a calculator's `charge=-1`.

        Raises:
            MolscatterError: The structure is periodic, or its charge, spin or units contradict
                each other.
        """
        header, values, vectors = _labels_of(atoms)
        columns = settle(header)
        properties, forces = columns.convert(values, vectors)
        positions = atoms.positions
        if atoms.pbc.any():
            positions = out_of_box(positions, atoms.cell.array, atoms.pbc)
        state = state_of(atoms, keys)
        return cls(
            numbers=atoms.numbers.copy(),
            positions=positions * LENGTHS[columns.length or "angstrom"],
            charge=state.charge,
            multiplicity=state.multiplicity,
            name=str(atoms.info.get("name", "")),
            smiles=str(atoms.info.get("smiles", "")),
            geometry=str(atoms.info.get("geometry", AS_GIVEN)),
            properties=properties,
            forces=forces,
            density=getattr(atoms, "density", None),
        )

    @cached_property
    def id(self) -> int:
        """A 63-bit hash of the elements, geometry (to 1e-6 Å), charge and spin."""
        return _hashed(self, _lattice(self.positions).tobytes())

    @property
    def formula(self) -> str:
        """In Hill's order."""
        return formula_of(Counter(self.numbers.tolist()))

    @property
    def title(self) -> str:
        """Its name and its formula, for a message."""
        return f"{self.name!r} ({self.formula})" if self.name else self.formula

    def to_atoms(self) -> Atoms:
        """As `ase.Atoms`, with the name, charge, spin, SMILES and geometry origin in `info`."""
        info: dict[str, str | int] = {"name": self.name, "charge": self.charge}
        if self.smiles:
            info["smiles"] = self.smiles
        if self.geometry != AS_GIVEN:
            info["geometry"] = self.geometry
        if self.multiplicity != UNSTATED:
            info["multiplicity"] = self.multiplicity
        return Atoms(numbers=self.numbers, positions=self.positions, info=info)


def ids_of(molecules: Sequence[Molecule]) -> list[int]:
    """The `id` of each, computed together, which takes a third of the time. Each keeps its own."""
    if not molecules:
        return []
    lattice = _lattice(np.concatenate([molecule.positions for molecule in molecules])).tobytes()
    ids, start = [], 0
    for molecule in molecules:
        stop = start + molecule.positions.nbytes
        ids.append(vars(molecule).setdefault("id", _hashed(molecule, lattice[start:stop])))
        start = stop
    return ids


def _lattice(positions: NDArray[np.float64]) -> NDArray[np.int64]:
    """Rounding to the 8 decimals that ASE writes first lets a molecule keep its id through ASE."""
    return np.rint(np.rint(positions * 1e8) / 1e8 * 1e6).astype("<i8")


def _hashed(molecule: Molecule, lattice: bytes) -> int:
    state = struct.pack("<qq", int(molecule.charge), int(molecule.multiplicity))
    content = state + molecule.numbers.astype("<i8", copy=False).tobytes() + lattice
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest(), "little") >> 1


def formula_of(counts: Mapping[int, int]) -> str:
    """The formula, in Hill's order, of so many atoms of each atomic number."""
    by_symbol = {chemical_symbols[number]: count for number, count in counts.items()}
    return Formula.from_dict(by_symbol).format("hill")


def quantities_of(atoms: Atoms) -> Mapping[str, Quantity]:
    """What each property of `Molecule.from_atoms(atoms)` is, and which forces are its gradient."""
    return dict(settle(_labels_of(atoms)[0]).quantities)


def _labels_of(atoms: Atoms) -> tuple[Header, dict[str, float], dict[str, NDArray[np.float64]]]:
    """The numbers and the force columns that `atoms` carry, as they are written."""
    given = atoms.info | atoms.arrays | _finished_results(atoms)
    values, vectors, statements = {}, {}, []
    reserved = {*TEXT_KEYS, *state_keys(atoms.info)}
    for key, value in given.items():
        if key in reserved or not isinstance(key, str):
            continue
        if is_unit_key(key) and isinstance(value, str):
            statements.append((key, value))
        elif is_force_column(key) and np.shape(value) == atoms.positions.shape:
            vectors[key] = np.asarray(value, float)
        elif _is_number(value):
            values[key] = float(value)
    header = Header(tuple(values), tuple(vectors), tuple(statements), convention=ASE_CONVENTION)
    return header, values, vectors


def _is_number(value: object) -> bool:
    if isinstance(value, np.generic | np.ndarray) and value.ndim == 0:
        value = value.item()
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def _finished_results(atoms: Atoms) -> dict[str, object]:
    """What the calculator holds for this very geometry. In dynamics it holds the last step's."""
    results = getattr(atoms.calc, "results", None)
    calculated = getattr(atoms.calc, "atoms", None)
    if not results or calculated is None:
        return {}
    is_current = np.array_equal(calculated.positions, atoms.positions)
    return results if is_current and np.array_equal(calculated.numbers, atoms.numbers) else {}


@contextmanager
def naming(molecule: Molecule) -> Iterator[None]:
    """Adds the molecule to an error's message."""
    try:
        yield
    except MolscatterError as error:
        raise MolscatterError(f"molecule {molecule.title}: {error}") from None
