"""Records that parse, but are not what they seem.

Their coordinates may be in bohr or a drawing, their elements or their charge may be wrong, and
their hydrogens may be missing.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from ase.data import chemical_symbols
from numpy.typing import NDArray

from molscatter.chem.readers.records import Draft
from molscatter.errors import MolscatterError
from molscatter.molecules.bonds import BONDING_RADII, find_bonds, relative_lengths
from molscatter.molecules.geometry import close_pairs, lengths_of
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.state import UNSTATED
from molscatter.molecules.units import BOHR

# Bond lengths over the sum of the covalent radii run from 0.77 (N2) to 1.24 (F2); in bohr, 1.89
# times that. A metal's multiple bond goes down to 0.67 (UO2), and a carbon read as calcium to 0.6.
SHORTEST, LONGEST, IMPOSSIBLE = 0.75, 1.3, 0.62
_NOBLE_GASES = (2, 10, 18, 36, 54, 86)
_AS_MEANT = "if they are meant as they are, pass --length-unit angstrom"


@dataclass
class Scan:
    """The frames of one file that have the same few atoms."""

    frames: int = 0
    is_in_angstrom: bool = False
    """One of them is bonded when read in Å, so those that are not are stretched."""


class Scans:
    """One frame of a small molecule proves little, so it is judged together with the others."""

    MOST_ATOMS = 4

    def __init__(self) -> None:
        self._scans: dict[tuple[str, bytes], Scan] = {}

    def survey(self, frames: Iterable[tuple[str, Molecule]]) -> None:
        """Takes note of molecules, each with its file."""
        for file, molecule in frames:
            numbers = molecule.numbers
            if 1 < len(numbers) <= self.MOST_ATOMS and numbers.max() < len(BONDING_RADII):
                scan = self._scans.setdefault((file, numbers.tobytes()), Scan())
                scan.frames += 1
                first, *others = molecule.positions.tolist()
                radii = BONDING_RADII[numbers]
                scan.is_in_angstrom |= any(
                    math.dist(first, other) < 1.1 * (radii[0] + radius)
                    for other, radius in zip(others, radii[1:], strict=True)
                )

    def of(self, file: str, molecule: Molecule) -> Scan:
        """What is known of the molecule's frames in that file."""
        return self._scans.get((file, molecule.numbers.tobytes()), Scan())


def check_structure(
    molecule: Molecule, draft: Draft, *, length_unit: str | None, scan: Scan, add_hydrogens: bool
) -> Molecule:
    """`molecule`, with its missing hydrogens if they are asked for. Doubts go to the draft's notes.

    Raises:
        MolscatterError: Its coordinates, elements or hydrogens cannot be right.
    """
    numbers, bonds = molecule.numbers, find_bonds(molecule)
    has_energy = any("energy" in name.lower() for name in molecule.properties)
    is_diatomic = len(numbers) == 2
    if not draft.has_real_lengths:
        is_stretched = scan.is_in_angstrom and (is_diatomic or has_energy)
        if not is_stretched:
            _refuse_bohr(molecule, bonds)
        _refuse_drawing(molecule, bonds)
        _refuse_wrong_elements(molecule, bonds)
    is_converted = length_unit == "bohr" and len(bonds) > 0
    if is_converted and np.median(relative_lengths(molecule, bonds)) < IMPOSSIBLE:
        raise MolscatterError("its bonds are far too short for bohr; are the coordinates in Å?")
    is_calculated = has_energy and (is_diatomic or molecule.multiplicity != UNSTATED)
    if draft.has_all_atoms or is_calculated or (is_diatomic and scan.frames > 2):
        return molecule
    has_ch = (np.sort(numbers[bonds], axis=1) == (1, 6)).all(axis=1).any()
    is_bare = (draft.omits_hydrogens or add_hydrogens) and 1 not in numbers
    if 1 in numbers and (has_ch or _has_no_room_on_carbon(molecule, bonds)):
        return molecule
    if 6 in numbers or is_bare:
        from molscatter.chem.readers.hydrogens import completed  # SciPy is slow to import

        return completed(molecule, bonds, draft, add_hydrogens=add_hydrogens)
    return molecule


