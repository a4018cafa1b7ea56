"""What the readers hand over: first a format's entries, then the checked records."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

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


@dataclass
class Draft:
    """A molecule as its file gives it, before units, charge and spin are applied."""

    molecule: Molecule
    fields: Mapping[str, str] = field(default_factory=dict)
    """The keys, columns or data items that came with it, as written."""
    notes: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    """What is wrong with its properties. It matters only to those who want them."""
    quantities: Mapping[str, Quantity] = field(default_factory=dict)
    charges: NDArray[np.float64] | None = None
    moments: NDArray[np.float64] | None = None
    is_vouched_for: bool = False
    """Its file gives its bonds or its geometry's origin, so no hydrogens are to be guessed."""
    is_built: bool = False
    omits_hydrogens: bool = False
    """Its format often leaves them out."""
    follows_ase: bool = False
    """`energy` and forces are in eV unless declared otherwise."""
    volume: Volume | None = None


class Entry(NamedTuple):
    """A record that has been found in a file. Parsing it may raise `MolscatterError`."""

    position: str
    name: str
    parse: Callable[[], Draft]


@dataclass(frozen=True)
class Record:
    """One record of the input: a molecule, or the reason why there is none."""

    file: str
    position: str
    name: str
    molecule: Molecule | None = None
    error: str = ""
    """If there is a molecule too, only its properties are at fault."""
    notes: tuple[str, ...] = ()
    """What was built, converted or assumed on the way."""
    quantities: Mapping[str, Quantity] = field(default_factory=dict)
    """What each of the molecule's properties is."""
    is_built: bool = False
    """Its geometry was made here, from its bonds alone."""
    volume: Volume | None = None

    @property
    def units(self) -> dict[str, str]:
        """Of the properties whose unit is known."""
        return {name: known.unit for name, known in self.quantities.items() if known.unit}

    @property
    def where(self) -> str:
        return ", ".join(filter(None, (self.file, self.position)))
