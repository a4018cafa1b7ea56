"""Whether a number can be a molecule's atomization energy in kcal/mol.

The other units are far enough away to be told by size: eV is 23 times smaller, kJ/mol 4.2 times
larger, and a total energy some hundred times larger. The bounds leave room for ions, high spins
and distorted geometries, and so decide nothing about a small ion or a molecule pulled apart.
"""

from enum import Enum
from functools import lru_cache

import numpy as np

from molscatter.molecules.bonds import BONDING_RADII, relative_lengths
from molscatter.molecules.geometry import LAST_ELEMENT, close_pairs
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.quantity import ATOMIZATION_ENERGY

# The most that one atom adds to the binding, in kcal/mol: round numbers above its share in H2,
# graphite, N2, CO and SiF4. No solid binds its atoms by more than tungsten's 205.
_MOST = {1: 70.0, 6: 180.0, 7: 120.0, 8: 120.0, 9: 110.0}
_MOST_PER_ATOM = [_MOST.get(number, 200.0) for number in range(LAST_ELEMENT + 1)]
MARGIN = 1.5
LEAST_PER_BOND = 15.0  # above any bond in eV (CO has 11), and a quarter of a weak one in kcal/mol
WEAK_BOND = 60.0
PER_CHARGE = 600.0  # times the charge squared; helium's ionization energy is 567
PER_ELECTRON = 200.0  # of an anion; GFN2-xTB binds that of hydroxide by 159
PER_SPIN_FLIP = 250.0  # triplet H2 lies 245 above the singlet at its bond length


class Size(Enum):
    """What the size of an atomization energy says."""

    PLAUSIBLE = "kcal/mol"
    REVERSED = "kcal/mol, as atoms minus molecule"
    TOO_SMALL = "eV or hartree"
    TOO_LARGE = "kJ/mol, or a total energy"


def judge_size(molecule: Molecule, value: float) -> Size:
    """What `value`, said to be the molecule's atomization energy in kcal/mol, looks like."""
    most = sum([_MOST_PER_ATOM[number] for number in molecule.numbers.tolist()])
    # A failed job leaves 0, which says nothing about the unit.
    if value == 0 or 0.3 * most < -value < MARGIN * most:
        return Size.PLAUSIBLE
    flips = max(molecule.multiplicity - 1, 0) // 2
    excitation = PER_CHARGE * molecule.charge**2 + PER_SPIN_FLIP * flips
    if value < -MARGIN * most - PER_ELECTRON * max(-molecule.charge, 0):
        return Size.TOO_LARGE

    radii = BONDING_RADII[molecule.numbers]
    pairs = close_pairs(molecule.positions, 2.3 * radii.max())
    stretch = relative_lengths(molecule, pairs)
    is_intact = np.unique(pairs[stretch < 1.15]).size == len(radii)
    ends = molecule.numbers[pairs[stretch < 1.1]]
    with_hydrogen = (ends == 1).any(axis=1)
    # N2 and N-H are strong too, but O-O and the bonds of metals may be worth almost nothing.
    is_light = np.isin(ends, (1, 5, 6, 7, 8, 9, 14, 15, 16, 17)).all(axis=1)
    is_strong = is_light & (with_hydrogen | (ends == 6).any(axis=1) | (ends == 7).all(axis=1))
    bonds = min(int(is_strong.sum()), len(radii) - 1)
    if (stretch < np.where((molecule.numbers[pairs] == 1).any(axis=1), 0.8, 0.72)).any():
        return Size.PLAUSIBLE  # repulsion may cancel the binding, and has no upper limit
    if is_intact and value > MARGIN * most + excitation:
        return Size.TOO_LARGE
    if not is_intact:
        excitation += PER_SPIN_FLIP  # a closed-shell method overshoots on a broken bond
    is_bound = (WEAK_BOND - LEAST_PER_BOND) * bonds > excitation
    if is_bound and abs(value) < LEAST_PER_BOND * bonds:
        return Size.TOO_SMALL
    return Size.REVERSED if is_bound and value > 0 else Size.PLAUSIBLE


@lru_cache(maxsize=1024)
def is_atomization_energy(name: str) -> bool:
    """Whether a column's name says that it is an atomization energy in kcal/mol."""
    return name.lower() == ATOMIZATION_ENERGY


def objection(name: str, value: float, size: Size) -> str:
    """Why a value of that size is refused. It is empty if the value is not."""
    if size in (Size.PLAUSIBLE, Size.REVERSED):
        return ""
    return (
        f"{name} is {value:.6g} kcal/mol, which for this molecule has the size of {size.value}; "
        f"pass --energy-unit {name}=UNIT, or rename it"
    )
