"""The bond graph of a geometry, and a key shared by all conformers of one molecule."""

import hashlib
from collections.abc import Sequence

import numpy as np
from ase.data import covalent_radii
from numpy.typing import NDArray

from molscatter.molecules.geometry import FEW_ATOMS, Structure, close_pairs, lengths_of, stacks

STRETCH = 1.25  # a bond is at most this much longer than the sum of the covalent radii
BONDING_RADII = np.where(np.arange(len(covalent_radii)) == 1, 0.37, covalent_radii)
"""The covalent radii in Å, by atomic number, with hydrogen's as in H2."""
_MOST_BONDS = np.full(len(covalent_radii), 12)
_MOST_BONDS[[1, 6, 7, 8, 9]] = 1, 4, 3, 2, 1  # an ammonium ion's fourth bond is too short to go


def find_bonds(structure: Structure) -> NDArray[np.intp]:
    """Indices (bonds, 2) of the bonded atoms."""
    radii, positions = covalent_radii[structure.numbers] * STRETCH, structure.positions
    pairs = close_pairs(positions, 2 * radii.max())
    return pairs[lengths_of(positions, pairs) < radii[pairs].sum(axis=1)]


def relative_lengths(structure: Structure, pairs: NDArray[np.intp]) -> NDArray[np.float64]:
    """The distance of each of `pairs` (pairs, 2) over the sum of its atoms' `BONDING_RADII`."""
    radii = BONDING_RADII[structure.numbers[pairs]]
    return lengths_of(structure.positions, pairs) / radii.sum(axis=1)


def covalent_bonds(structure: Structure) -> NDArray[np.intp]:
    """`find_bonds`, less the contacts that a chemist would not draw.

    Opposite corners of a puckered ring of four come near enough to pass for bonded, and so does a
    hydrogen bond at its shortest. The longest such contacts go while an atom has too many.
    """
    numbers, bonds = structure.numbers, find_bonds(structure)
    stretch = lengths_of(structure.positions, bonds) / covalent_radii[numbers[bonds]].sum(axis=1)
    excess = np.bincount(bonds.ravel(), minlength=len(numbers)) - _MOST_BONDS[numbers]
    kept = np.ones(len(bonds), bool)
    for bond in np.argsort(-stretch)[: np.count_nonzero(stretch > 1.1)]:
        if excess[bonds[bond]].max() > 0:
            kept[bond] = False
            excess[bonds[bond]] -= 1
    return bonds[kept]


def changed_bonds(before: Structure, after: Structure) -> list[tuple[int, int]]:
    """The pairs of atoms that are bonded in just one of two geometries of a molecule.

    A pair that hovers around the limit of a bond's length does not count.
    """
    old, new = ({(i, j) for i, j in covalent_bonds(own).tolist()} for own in (before, after))
    pairs = np.array(sorted(old ^ new), np.intp).reshape(-1, 2)
    ratios = lengths_of(after.positions, pairs) / lengths_of(before.positions, pairs)
    return [(i, j) for i, j in pairs[np.abs(np.log(ratios)) > 0.15].tolist()]


def graph_key(numbers: NDArray[np.integer], bonds: NDArray[np.integer]) -> int:
    """A 63-bit Weisfeiler-Lehman hash of a graph with explicit hydrogens.

    Conformers, stereoisomers and reorderings share it. The number of walks that return to each
    atom seeds the colours, which tells ring systems apart that plain refinement confuses, such
    as decalin and bicyclopentyl.
    """
    return _digests(atom_classes(numbers, bonds)[None])[0]


def graph_keys(structures: Sequence[Structure]) -> list[int]:
    """The `graph_key` of each structure's bonds. Colouring them as one graph is much faster."""
    keys = np.zeros(len(structures), np.int64)
    for rows, numbers, positions in stacks(structures, most_atoms=FEW_ATOMS):
        for part in np.array_split(
            np.arange(len(rows)), numbers.size * numbers.shape[1] // 2**17 + 1
        ):
            colours = _refined(numbers[part], _adjacency(numbers[part], positions[part]))
            keys[rows[part]] = _digests(colours)
    for row, structure in enumerate(structures):
        if len(structure.numbers) > FEW_ATOMS:
            keys[row] = graph_key(structure.numbers, find_bonds(structure))
    return keys.tolist()


def _adjacency(numbers: NDArray[np.integer], positions: NDArray[np.float64]) -> NDArray[np.bool_]:
    """`find_bonds` for a stack of molecules, as (molecules, atoms, atoms)."""
    radii, squares = covalent_radii[numbers] * STRETCH, 0.0
    for along in np.moveaxis(positions, -1, 0):
        squares += (along[:, :, None] - along[:, None]) ** 2
    is_bonded = np.sqrt(squares) < radii[:, :, None] + radii[:, None]
    return is_bonded & ~np.eye(numbers.shape[1], dtype=bool)


def _refined(numbers: NDArray[np.integer], is_bonded: NDArray[np.bool_]) -> NDArray[np.uint64]:
    """`atom_classes` for a stack of molecules of up to `FEW_ATOMS` atoms."""
    # Floats count the walks exactly, and their products run in BLAS. 7⁸ fits in a float32.
    exact = np.float32 if is_bonded.sum(axis=2).max() <= 7 else np.float64
    adjacency: NDArray[np.floating] = is_bonded.astype(exact)
    outward = back = adjacency
    molecules, atoms, neighbours = np.nonzero(is_bonded)
    size = numbers.shape[1]
    ends = molecules * size + atoms, molecules * size + neighbours
    colours = _scramble(numbers.astype(np.uint64).ravel())
    for length in range(2, 9):
        if length % 2:
            outward = outward @ adjacency
        else:
            back = outward
        closed = np.einsum("mij,mij->mi", outward, back).astype(np.uint64).ravel()
        colours = _scramble(colours + closed)
        around = np.zeros_like(colours)
        np.add.at(around, ends[0], colours[ends[1]])
        colours = _scramble(colours * np.uint64(3) + around)
    return colours.reshape(numbers.shape)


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


def _digests(colours: NDArray[np.uint64]) -> list[int]:
    """One for each row of (molecules, atoms)."""
    rows = np.sort(colours).astype("<u8")
    digests = [hashlib.blake2b(row.tobytes(), digest_size=8).digest() for row in rows]
    return [int.from_bytes(digest, "little") >> 1 for digest in digests]


def _scramble(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    values = (values + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    return (values ^ (values >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