def check_electrons(molecule: Molecule, draft: Draft) -> None:
    """An odd electron that nothing in the record mentions is most often a charge that was lost."""
    numbers = molecule.numbers
    electrons = sum(numbers.tolist()) - molecule.charge
    if molecule.multiplicity != UNSTATED or electrons % 2 == 0 or len(numbers) == 1:
        return
    if draft.draws_radicals and np.isin(numbers, (*range(1, 19), 35, 53)).all():
        raise MolscatterError(
            f"its {electrons} electrons are odd, but it marks no radical; give it its charge, or a "
            "data item `multiplicity`"
        )
    question = "is its charge right?" if molecule.charge else "is a charge missing?"
    draft.notes.append(f"read as a radical, with an odd number of electrons; {question}")


def _has_no_room_on_carbon(molecule: Molecule, bonds: NDArray[np.intp]) -> bool:
    """Whether each carbon has four bonds, or a short one that makes up for those it lacks."""
    count = len(molecule.numbers)
    degrees, shortest = np.bincount(bonds.ravel(), minlength=count), np.full(count, np.inf)
    np.minimum.at(shortest, bonds.ravel(), lengths_of(molecule.positions, bonds).repeat(2))
    is_full = (
        (degrees > 3) | ((degrees == 3) & (shortest < 1.4)) | ((degrees == 2) & (shortest < 1.25))
    )
    return bool(is_full[molecule.numbers == 6].all())


def _refuse_bohr(molecule: Molecule, bonds: NDArray[np.intp]) -> None:
    count = len(molecule.numbers)
    if 10 * len(bonds) >= count or np.isin(molecule.numbers, _NOBLE_GASES).all():
        return
    reach = 2 * LONGEST / BOHR * BONDING_RADII[molecule.numbers].max()
    pairs = close_pairs(molecule.positions, reach)
    stretch = relative_lengths(molecule, pairs) * BOHR
    if 10 * np.count_nonzero(stretch < LONGEST * BOHR) >= count:
        return  # stretched as in a transition state, but too short for any bond in bohr
    bonded = np.unique(pairs[stretch < LONGEST])
    if 2 * len(bonded) > count and np.median(stretch[stretch < LONGEST]) > SHORTEST:
        raise MolscatterError(
            "its coordinates look like bohr: in Å no atoms are bonded; pass --length-unit bohr, "
            f"or, {_AS_MEANT}"
        )


def _refuse_drawing(molecule: Molecule, bonds: NDArray[np.intp]) -> None:
    numbers, positions = molecule.numbers, molecule.positions
    is_flat = np.abs(positions[:, 2] - positions[0, 2]).max() <= 1e-3
    if len(numbers) < 3 or not is_flat or 6 not in numbers:
        return
    degrees = np.bincount(bonds.ravel(), minlength=len(numbers))
    lengths = lengths_of(positions, bonds)
    stranded = (degrees[numbers == 1] == 0).sum() > max(1, (numbers == 1).sum() // 2)
    on_a_grid = len(bonds) > 1 and any(np.allclose(lengths, side, atol=2e-3) for side in (1, 1.5))
    if (degrees[numbers == 6] > 3).any() or stranded or on_a_grid:
        raise MolscatterError(
            f"its coordinates look like a flat drawing; give it as SDF or SMILES, or, {_AS_MEANT}"
        )


def _refuse_wrong_elements(molecule: Molecule, bonds: NDArray[np.intp]) -> None:
    """Forces show that a squeezed geometry is meant, and two atoms are a point on their curve."""
    numbers = molecule.numbers
    if molecule.forces or len(numbers) == 2:
        return
    ends = numbers[bonds]
    is_metal_pair = (BONDING_RADII[ends] > 1.2).all(axis=1)  # Cr2 has a bond of 0.6
    stretch = np.where(is_metal_pair, 1.2, 1) * relative_lengths(molecule, bonds)
    if len(bonds) and stretch.min() < IMPOSSIBLE:
        pair = bonds[[stretch.argmin()]]
        first, second = (f"{atom + 1} ({chemical_symbols[numbers[atom]]})" for atom in pair[0])
        raise MolscatterError(
            f"atoms {first} and {second} are {lengths_of(molecule.positions, pair)[0]:.2f} Å "
            f"apart, too close for these elements; check them and the coordinates, or, {_AS_MEANT}"
        )
