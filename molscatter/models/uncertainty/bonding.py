"""What the bonds of a geometry say about each atom: whether its electrons can all pair up.

Distances and angles alone hide this. An alkene twisted by 90° has the bond lengths of an alkene,
and the torsion of a harmless biphenyl; only counting electrons tells the two apart.
"""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from molscatter.models.arrays import Floats, Rows
from molscatter.models.uncertainty.pairs import Pairs
from molscatter.molecules.shells import electron_counts

# In units of the sum of the two covalent radii. These are more generous than `find_bonds`, so that
# hot geometries keep their bonds. They were chosen so that 99% of a sample of QM7-X, whose
# displacements are the largest at hand, has only paired atoms.
LONGEST_BOND = 1.5
LONGEST_BOND_TO_HYDROGEN = 2.5
SURE_BOND = 1.15  # a longer one may be the diagonal of a small ring
DIAGONAL = 0.82  # two sides under this share of its length make it one; a square has 0.71

MIN_OVERLAP = 0.5  # the cosine between two p orbitals that still make a π bond: a twist of 60°
MIN_SINE = 0.35  # two bonds within 20° of a line span no plane


class Bonding(IntEnum):
    """An atom is compared only with training atoms whose bonding is of the same kind."""

    PAIRED = 0
    """As in a Lewis structure without charges."""
    CONTACT = 1
    """Paired, and close to an atom of another molecule."""
    UNPAIRED = 2
    """It or its π system has an electron left over: a nitro group, a carbene."""
    ODD = 3
    """Unpaired, in a molecule whose atomic numbers have an odd sum: a radical, or an ion."""
    TWISTED = 4
    """Unpaired, beside an atom that it could pair with if their p orbitals overlapped."""
    FREE = 5
    """Without a bond."""


def are_bonds(numbers: NDArray[np.int64], near: Pairs) -> NDArray[np.bool_]:
    """Which of the pairs are bonds, (pairs,). A hydrogen has one, to the closest atom."""
    closest = np.full(near.atoms, np.inf)
    np.minimum.at(closest, near.centre, near.stretches)
    reach = np.where(numbers == 1, np.minimum(closest, LONGEST_BOND_TO_HYDROGEN), np.inf)
    limits = np.minimum(reach[near.centre], reach[near.other])
    heavy = np.isinf(limits)
    bonded = near.stretches <= np.where(heavy, LONGEST_BOND, limits)

    doubtful = bonded & heavy & (near.stretches > SURE_BOND)
    if doubtful.any():
        bonded[doubtful] = ~_are_diagonals(near.where(doubtful), near.where(bonded & heavy))
    return bonded


def _are_diagonals(pairs: Pairs, sides: Pairs) -> NDArray[np.bool_]:
    """Whether a third atom is much closer to both atoms of a pair than they are to each other."""
    counts = sides.counts[pairs.centre, None]
    places: Rows = sides.starts[pairs.centre, None] + np.arange(int(counts.max())) % counts
    to_third = sides.directions[places] * sides.lengths[places, None]
    to_other = pairs.directions * pairs.lengths[:, None]
    from_third = np.linalg.norm(to_other[:, None] - to_third, axis=2)
    longer_side = np.maximum(sides.lengths[places], from_third)
    return longer_side.min(axis=1) < DIAGONAL * pairs.lengths


def classify(numbers: NDArray[np.int64], near: Pairs, bonds: Pairs) -> NDArray[np.intp]:
    """Each atom's `Bonding`, (atoms,)."""
    free = _free_valences(numbers, bonds.counts)
    normals = _normals(bonds, free)
    candidates = bonds.where((free[bonds.centre] > 0) & (free[bonds.other] > 0))
    flat = np.linalg.norm(normals, axis=1) > 0
    overlaps = np.abs((normals[candidates.centre] * normals[candidates.other]).sum(axis=1))
    crossed = flat[candidates.centre] & flat[candidates.other] & (overlaps < MIN_OVERLAP)
    pi_bonds = candidates.where(~crossed)

    systems = pi_bonds.components()
    unpaired = np.bincount(systems, weights=free)[systems] % 2 == 1
    offered = np.bincount(pi_bonds.centre, weights=free[pi_bonds.other], minlength=len(free))
    unpaired |= free > offered
    twisted = unpaired & (pi_bonds.counts < candidates.counts)

    # The two π bonds of an allene are at right angles, so its ends must not share a plane.
    middles = np.flatnonzero((free == 2) & (pi_bonds.counts == 2))
    left, right = (normals[pi_bonds.other[pi_bonds.starts[middles] + end]] for end in (0, 1))
    twisted[middles] |= (left * right).sum(axis=1) ** 2 > 1 - MIN_OVERLAP**2

    molecules = bonds.components()
    kinds = np.full(len(numbers), Bonding.PAIRED, np.intp)
    kinds[near.centre[molecules[near.centre] != molecules[near.other]]] = Bonding.CONTACT
    kinds[unpaired] = Bonding.UNPAIRED
    kinds[unpaired & (np.bincount(molecules, weights=numbers)[molecules] % 2 == 1)] = Bonding.ODD
    kinds[twisted] = Bonding.TWISTED
    kinds[bonds.counts == 0] = Bonding.FREE
    return kinds


def _free_valences(numbers: NDArray[np.int64], bonds: NDArray[np.intp]) -> NDArray[np.int64]:
    """The electrons that each atom has left for π bonds, by the octet rule."""
    electrons = electron_counts(numbers)["valence"]
    free = np.minimum(electrons, 8 - electrons) - bonds
    # Past neon an atom can open lone pairs: each further bond is double, as in a sulfone.
    return np.where(numbers > 10, np.abs(free), np.maximum(free, 0))


def _normals(bonds: Pairs, free: NDArray[np.int64]) -> Floats:
    """(atoms, 3): the p orbital of each atom with one free valence and a plane, else zeros."""
    atoms = np.flatnonzero((free == 1) & (bonds.counts >= 2) & (bonds.counts <= 3))
    a, b, c = (
        bonds.directions[bonds.starts[atoms] + np.minimum(place, bonds.counts[atoms] - 1)]
        for place in range(3)
    )
    c[bonds.counts[atoms] == 2] = 0
    # At equal angles to the three bonds, as in Haddon's π-orbital axis vector.
    axes = np.cross(a - c, b - c)
    lengths = np.linalg.norm(axes, axis=1)
    spans = lengths > MIN_SINE
    normals = np.zeros((len(bonds.counts), 3))
    normals[atoms[spans]] = axes[spans] / lengths[spans, None]
    return normals
