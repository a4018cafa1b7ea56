"""What a set of nuclei must satisfy before anything is computed from it."""

from functools import cache
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from molscatter.errors import MolscatterError

MAX_ATOMS = 5000
MAX_EXTENT = 2000.0  # Å, along any axis
MIN_DISTANCE = 0.4  # Å; the shortest bond, in H2, is 0.74
LAST_ELEMENT = 118


class Structure(Protocol):
    """Nuclei in space. `ase.Atoms` and `Molecule` both qualify."""

    @property
    def numbers(self) -> NDArray[np.integer]:
        """Atomic numbers, (atoms,)."""

    @property
    def positions(self) -> NDArray[np.float64]:
        """(atoms, 3), Å."""


def close_pairs(positions: NDArray[np.float64], radius: float) -> NDArray[np.intp]:
    """Indices (pairs, 2) of the atoms within `radius` of each other, the lower one first."""
    if len(positions) <= 64:  # building a tree would take longer
        first, second = pairs = _all_pairs(len(positions))
        offsets = positions.take(first, 0) - positions.take(second, 0)
        return pairs.T[np.einsum("ik,ik->i", offsets, offsets) <= radius**2]

    from scipy.spatial import KDTree  # slow to import

    return KDTree(positions).query_pairs(radius, output_type="ndarray")


@cache
def _all_pairs(count: int) -> NDArray[np.intp]:
    return np.array(np.triu_indices(count, 1))


def check_geometry(structure: Structure) -> None:
    """Raise `MolscatterError` with the cause. The caller adds which molecule it is."""
    numbers, positions = structure.numbers, structure.positions
    if any(getattr(structure, "pbc", ())):
        raise MolscatterError("the structure is periodic; molscatter handles only molecules")
    if len(numbers) == 0:
        raise MolscatterError("it has no atoms")
    if len(numbers) > MAX_ATOMS:
        raise MolscatterError(f"it has {len(numbers)} atoms; the limit is {MAX_ATOMS}")
    if numbers.min() < 1 or numbers.max() > LAST_ELEMENT:
        atom = np.argmax((numbers < 1) | (numbers > LAST_ELEMENT))
        raise MolscatterError(f"atom {atom + 1} is an unknown element (number {numbers[atom]})")
    if not np.isfinite(positions).all():
        atom = np.argmin(np.isfinite(positions).all(axis=1))
        raise MolscatterError(f"atom {atom + 1} has a NaN or infinite coordinate")
    if (extent := np.ptp(positions, axis=0).max()) > MAX_EXTENT:
        raise MolscatterError(f"it spans {extent:.4g} Å; the limit is {MAX_EXTENT:g} Å")
    if len(overlaps := close_pairs(positions, MIN_DISTANCE)):
        first, second = min(map(tuple, overlaps))
        distance = np.linalg.norm(positions[first] - positions[second])
        raise MolscatterError(
            f"atoms {first + 1} and {second + 1} overlap ({distance:.2f} Å apart); "
            "check the coordinates"
        )
