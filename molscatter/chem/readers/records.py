"""What the readers hand over: first a format's entries, then the checked records."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from molscatter.errors import MolscatterError
from molscatter.molecules.columns import Convention
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.quantity import Quantity


@dataclass(frozen=True)
class Volume:
    """Values per Å³ at origin + index @ steps, in Å."""

    values: NDArray[np.float64]
    origin: NDArray[np.float64]
    steps: NDArray[np.float64]
    blur: float
    """The width of a Gaussian that the values are known to be smoothed by."""
    is_fine: bool = False
    """Whether they are known to come from our own fine fit."""


@dataclass(slots=True)
class Draft:
    """A molecule as its file gives it, before units, charge and spin are applied."""

    molecule: Molecule
    """Its charge and spin hold unless `fields` state others."""
    fields: Mapping[str, str] = field(default_factory=dict)
    """The keys, columns or data items that came with it, as written."""
    vectors: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)
    """Its columns of three numbers an atom, as written: (atoms, 3)."""
    charges: NDArray[np.float64] | None = None
    moments: NDArray[np.float64] | None = None
    """With `charges`, ASE's initial charges and magnetic moments of the atoms."""
    convention: Convention = ()
    """The units that its format fixes."""
    unnamed_energy: str | None = None
    unnamed_forces: NDArray[np.float64] | None = None
    """With `unnamed_energy`, numbers that count as such only once the user declares their unit."""
    notes: list[str] = field(default_factory=list)
    value_notes: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    """What is wrong with its properties. It matters only to those who want them."""
    has_all_atoms: bool = False
    """Its bonds, its origin or a calculation on it show that no hydrogens are missing."""
    has_real_lengths: bool = False
    """Its coordinates are known to be no drawing, and in the unit that they are read in."""
    is_built: bool = False
    omits_hydrogens: bool = False
    """Its format often leaves them out."""
    draws_radicals: bool = False
    """Its format marks an unpaired electron, so an odd one without a mark is an error."""
    volume: Volume | None = None

    def leave_out(self, what: str) -> None:
        """Notes that something in the record is not stored."""
        self.value_notes.append(f"left out: {what}")


class Entry(NamedTuple):
    """A record that has been found in a file. Parsing it may raise `MolscatterError`."""

    position: str
    name: str
    parse: Callable[[], Draft]


@dataclass(slots=True)
class Record:
    """One record of the input: a molecule, or the reason why there is none."""

    file: str
    position: str
    name: str
    molecule: Molecule | None = None
    error: str = ""
    """If there is a molecule too, only its properties are at fault."""
    notes: tuple[str, ...] = ()
    """What was built or assumed of the molecule."""
    value_notes: tuple[str, ...] = ()
    """Which of its values were converted, and what was left out."""
    quantities: Mapping[str, Quantity] = field(default_factory=dict)
    """What each of the molecule's properties is."""
    declarations: tuple[str, ...] = ()
    """Those of its keys that the user's declarations name."""
    is_built: bool = False
    """Its geometry was made here, from its bonds alone."""
    volume: Volume | None = None

    @property
    def where(self) -> str:
        """The file and the place in it, for a message."""
        return ", ".join(filter(None, (self.file, self.position)))

    @property
    def size(self) -> int:
        """Its share of a batch, in atoms."""
        return len(self.molecule.numbers) if self.molecule else 1

    def checked(self, check: Callable[[Molecule], object]) -> "Record":
        """The record; or, if `check` refuses its molecule, the cause in its place."""
        try:
            if self.molecule:
                check(self.molecule)
        except MolscatterError as error:
            return replace(self, molecule=None, error=str(error))
        return self
