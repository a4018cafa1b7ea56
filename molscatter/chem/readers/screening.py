"""A quick test of many geometries at once, which spares most of them the checks one by one."""

from collections.abc import Sequence

import numpy as np
from ase.data import covalent_radii

from molscatter.molecules.bonds import STRETCH
from molscatter.molecules.geometry import FEW_ATOMS, LAST_ELEMENT, MAX_EXTENT, stacks
from molscatter.molecules.molecule import Molecule

SQUEEZE = (
    0.7  # of the covalent radii's sum; two hydrogens are then 0.43 Å apart, which is no overlap
)
REACH = 50.0  # Å
_RADII = covalent_radii.astype(np.float32)


def are_ordinary(molecules: Sequence[Molecule]) -> list[bool]:
    """For each, whether `check_geometry` and `check_structure` are sure to have no objection.

    An ordinary molecule is small and not flat. It has a C-H bond, no atom without a bond, and no
    bond that is far too short.
    """
    verdicts = np.zeros(len(molecules), bool)
    if len(molecules) < 4:  # too few to gain anything
        return verdicts.tolist()
    for rows, numbers, positions in stacks(molecules, most_atoms=FEW_ATOMS):
        count = numbers.shape[1]
        if count < 4:
            continue
        is_sound = ((numbers > 0) & (numbers <= LAST_ELEMENT)).all(axis=1)
        is_sound &= (np.abs(positions) < MAX_EXTENT / 2).all(axis=(1, 2))
        rows, numbers, positions = rows[is_sound], numbers[is_sound], positions[is_sound]
        # About their first atom, single precision leaves the squares good to 0.01 Å².
        centred = (positions - positions[:, :1]).astype(np.float32)
        squares = np.einsum("mik,mik->mi", centred, centred)
        stretch = squares[:, :, None] + squares[:, None] - 2 * centred @ centred.mT.copy()
        radii = _RADII[numbers]
        stretch /= np.square(radii[:, :, None] + radii[:, None])  # so it is squared too
        stretch.reshape(-1, count * count)[:, :: count + 1] = np.inf
        closest = stretch.argmin(axis=2)
        nearest = np.take_along_axis(stretch, closest[:, :, None], axis=2)[:, :, 0]
        partners = np.take_along_axis(numbers, closest, axis=1)
        verdicts[rows] = (
            ((nearest > SQUEEZE**2) & (nearest < STRETCH**2)).all(axis=1)
            & ((numbers == 1) & (partners == 6)).any(axis=1)
            & (squares < REACH**2).all(axis=1)
            & (numbers != 2).all(axis=1)  # helium is smaller than hydrogen
            & (np.ptp(positions[:, :, 2], axis=1) > 0.01)
        )
    return verdicts.tolist()
