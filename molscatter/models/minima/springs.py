"""A model Hessian: springs on a molecule's bonds, angles, torsions and contacts.

Stiffnesses are in kcal/mol/Å² or kcal/mol/rad². They set how fast a relaxation converges, and not
where it ends.
"""

from typing import NamedTuple

import numpy as np
from ase.data.vdw_alvarez import vdw_radii

from molscatter.models.arrays import Floats, Rows
from molscatter.models.minima.coordinates import Coordinate, angle, kink, length, place, torsion
from molscatter.molecules.bonds import find_bonds, relative_lengths
from molscatter.molecules.geometry import close_pairs, lengths_of
from molscatter.molecules.molecule import Molecule

# Badger's rule, k = BADGER / (r - b - b')³, with Schlegel's (1984) constants made additive.
BADGER = 576.0
_OFFSETS = np.repeat([-0.08, 0.28, 0.5, 0.61, 0.71], [3, 8, 8, 18, 82])  # Å, by atomic number
# The others are rounded from the force constants of small organic molecules.
BEND, BEND_PER_HEAVY_END, STRAIGHT_BEND = 70.0, 30.0, 50.0
TWIST = 6.0  # of a single bond, shared among its torsions; a double bond has 8 times as much
OUT_OF_PLANE = 5.0
CONTACT = 0.5  # at the sum of the van der Waals radii; a hydrogen bond has 30 times as much
TETHER = 0.01  # holds each atom in place, so that no motion is free
STRAIGHT = np.radians(155)
REACH = 4.0  # Å, of contacts
_CONTACT_RADII = np.nan_to_num(np.pad(vdw_radii, (0, 119), constant_values=np.nan), nan=2.0)


class Springs(NamedTuple):
    """Those on one kind of coordinate."""

    atoms: Rows
    """(springs, atoms of a coordinate)."""
    stiffness: Floats


type SpringModel = dict[Coordinate, Springs]


def spring_model(molecule: Molecule) -> SpringModel:
    """The springs of a molecule at its present geometry."""
    numbers, positions, count = molecule.numbers, molecule.positions, len(molecule.numbers)
    bonds = find_bonds(molecule)
    arms = np.concatenate([bonds, bonds[:, ::-1]])
    arms = arms[np.lexsort(arms.T[::-1])]
    triples = _extended(arms, arms)
    corners = triples[triples[:, 0] < triples[:, 2]]
    chains = _extended(triples, arms)
    chains = chains[(chains[:, 1] < chains[:, 2]) & (chains[:, 0] != chains[:, 3])]
    is_straight = _angles(positions, corners) > STRAIGHT
    bent, straight = corners[~is_straight], corners[is_straight]
    heavy_ends = (numbers[bent[:, ::2]] > 1).sum(axis=1)

    gaps = lengths_of(positions, bonds) - _OFFSETS[numbers[bonds]].sum(axis=1)
    stretches = BADGER / gaps.clip(0.5) ** 3
    contacts = _contacts(molecule, np.concatenate([bonds, corners[:, ::2], chains[:, ::3]]))
    return {
        place: Springs(np.arange(count)[:, None], np.full(count, TETHER)),
        length: Springs(np.r_[bonds, contacts.atoms], np.r_[stretches, contacts.stiffness]),
        angle: Springs(bent, BEND + BEND_PER_HEAVY_END * heavy_ends),
        kink: Springs(straight, np.full(len(straight), STRAIGHT_BEND)),
        torsion: _torsions(molecule, chains, arms),
    }


def _extended(paths: Rows, arms: Rows) -> Rows:
    """Each path with each further atom. `arms` has every bond both ways round, and is sorted."""
    first = arms[:, 0].searchsorted(paths[:, -1])
    counts = arms[:, 0].searchsorted(paths[:, -1], "right") - first
    taken = np.arange(counts.sum()) + np.repeat(first + counts - counts.cumsum(), counts)
    longer = np.column_stack([paths.repeat(counts, axis=0), arms[taken, 1]])
    return longer[longer[:, -1] != longer[:, -3]]


def _angles(positions: Floats, corners: Rows) -> Floats:
    return angle(positions[corners].transpose(1, 2, 0))[0][0]


def _torsions(molecule: Molecule, chains: Rows, arms: Rows) -> Springs:
    """Those about the bonds, and one out of the plane of each atom that has three neighbours."""
    count = len(molecule.numbers)
    _, axis, shares = np.unique(chains[:, 1:3] @ [count, 1], False, True, True)
    shortening = (1 - relative_lengths(molecule, chains[:, 1:3])).clip(-0.05, 0.13)
    twists = TWIST * np.exp(17 * shortening) / shares[axis]
    stars = arms[np.bincount(arms[:, 0])[arms[:, 0]] == 3].reshape(-1, 6)[:, [1, 3, 0, 5]]
    atoms = np.concatenate([chains, stars])
    stiffness = np.concatenate([twists, np.full(len(stars), OUT_OF_PLANE)])
    sines = np.sin(_angles(molecule.positions, np.concatenate([atoms[:, :3], atoms[:, 1:]])))
    is_defined = sines.reshape(2, -1).min(axis=0) > np.sin(STRAIGHT)
    return Springs(atoms[is_defined], stiffness[is_defined])


def _contacts(molecule: Molecule, joined: Rows) -> Springs:
    """Between atoms that touch, other than the pairs that other springs have `joined`."""
    pairs, key = close_pairs(molecule.positions, REACH), [len(molecule.numbers), 1]
    radii = _CONTACT_RADII[molecule.numbers[pairs]].sum(axis=1)
    overlap = radii - lengths_of(molecule.positions, pairs)
    kept = (overlap > -0.6) & ~np.isin(pairs @ key, np.sort(joined) @ key)
    return Springs(pairs[kept], CONTACT * np.exp(4 * overlap[kept].clip(max=1)))
