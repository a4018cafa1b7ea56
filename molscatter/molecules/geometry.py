"""What a set of nuclei must satisfy before anything is computed from it."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from molscatter.errors import MolscatterError

MAX_ATOMS = 5000
MAX_EXTENT = 2000.0  # Å, along any axis
MIN_DISTANCE = 0.4  # Å; the shortest bond, in H2, is 0.74
LAST_ELEMENT = 118
CROWD_RADIUS = 3.0  # Å
MAX_CROWD = 60  # other atoms within that radius of one; diamond has 28
MIN_VACUUM = 5.0  # Å between periodic images; the layers of a molecular crystal are 3.5 apart
FEW_ATOMS = 60  # up to here, all pairs take less time than building a tree
PERIODIC = "the structure is periodic; molscatter handles only molecules"


class Structure(Protocol):
    """Nuclei in space. `ase.Atoms` and `Molecule` both qualify."""

    @property
    def numbers(self) -> NDArray[np.integer]:
        """Atomic numbers, (atoms,)."""

    @property
    def positions(self) -> NDArray[np.float64]:
        """(atoms, 3), Å."""


def count_atoms(structure: Structure) -> int:
    return len(structure.numbers)


def elements_of(structures: Iterable[Structure]) -> list[int]:
    """The atomic numbers that occur, in ascending order."""
    found: set[int] = set()
    for structure in structures:
        found.update(structure.numbers.tolist())
    return sorted(found)


def close_pairs(positions: NDArray[np.float64], radius: float) -> NDArray[np.intp]:
    """Indices (pairs, 2) of the atoms within `radius` of each other, the lower one first."""
    if len(positions) <= FEW_ATOMS:
        first, second = pairs = _all_pairs(len(positions))
        offsets = positions.take(first, 0) - positions.take(second, 0)
        return pairs.T[np.einsum("ik,ik->i", offsets, offsets) <= radius**2]

    from scipy.spatial import KDTree  # slow to import

    return KDTree(positions).query_pairs(radius, output_type="ndarray")


@cache
def _all_pairs(count: int) -> NDArray[np.intp]:
    return np.array(np.triu_indices(count, 1))


def lengths_of(positions: NDArray[np.float64], pairs: NDArray[np.intp]) -> NDArray[np.float64]:
    """The distances (pairs,) between the atoms of each of `pairs` (pairs, 2)."""
    return np.linalg.norm(positions[pairs[:, 0]] - positions[pairs[:, 1]], axis=1)


def stacks(
    structures: Sequence[Structure], *, most_atoms: int
) -> Iterator[tuple[NDArray[np.intp], NDArray[np.integer], NDArray[np.float64]]]:
    """The structures of up to `most_atoms` atoms, stacked by size so that they are treated at once.

    Yields:
        Their places in `structures` (stack,), their atomic numbers (stack, atoms), and their
        positions (stack, atoms, 3).
    """
    sizes = np.array([len(structure.numbers) for structure in structures], int)
    for size in np.unique(sizes[sizes <= most_atoms]):
        rows = np.flatnonzero(sizes == size)
        members = [structures[row] for row in rows.tolist()]
        numbers = np.array([member.numbers for member in members])
        yield rows, numbers, np.array([member.positions for member in members])


def principal_axes(positions: NDArray[np.float64]) -> NDArray[np.float64]:
    """The principal axes of the positions about their mean, as columns (3, 3), the longest first.

    `(positions - positions.mean(axis=0)) @ axes` gives the coordinates along them. Leading axes
    of `positions` (..., atoms, 3) are a batch.
    """
    centred = positions - positions.mean(axis=-2, keepdims=True)
    return np.linalg.eigh(centred.mT @ centred)[1][..., ::-1]


def out_of_box(
    positions: NDArray[np.float64], cell: NDArray[np.float64], pbc: NDArray[np.bool_]
) -> NDArray[np.float64]:
    """The positions of a molecule that lies in a periodic box of vacuum, in one piece.

    Args:
        positions: (atoms, 3), Å. They are returned as they are, unless the box has wrapped them.
        cell: Its vectors as rows, (3, 3), Å.
        pbc: Which of them are periodic, (3,).

    Raises:
        MolscatterError: The images are less than `MIN_VACUUM` apart.
    """
    vectors = np.asarray(cell, float)[np.asarray(pbc, bool)]
    if not len(vectors) or not len(positions) or not np.abs(positions).max() < 1e9:
        return positions
    if not np.abs(vectors).max() < 1e6 or np.linalg.matrix_rank(vectors, tol=1e-3) < len(vectors):
        raise MolscatterError(PERIODIC)
    for vector, dual in zip(vectors, np.linalg.pinv(vectors).T, strict=True):
        fractions, height = positions @ dual, 1 / np.linalg.norm(dual)
        if (1 - np.ptp(fractions)) * height >= MIN_VACUUM:
            continue
        wrapped = np.sort(fractions % 1)
        gaps = np.diff(wrapped, append=wrapped[0] + 1)
        widest = gaps.argmax()
        if gaps[widest] * height < MIN_VACUUM:
            raise MolscatterError(f"{PERIODIC}, with {MIN_VACUUM:g} Å of vacuum around them")
        cells = np.floor(fractions - wrapped[widest] - gaps[widest] / 2)
        positions = positions - np.outer(cells - cells[0], vector)
    return positions


def out_of_unit_cell(
    positions: NDArray[np.float64], parameters: Sequence[float | None], *, is_p1: bool
) -> NDArray[np.float64]:
    """`out_of_box` for a cell's three lengths and three angles. Symmetry would fill its vacuum."""
    from ase.geometry import cellpar_to_cell

    values = np.array(parameters, float)
    if not is_p1 or len(values) != 6 or not ((values > 1) & (values < [1e6] * 3 + [179] * 3)).all():
        raise MolscatterError(f"{PERIODIC}; if it is one, delete its unit cell from the file")
    try:
        cell = cellpar_to_cell(values)
    except AssertionError:  # no cell has these angles
        raise MolscatterError(PERIODIC) from None
    return out_of_box(positions, cell, np.ones(3, bool))


