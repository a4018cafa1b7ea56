"""Declared units, and their conversion to Å and kcal/mol."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from ase import units

from molscatter.errors import MolscatterError, unknown
from molscatter.molecules.units import KCAL_PER_EV

ENERGIES = {
    "kcal/mol": 1.0,
    "kJ/mol": units.kJ / units.kcal,
    "eV": KCAL_PER_EV,
    "hartree": units.Hartree * KCAL_PER_EV,
}
LENGTHS = {"angstrom": 1.0, "bohr": units.Bohr}
_SPELLINGS = {
    **{name.lower(): name for name in ENERGIES | LENGTHS},
    **dict.fromkeys(("ha", "eh", "hartrees"), "hartree"),
    **dict.fromkeys(("å", "a", "ang", "ångström", "angstroms"), "angstrom"),
    "kcal": "kcal/mol",
    "kj": "kJ/mol",
}


def spelled(text: str) -> str | None:
    """The unit that `text` names, or None."""
    return _SPELLINGS.get(text.strip().lower())


def unit_named(text: str, known: Mapping[str, float]) -> str:
    if (name := spelled(text)) is None or name not in known:
        raise unknown("unit", text, known)
    return name


@dataclass(frozen=True)
class Units:
    """What the user declared. None leaves it to the file and its format."""

    length: str | None = None
    energy: str | None = None
    """Of the forces, and of each property with `energy` in its name."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """Energy units of single properties."""

    @classmethod
    def declared(cls, energies: Iterable[str] = (), length: str | None = None) -> "Units":
        """From the command line's form: each of `energies` is `UNIT` or `PROPERTY=UNIT`."""
        columns: dict[str, str] = {}
        for declaration in energies:
            column, _, text = declaration.rpartition("=")
            unit = unit_named(text, ENERGIES)
            if columns.setdefault(column, unit) != unit:
                raise MolscatterError(
                    f"{column or 'energies'} cannot be in both {columns[column]} and {unit}"
                )
        return cls(length and unit_named(length, LENGTHS), columns.pop("", None), columns)
