"""Changes of geometry that need no force field. Each returns new positions, (atoms, 3) in Å."""

import numpy as np
from ase.data import vdw_radii
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from molscatter.models.arrays import Floats
from molscatter.molecules.bonds import find_bonds, relative_lengths
from molscatter.molecules.molecule import Molecule

DOUBLE_BOND = 0.91  # of the sum of the covalent radii, at most
CLASH = 0.6  # of the sum of the van der Waals radii
ACCEPTORS = (7, 8, 9, 16, 17, 35, 53)
HYDROGEN_BOND = 0.72  # of the sum of the van der Waals radii


class Moves:
    """Random moves from one geometry."""

    def __init__(self, molecule: Molecule, random: np.random.Generator) -> None:
        self.molecule = molecule
        self.random = random
        self.bonds = find_bonds(molecule)

    def shaken(self, least: float, most: float) -> Floats:
        """With Gaussian noise, whose deviation in Å is drawn between those limits."""
        positions = self.molecule.positions
        deviation = np.exp(self.random.uniform(np.log(least), np.log(most)))
        return positions + self.random.normal(0, deviation, positions.shape)

    def turned(self) -> Floats:
        """About a bond outside the rings: by any angle, or by a small one if the bond is double."""
        positions = self.molecule.positions
        degrees = np.bincount(self.bonds.ravel(), minlength=len(positions))
        inner = np.flatnonzero(degrees[self.bonds].min(axis=1, initial=9) > 1)
        is_double = relative_lengths(self.molecule, self.bonds) < DOUBLE_BOND
        heavy = self.molecule.numbers[self.bonds] > 1
        branches = np.bincount(self.bonds[heavy.all(axis=1)].ravel(), minlength=len(positions))
        # Methyl groups come last, since they are many and all alike.
        order = self.random.random(len(inner)) + 0.5 * (branches[self.bonds[inner]].min(axis=1) < 2)
        for bond in inner[np.argsort(order)]:
            side = self._side_of(bond)
            if side.all():
                continue
            start, end = positions[self.bonds[bond]]
            angle = self.random.uniform(-np.pi, np.pi)
            if is_double[bond]:
                angle = self.random.normal(self.random.choice([0, np.pi]), 0.4)
            turn = Rotation.from_rotvec(angle * (end - start) / np.linalg.norm(end - start))
            moved = np.where(side[:, None], turn.apply(positions - end) + end, positions)
            others = np.ones(len(positions), bool)
            others[self.bonds[bond]] = False
            radii = vdw_radii[self.molecule.numbers]
            near, far = others & side, others & ~side
            if (
                cdist(moved[near], moved[far]) / np.add.outer(radii[near], radii[far])
            ).min() > CLASH:
                return moved
        return self.shaken(0.01, 0.05)

    def stretched(self) -> Floats:
        """With one bond 0.75 to 1.45 times as long. The teacher is poor on longer ones."""
        positions = self.shaken(0.005, 0.03)
        if len(self.bonds):
            bond = self.random.integers(len(self.bonds))
            start, end = self.bonds[bond]
            side = self._side_of(bond)
            shift = self.random.uniform(-0.25, 0.45) * (positions[end] - positions[start])
            positions[end if side.all() else side] += shift / (2 if side.all() else 1)
        return positions

    def _side_of(self, bond: int) -> np.ndarray:
        """(atoms,): those still joined to the bond's second atom when it is cut."""
        count, rest = len(self.molecule.numbers), np.delete(self.bonds, bond, axis=0)
        graph = coo_array((np.ones(len(rest)), tuple(rest.T)), shape=(count, count))
        parts = connected_components(graph, directed=False)[1]
        return parts == parts[self.bonds[bond, 1]]


def docked(host: Molecule, guest: Molecule, random: np.random.Generator) -> tuple[Floats, Floats]:
    """The guest's positions in contact with the host, and the direction in which it leaves.

    Of some random approaches, the one with the most contacts is kept. Half of the time they follow
    a polar hydrogen's bond towards an acceptor.
    """
    tries = random.choice([2, 8, 30])
    donors = [_polar_hydrogens(molecule) for molecule in (host, guest)]
    acceptors = [np.flatnonzero(np.isin(m.numbers, ACCEPTORS)) for m in (host, guest)]
    contact = np.add.outer(vdw_radii[host.numbers], vdw_radii[guest.numbers])
    is_polar = np.zeros(contact.shape, bool)
    is_polar[np.ix_(donors[0][:, 0], acceptors[1])] = True
    is_polar[np.ix_(acceptors[0], donors[1][:, 0])] = True
    contact *= np.where(is_polar, HYDROGEN_BOND, 1.0)

    anchor, centre = host.positions.mean(axis=0), guest.positions.mean(axis=0)
    directions = random.normal(size=(tries, 3))
    if len(donors[0]) and len(acceptors[1]) and random.random() < 0.5:
        anchor, partner = host.positions[random.choice(donors[0])]
        centre = guest.positions[random.choice(acceptors[1])]
        directions = anchor - partner + 0.15 * directions
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    turns = Rotation.from_quat(random.normal(size=(tries, 4))).as_matrix()
    poses = (guest.positions - centre) @ turns + anchor

    # Each pair of atoms touches at one shift along the direction; the largest shift clears all.
    gaps = poses[:, None] - host.positions[:, None]
    along = np.einsum("thgk,tk->thg", gaps, directions)
    room = contact**2 - np.square(gaps).sum(axis=3) + along**2
    shifts = np.where(room > 0, np.sqrt(np.abs(room)) - along, 0).max(axis=(1, 2))
    poses += (shifts[:, None] * directions)[:, None]
    distances = np.linalg.norm(poses[:, None] - host.positions[:, None], axis=3)
    best = ((contact / distances) ** 6 * (1 + 10 * is_polar)).sum(axis=(1, 2)).argmax()
    return poses[best], directions[best]


def _polar_hydrogens(molecule: Molecule) -> np.ndarray:
    """(hydrogens, 2): each one's index, and that of the atom which carries it."""
    bonds = find_bonds(molecule)
    bonds = np.concatenate([bonds, bonds[:, ::-1]])
    numbers = molecule.numbers[bonds]
    return bonds[(numbers[:, 0] == 1) & np.isin(numbers[:, 1], ACCEPTORS)]