def check_geometry(structure: Structure) -> None:
    """Raise `MolscatterError` with the cause. The caller adds which molecule it is."""
    numbers, positions = structure.numbers, structure.positions
    if len(numbers) == 0:
        raise MolscatterError("it has no atoms")
    if len(numbers) > MAX_ATOMS:
        raise MolscatterError(f"it has {len(numbers)} atoms; the limit is {MAX_ATOMS}")
    if numbers.min() < 1 or numbers.max() > LAST_ELEMENT:
        atom = np.argmax((numbers < 1) | (numbers > LAST_ELEMENT))
        raise MolscatterError(f"atom {atom + 1} is an unknown element (number {numbers[atom]})")
    if not np.abs(positions).max() < MAX_EXTENT / 2:
        _check_extent(positions)
    cell, pbc = getattr(structure, "cell", np.eye(3)), np.asarray(getattr(structure, "pbc", False))
    if pbc.any() and out_of_box(positions, cell, pbc) is not positions:
        raise MolscatterError("its periodic box cuts it apart; pass `Molecule.from_atoms(atoms)`")
    if len(numbers) > FEW_ATOMS:
        _check_crowding(positions)
    overlaps = close_pairs(positions, MIN_DISTANCE)
    if len(overlaps):
        raise _overlap(positions, *min(overlaps.tolist()))


def _check_extent(positions: NDArray[np.float64]) -> None:
    if not np.isfinite(positions).all():
        atom = np.argmin(np.isfinite(positions).all(axis=1))
        raise MolscatterError(f"atom {atom + 1} has a NaN or infinite coordinate")
    extent = 2 * float(np.ptp(positions / 2, axis=0).max())  # halved, so that it cannot overflow
    if extent > MAX_EXTENT:
        raise MolscatterError(f"it spans {extent:.4g} Å; the limit is {MAX_EXTENT:g} Å")
    if np.abs(positions).max() > 1e9:
        raise MolscatterError("it lies over 1e9 Å from the origin; check the coordinates")


def _check_crowding(positions: NDArray[np.float64]) -> None:
    """Asks for two distances an atom, since a list of the pairs could fill the memory."""
    from scipy.spatial import KDTree

    distances, _ = KDTree(positions).query(
        positions, k=[2, MAX_CROWD + 2], distance_upper_bound=CROWD_RADIUS
    )
    if distances[:, 0].min() <= MIN_DISTANCE:
        first = int(np.argmax(distances[:, 0] <= MIN_DISTANCE))
        apart = np.linalg.norm(positions - positions[first], axis=1)
        apart[first] = np.inf
        raise _overlap(positions, first, int(apart.argmin()))
    if np.isfinite(distances[:, 1]).any():
        raise MolscatterError(
            f"atom {distances[:, 1].argmin() + 1} has over {MAX_CROWD} others within "
            f"{CROWD_RADIUS:g} Å, which is denser than any matter; check the coordinates' unit"
        )


def _overlap(positions: NDArray[np.float64], first: int, second: int) -> MolscatterError:
    distance = np.linalg.norm(positions[first] - positions[second])
    return MolscatterError(
        f"atoms {first + 1} and {second + 1} overlap ({distance:.2f} Å apart); "
        "check the coordinates"
    )
