"""The bond graph of a geometry, and a key shared by all conformers of one molecule."""

import hashlib
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from ase.data import covalent_radii
from numpy.typing import NDArray

from molscatter.molecules.geometry import Structure, close_pairs

STRETCH = 1.25  # a bond is at most this much longer than the sum of the covalent radii


def find_bonds(structure: Structure) -> NDArray[np.intp]:
    """Indices (bonds, 2) of the bonded atoms."""
    radii, positions = covalent_radii[structure.numbers] * STRETCH, structure.positions
    pairs = close_pairs(positions, 2 * radii.max())
    lengths = np.linalg.norm(positions[pairs[:, 0]] - positions[pairs[:, 1]], axis=1)
    return pairs[lengths < radii[pairs].sum(axis=1)]


def graph_key(numbers: NDArray[np.integer], bonds: NDArray[np.integer]) -> int:
    """A 63-bit Weisfeiler-Lehman hash of a graph with explicit hydrogens.

    Conformers, stereoisomers and reorderings share it. The number of walks that return to each
    atom seeds the colours, which tells ring systems apart that plain refinement confuses, such
    as decalin and bicyclopentyl.
    """
    return _digest(_colours(numbers, bonds))


def graph_keys(structures: Sequence[Structure]) -> list[int]:
    """The `graph_key` of each structure's bonds. Colouring them as one graph is much faster."""
    if not structures:
        return []
    starts = np.cumsum([0, *(len(structure.numbers) for structure in structures)])
    bonds = [find_bonds(s) + start for s, start in zip(structures, starts[:-1], strict=True)]
    colours = _colours(np.concatenate([s.numbers for s in structures]), np.concatenate(bonds))
    return [_digest(colours[start:stop]) for start, stop in pairwise(starts)]


def _colours(numbers: NDArray[np.integer], bonds: NDArray[np.integer]) -> NDArray[np.uint64]:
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
