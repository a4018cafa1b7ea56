"""The motions of a molecule as a rigid body, and those that map it onto itself."""

import numpy as np
from numpy.typing import NDArray

from molscatter.molecules.geometry import Structure, principal_axes

type Array = NDArray[np.float64]

IN_LINE = 0.07  # Å from the axis, for every atom of a linear molecule: CO2 at 170° passes
SAME_PLACE = 0.15  # Å; a methyl group that is turned by 5° moves its atoms by 0.1


def turning_axes(positions: Array) -> Array:
    """Rows (axes, 3): none for an atom, two for a linear molecule, and three for any other."""
    axes = principal_axes(positions)
    off_axis = np.linalg.norm((positions - positions.mean(axis=0)) @ axes[:, 1:], axis=1)
    first = 3 if len(positions) == 1 else int(off_axis.max() < IN_LINE)
    return axes.T[first:]


def rigid_motions(positions: Array, masses: Array | None = None) -> Array:
    """Orthonormal columns (3 × atoms, 3 to 6) that span the shifts and the turns.

    With `masses` (atoms,), they are in mass-weighted coordinates.
    """
    centred = positions - positions.mean(axis=0)
    shifts = [np.broadcast_to(axis, positions.shape) for axis in np.eye(3)]
    turns = [np.cross(axis, centred) for axis in turning_axes(positions)]
    motions = np.array(shifts + turns) * (1 if masses is None else np.sqrt(masses)[:, None])
    return np.linalg.qr(motions.reshape(len(motions), -1).T)[0]


def symmetry_number(structure: Structure) -> int:
    """How many proper rotations map the molecule onto itself: 2 for water, and 12 for benzene."""
    numbers, centred = structure.numbers, structure.positions - structure.positions.mean(axis=0)
    is_alike = numbers[:, None] == numbers

    def fits(moved: Array) -> bool:
        is_near = np.linalg.norm(moved[:, None] - centred, axis=2) < SAME_PLACE
        return bool((is_near & is_alike).any(axis=1).all())

    if len(turning_axes(centred)) < 3:
        return 2 if len(numbers) > 1 and fits(-centred) else 1
    # Where two atoms go fixes a rotation, and best if they lie far out and far apart.
    radii = np.linalg.norm(centred, axis=1)
    first = radii.argmax()
    second = np.linalg.norm(np.cross(centred[first], centred), axis=1).argmax()
    peers = is_alike & (np.abs(radii[:, None] - radii) < SAME_PLACE)
    local = centred @ _frame(centred[first], centred[second]).T
    span = np.linalg.norm(centred[first] - centred[second])
    return sum(
        fits(local @ _frame(one, other))
        for one in centred[peers[first]]
        for other in centred[peers[second]]
        if abs(np.linalg.norm(one - other) - span) < SAME_PLACE and np.cross(one, other).any()
    )


def _frame(first: Array, second: Array) -> Array:
    """Right-handed orthonormal rows: along the first vector, and across both."""
    normal = np.cross(first, second)
    axes = np.array([first, normal, np.cross(first, normal)])
    return axes / np.linalg.norm(axes, axis=1, keepdims=True)
