"""The bond graph of a geometry, and a key shared by all conformers of one molecule."""

import hashlib

import numpy as np
from ase.data import covalent_radii
from numpy.typing import NDArray

from molscatter.geometry import Structure, close_pairs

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
    from scipy.sparse import csr_array

    count = len(numbers)
    ends = np.concatenate([bonds, bonds[:, ::-1]]).T
    graph = csr_array((np.ones(ends.shape[1], np.uint64), tuple(ends)), shape=(count, count))
    adjacency = graph.toarray() if count <= 64 else graph
    colours, walks = _scramble(numbers.astype(np.uint64)), adjacency
    for _ in range(7):
        walks = walks @ adjacency
        colours = _scramble(colours + walks.diagonal())
        colours = _scramble(colours * np.uint64(3) + adjacency @ colours)
    digest = hashlib.blake2b(np.sort(colours).astype("<u8").tobytes(), digest_size=8).digest()
    return int.from_bytes(digest, "little") >> 1


def _scramble(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    values = (values + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    return (values ^ (values >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
