"""Charge and spin, read in one way from files, `ase.Atoms` and a calculator's arguments."""

import math
import re
from collections.abc import Mapping
from enum import Enum
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from molscatter.errors import MolscatterError
from molscatter.molecules.geometry import Structure

UNSTATED = 0
"""The multiplicity of a molecule whose spin nobody gave. Labelling finds its ground state."""

ROUNDING = 0.1  # what partial charges or moments, printed to two decimals, may be off in their sum


class ElectronicState(NamedTuple):
    """A molecule's total charge, and its multiplicity 2S + 1 or `UNSTATED`."""

    charge: int = 0
    multiplicity: int = UNSTATED


class Meaning(Enum):
    """What the value of a key says."""

    CHARGE = "the total charge"
    MULTIPLICITY = "2S + 1"
    UNPAIRED = "2S"
    SPIN = "2S + 1, 2S or S, depending on the program"
    TOTAL_SPIN = "S"


_NAMES = {
    Meaning.CHARGE: "charge total_charge net_charge molecular_charge tot_charge chrg",
    Meaning.MULTIPLICITY: "multiplicity mult spin_multiplicity molecular_multiplicity spinmult",
    Meaning.UNPAIRED: "uhf unpaired unpaired_electrons num_unpaired_electrons",
    Meaning.SPIN: "spin total_spin",
}
_MEANINGS = {name: meaning for meaning, names in _NAMES.items() for name in names.split()}
_NEUTRAL = ElectronicState()


def state_of(structure: Structure, keys: Mapping[str, object] | None = None) -> ElectronicState:
    """The charge and spin of `ase.Atoms` or of a `Molecule`.

    Args:
        structure: Of `Atoms`, `info`, the initial charges and the initial magnetic moments are
            read.
        keys: Further statements, such as a calculator's `charge=-1`.

    Raises:
        MolscatterError: Two statements disagree, or the electrons do not allow the state.
    """
    info = getattr(structure, "info", None)
    if info is None:
        own = ElectronicState(
            getattr(structure, "charge", 0), getattr(structure, "multiplicity", 0)
        )
        return read_state(structure.numbers, keys, default=own) if keys else own
    arrays = getattr(structure, "arrays", {})
    return read_state(
        structure.numbers,
        info,
        keys or {},
        charges=arrays.get("initial_charges"),
        moments=arrays.get("initial_magmoms"),
    )


def read_state(
    numbers: NDArray[np.integer],
    *statements: Mapping[str, object],
    charges: NDArray[np.floating] | None = None,
    moments: NDArray[np.floating] | None = None,
    default: ElectronicState = _NEUTRAL,
) -> ElectronicState:
    """The one charge and spin that all statements agree on.

    Args:
        numbers: Atomic numbers, (atoms,).
        *statements: Keys with their values, as numbers or as text. Other keys are passed over.
        charges: Of the atoms, (atoms,). All zeros state nothing.
        moments: Magnetic moments of the atoms, (atoms,) or (atoms, 3). A sum of 0 states nothing.
        default: What holds where nothing is stated.

    Raises:
        MolscatterError: Two statements disagree, or the electrons do not allow the state.
    """
    stated = [
        (meaning, key, _number(key, keys[key]))
        for keys in statements
        for key, meaning in state_keys(keys).items()
    ]
    if charges is not None and charges.any():
        stated.append((Meaning.CHARGE, "the sum of the atoms' charges", float(charges.sum())))
    if moments is not None:
        moment = float(np.linalg.norm(moments.sum(axis=0)))
        if not moment < ROUNDING:
            stated.append((Meaning.UNPAIRED, "the sum of the magnetic moments", moment))
    if not stated and default == _NEUTRAL:
        return default

    totals = [(key, value) for meaning, key, value in stated if meaning is Meaning.CHARGE]
    charge = _agreed([(key, value, [_whole(key, value)]) for key, value in totals], default.charge)
    electrons = int(numbers.sum()) - charge
    if electrons < 0:
        raise MolscatterError(f"charge is {charge}, which is more than its nuclei have")
    spins = [
        (key, value, _multiplicities(meaning, key, value, electrons))
        for meaning, key, value in stated
        if meaning is not Meaning.CHARGE
    ]
    multiplicity = _agreed(spins, default.multiplicity)
    is_possible = 1 <= multiplicity <= electrons + 1 and (multiplicity + electrons) % 2 == 1
    if not is_possible and (spins or multiplicity != UNSTATED):
        origin = (
            f"; {spins[0][0]} is {spins[0][1]:g}" if spins and spins[0][1] != multiplicity else ""
        )
        raise MolscatterError(
            f"multiplicity {multiplicity} is impossible with {electrons} electrons{origin}; "
            "check the charge, the spin and the hydrogens"
        )
    return ElectronicState(charge, multiplicity)


def state_keys(keys: Mapping[str, object]) -> dict[str, Meaning]:
    """Those of `keys` that state a charge or a spin."""
    found = {}
    for key, value in keys.items():
        meaning = meaning_of(key)
        if meaning and value is not None:
            found[key] = meaning
    # tmQM writes `q = -1 | S = 0`. Elsewhere, q may be a coordinate and S an entropy.
    if "q" in keys and re.fullmatch(r"[-+]?\d", str(keys["q"])):
        found["q"] = Meaning.CHARGE
        if re.fullmatch(r"\d(\.[05])?", str(keys.get("S"))):
            found["S"] = Meaning.TOTAL_SPIN
    return found


@lru_cache(maxsize=1024)
def meaning_of(key: str) -> Meaning | None:
    """What a key such as `Total Charge` states, whatever its value."""
    return _MEANINGS.get(re.sub(r"[\s-]+", "_", str(key).strip().lower()))


def _number(key: str, value: object) -> float:
    try:
        if isinstance(value, str):  # xyz2mol writes `charge=-2=`
            return float(value.rstrip("=").replace("−", "-").replace(",", "."))
        return float(np.asarray(value).item())
    except (TypeError, ValueError):
        raise MolscatterError(
            f"{key} is {str(value)[:60]!r}, which is not a small whole number"
        ) from None


def _whole(key: str, value: float) -> int:
    if not math.isfinite(value) or abs(value) > 1e4 or abs(value - round(value)) > ROUNDING:
        raise MolscatterError(f"{key} is {value:g}, which is not a small whole number")
    return round(value)


def _multiplicities(meaning: Meaning, key: str, value: float, electrons: int) -> list[int]:
    """What a statement may mean, the likeliest first."""
    if meaning is Meaning.TOTAL_SPIN or (meaning is Meaning.SPIN and value % 1 == 0.5):
        return [_whole(key, 2 * value) + 1]
    whole = _whole(key, value)
    if meaning is Meaning.MULTIPLICITY:
        return [whole]
    if meaning is Meaning.UNPAIRED:
        return [whole + 1]
    # Only one of 2S + 1 and 2S fits the electrons. S counts where another key confirms it.
    return [whole if (whole + electrons) % 2 else whole + 1, 2 * whole + 1]


def _agreed(claims: list[tuple[str, float, list[int]]], default: int) -> int:
    """The value that every claim allows. A claim is a key, its value, and what that may mean."""
    if not claims:
        return default
    first_key, first_value, allowed = min(claims, key=lambda claim: len(claim[2]))
    for key, value, meanings in claims:
        if allowed[0] not in meanings:
            raise MolscatterError(
                f"{first_key} is {first_value:g}, but {key} is {value:g}; remove the wrong one"
            )
    return allowed[0]
