"""Coordinates that parse, but are not what they seem: in bohr, a drawing, or without hydrogens."""

import numpy as np
from ase.data import covalent_radii
from ase.units import Bohr
from numpy.typing import NDArray

from molscatter.chem.readers.records import Draft
from molscatter.errors import MolscatterError
from molscatter.molecules.bonds import find_bonds
from molscatter.molecules.geometry import close_pairs
from molscatter.molecules.molecule import UNSTATED, Molecule

# Bond lengths over the sum of the covalent radii run from 0.77 (N2) to 1.24 (F2); in bohr, 1.89
# times that.
SHORTEST, LONGEST = 0.75, 1.3
_RADII = np.where(np.arange(len(covalent_radii)) == 1, 0.37, covalent_radii)  # H as in H2
_NOBLE_GASES = (2, 10, 18, 36, 54, 86)
_AS_MEANT = "if they are meant as they are, pass --length-unit angstrom"


def vetted(molecule: Molecule, draft: Draft, length_unit: str | None) -> Molecule:
    """`molecule`, with hydrogens if it plainly lacks them. Doubts go to the draft's notes."""
    if draft.is_built:
        return molecule
    bonds = find_bonds(molecule)
    if length_unit is None:
        _refuse_bohr(molecule, bonds)
        _refuse_drawing(molecule, bonds)
    elif length_unit == "bohr" and len(bonds) and np.median(_stretch(molecule, bonds)) < 0.62:
        raise MolscatterError("its bonds are far too short for bohr; are the coordinates in Å?")
    if draft.is_vouched_for:
        return molecule
    numbers = molecule.numbers
    first, second = numbers[bonds.T]
    has_ch = (first * second == 6) & (first + second == 7)
    if not has_ch.any() and (6 in numbers or (draft.omits_hydrogens and 1 not in numbers)):
        from molscatter.chem.readers.hydrogens import completed

        molecule = completed(molecule, bonds, draft)
    is_unstated = molecule.multiplicity == UNSTATED and not molecule.charge
    if is_unstated and molecule.numbers.sum() % 2 and len(numbers) > 1:
        draft.notes.append(
            "read as a radical, with an odd number of electrons; is a charge missing?"
        )
    return molecule


def _stretch(molecule: Molecule, pairs: NDArray[np.intp]) -> NDArray[np.float64]:
    lengths = np.linalg.norm(np.subtract(*molecule.positions[pairs.T]), axis=1)
    return lengths / _RADII[molecule.numbers[pairs]].sum(axis=1)


def _refuse_bohr(molecule: Molecule, bonds: NDArray[np.intp]) -> None:
    count = len(molecule.numbers)
    if 10 * len(bonds) >= count or np.isin(molecule.numbers, _NOBLE_GASES).all():
        return
    pairs = close_pairs(molecule.positions, 2 * LONGEST / Bohr * _RADII[molecule.numbers].max())
    stretch = _stretch(molecule, pairs) * Bohr
    bonded = np.unique(pairs[stretch < LONGEST])
    if 2 * len(bonded) > count and np.median(stretch[stretch < LONGEST]) > SHORTEST:
        raise MolscatterError(
            "its coordinates look like bohr: in Å no atoms are bonded; pass --length-unit bohr, "
            f"or, {_AS_MEANT}"
        )


def _refuse_drawing(molecule: Molecule, bonds: NDArray[np.intp]) -> None:
    numbers, positions = molecule.numbers, molecule.positions
    if (
        len(numbers) < 3
        or np.abs(positions[:, 2] - positions[0, 2]).max() > 1e-3
        or 6 not in numbers
    ):
        return
    degrees = np.bincount(bonds.ravel(), minlength=len(numbers))
    lengths = np.linalg.norm(np.subtract(*positions[bonds.T]), axis=1)
    stranded = (degrees[numbers == 1] == 0).sum() > max(1, (numbers == 1).sum() // 2)
    on_a_grid = len(bonds) > 1 and any(np.allclose(lengths, side, atol=2e-3) for side in (1, 1.5))
    if (degrees[numbers == 6] > 3).any() or stranded or on_a_grid:
        raise MolscatterError(
            f"its coordinates look like a flat drawing; give it as SDF or SMILES, or, {_AS_MEANT}"
        )
