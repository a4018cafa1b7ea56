"""Elements from atoms' labels, which may be names: CA is a protein's carbon, or calcium."""

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from ase.data import atomic_numbers
from numpy.typing import NDArray

from molscatter.chem.readers.values import to_number
from molscatter.molecules.bonds import BONDING_RADII
from molscatter.molecules.geometry import LAST_ELEMENT, MAX_EXTENT

UNKNOWN = 0
SYMBOLS = {symbol: number for symbol, number in atomic_numbers.items() if number}
_ISOTOPES = {"D": 1, "T": 1}
_NUMBERED = re.compile(r"([A-Za-z]{1,2})[-_(]?\d*\)?")
_NAME = re.compile(r"\d?([HBCNOFPS])[A-Z\d'*+]{1,4}")  # CA, HO, OW, 1HB, C1', HG12
_UNBONDABLE = (2, 10, *range(104, LAST_ELEMENT + 1))
SQUEEZED = (
    0.8  # of the covalent radii's sum; CO, NI and their like are above it where they are meant
)


def elements_of(labels: Sequence[str], positions: NDArray[np.float64]) -> NDArray[np.int64]:
    """Atomic numbers (atoms,), with `UNKNOWN` for a label that is no element.

    A label in capitals, such as HO, is its first letter's element where the distance to the
    nearest atom fits that one and not the element of both letters.
    """
    readings = np.array([_readings(label) for label in labels], np.int64).reshape(-1, 2)
    symbols, initials = readings.T
    numbers = np.where(symbols, symbols, initials)
    doubtful = np.flatnonzero((initials != UNKNOWN) & (initials != numbers))
    if len(labels) < 2 or not np.abs(positions).max(initial=0) < MAX_EXTENT:
        return numbers
    # The smaller reading of each neighbour makes no atom look more squeezed than it is.
    radii = BONDING_RADII[np.where(initials, initials, symbols)]
    radii = np.minimum(radii, BONDING_RADII[numbers])
    for atom in doubtful:
        distances = np.linalg.norm(positions - positions[atom], axis=1)
        distances[atom] = np.inf
        as_symbol, as_initial = (
            (distances / (radii + BONDING_RADII[number])).min() for number in readings[atom]
        )
        if as_initial < 1.2 and (as_symbol < SQUEEZED or symbols[atom] in _UNBONDABLE):
            numbers[atom] = initials[atom]
    return numbers


@lru_cache(maxsize=1024)
def _readings(label: str) -> tuple[int, int]:
    """The element of `Cl`, `CL`, `17` or `Cl2`, and that of the first letter of an atom's name."""
    numbered, name = _NUMBERED.fullmatch(label), _NAME.fullmatch(label)
    initial = SYMBOLS[name[1]] if name else UNKNOWN
    if numbered:
        return (SYMBOLS | _ISOTOPES).get(numbered[1].capitalize(), UNKNOWN), initial
    if name:
        return SYMBOLS.get(label[:2].capitalize(), UNKNOWN), initial
    value = to_number(label)
    is_number = value is not None and 1 <= value <= LAST_ELEMENT and value.is_integer()
    return int(value or 0) if is_number else UNKNOWN, UNKNOWN
