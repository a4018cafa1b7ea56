"""The bond graph of a geometry, and a key shared by all conformers of one molecule."""

import hashlib
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from ase.data import covalent_radii
from numpy.typing import NDArray

from molscatter.molecules.geometry import Structure, close_pairs

STRETCH = 1.25  # a bond is at most this much longer than the sum of the covalent radii
_MOST_BONDS = np.full(len(covalent_radii), 12)
_MOST_BONDS[[1, 6, 7, 8, 9]] = 1, 4, 3, 2, 1  # an ammonium ion's fourth bond is too short to go


def find_bonds(structure: Structure) -> NDArray[np.intp]:
    """Indices (bonds, 2) of the bonded atoms."""
    radii, positions = covalent_radii[structure.numbers] * STRETCH, structure.positions
    pairs = close_pairs(positions, 2 * radii.max())
    lengths = np.linalg.norm(positions[pairs[:, 0]] - positions[pairs[:, 1]], axis=1)
    return pairs[lengths < radii[pairs].sum(axis=1)]


def covalent_bonds(structure: Structure) -> NDArray[np.intp]:
    """`find_bonds`, less the contacts that a chemist would not draw.

    Opposite corners of a puckered ring of four come near enough to pass for bonded, and so does a
    hydrogen bond at its shortest. The longest such contacts go while an atom has too many.
    """
    numbers, bonds = structure.numbers, find_bonds(structure)
    lengths = np.linalg.norm(np.subtract(*structure.positions[bonds.T]), axis=1)
    stretch = lengths / covalent_radii[numbers[bonds]].sum(axis=1)
    excess = np.bincount(bonds.ravel(), minlength=len(numbers)) - _MOST_BONDS[numbers]
    kept = np.ones(len(bonds), bool)
    for bond in np.argsort(-stretch)[: np.count_nonzero(stretch > 1.1)]:
        if excess[bonds[bond]].max() > 0:
            kept[bond] = False
            excess[bonds[bond]] -= 1
    return bonds[kept]


def graph_key(numbers: NDArray[np.integer], bonds: NDArray[np.integer]) -> int:
    """A 63-bit Weisfeiler-Lehman hash of a graph with explicit hydrogens.

    Conformers, stereoisomers and reorderings share it. The number of walks that return to each
    atom seeds the colours, which tells ring systems apart that plain refinement confuses, such
    as decalin and bicyclopentyl.
    """
    return _digest(atom_classes(numbers, bonds))


def graph_keys(structures: Sequence[Structure]) -> list[int]:
    """The `graph_key` of each structure's bonds. Colouring them as one graph is much faster."""
    if not structures:
        return []
    starts = np.cumsum([0, *(len(structure.numbers) for structure in structures)])
    bonds = [find_bonds(s) + start for s, start in zip(structures, starts[:-1], strict=True)]
    colours = atom_classes(np.concatenate([s.numbers for s in structures]), np.concatenate(bonds))
    return [_digest(colours[start:stop]) for start, stop in pairwise(starts)]


def atom_classes(numbers: NDArray[np.integer], bonds: NDArray[np.integer]) -> NDArray[np.uint64]:
    """A hash (atoms,) that is equal for the atoms that the bond graph cannot tell apart."""
    from scipy.sparse import csr_array

    count = len(numbers)
    ends = tuple(np.concatenate([bonds, bonds[:, ::-1]]).T)
    if count <= 64:
        adjacency = np.zeros((count, count), np.uint64)
        adjacency[ends] = 1
    else:
        adjacency = csr_array((np.ones(2 * len(bonds), np.uint64), ends), shape=(count, count))
    colours, outward, back = _scramble(numbers.astype(np.uint64)), adjacency, adjacency
    for length in range(2, 9):
        # A closed walk is two walks of half its length that meet.
        if length % 2:
            outward = outward @ adjacency
        else:
            back = outward
        colours = _scramble(colours + (outward * back).sum(axis=1))
        colours = _scramble(colours * np.uint64(3) + adjacency @ colours)
    return colours


def _digest(colours: NDArray[np.uint64]) -> int:
    digest = hashlib.blake2b(np.sort(colours).astype("<u8").tobytes(), digest_size=8).digest()
    return int.from_bytes(digest, "little") >> 1


def _scramble(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    values = (values + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    return (values ^ (values >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
