"""Units, and their conversion to the store's kcal/mol and Å.

The constants are ASE's (CODATA 2014). They are written out because features and models run
without ASE.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

from molscatter.errors import unknown

KCAL_PER_EV = 23.060548012069493
KCAL_PER_KJ = 1 / 4.184
EV_PER_HARTREE = 27.211386024367243
KCAL_PER_HARTREE = EV_PER_HARTREE * KCAL_PER_EV
BOHR = 0.5291772105638411
"""Å."""
DEBYE_PER_E_BOHR = 2.5417464506241085
DEBYE_PER_E_ANGSTROM = DEBYE_PER_E_BOHR / BOHR
COULOMB = EV_PER_HARTREE * BOHR * KCAL_PER_EV
"""The energy of two elementary charges 1 Å apart, in kcal/mol."""
BOLTZMANN = 8.617330337217213e-05 * KCAL_PER_EV
"""kcal/mol/K."""

IN_EV_FOR_ASE = ("energy", "free_energy")
"""ASE takes these keys of an extended XYZ file, and its forces, for eV."""

ENERGIES = {
    "kcal/mol": 1.0,
    "kJ/mol": KCAL_PER_KJ,
    "eV": KCAL_PER_EV,
    "meV": KCAL_PER_EV / 1000,
    "hartree": KCAL_PER_HARTREE,
    "rydberg": KCAL_PER_HARTREE / 2,
}
LENGTHS = {"angstrom": 1.0, "bohr": BOHR, "nm": 10.0}
ATOMIC_UNITS = ("au", "a.u.", "a.u", "atomic")

_SPELLINGS = {
    **{name.lower(): name for name in ENERGIES | LENGTHS},
    **dict.fromkeys(("ha", "eh", "e_h", "hartrees"), "hartree"),
    **dict.fromkeys(("å", "a", "aa", "ang", "ångström", "angstroms"), "angstrom"),
    **dict.fromkeys(("a0", "bohrs"), "bohr"),
    **dict.fromkeys(("kcal", "kilocalorie/mol", "kilocalories/mol"), "kcal/mol"),
    **dict.fromkeys(("kj", "kilojoule/mol", "kilojoules/mol"), "kJ/mol"),
    "ry": "rydberg",
    "nanometer": "nm",
}


class Unit(NamedTuple):
    """The unit of an energy or of a force."""

    energy: str
    """A key of `ENERGIES`."""
    length: str | None = None
    """What a force is per, as a key of `LENGTHS`. None leaves it to the coordinates' unit."""


def spelled(text: str) -> str | None:
    """The key of `ENERGIES` or `LENGTHS` that `text` names, or None."""
    plain = re.sub(r"(\s*/\s*|_|\sper\s)mole?$|[ ·*]mol\^?[-−⁻][1¹]$", "/mol", text.strip().lower())
    return _SPELLINGS.get(plain)


def unit_named(text: str, known: Mapping[str, float]) -> str:
    """The key of `known`, which is `ENERGIES` or `LENGTHS`, that `text` names."""
    if text.strip().lower() in ATOMIC_UNITS:
        return "hartree" if known is ENERGIES else "bohr"
    name = spelled(text)
    if name is None or name not in known:
        raise unknown("unit", text[:60], known)
    return name


def parse_unit(text: str) -> Unit:
    """The unit of an energy, such as `kJ/mol`, or of a force, such as `hartree/bohr`."""
    if text.strip().lower() in ATOMIC_UNITS:
        return Unit("hartree", "bohr")
    energy, _, per = text.rpartition("/")
    length = spelled(per)
    if energy and length in LENGTHS:
        return Unit(unit_named(energy, ENERGIES), length)
    return Unit(unit_named(text, ENERGIES))
