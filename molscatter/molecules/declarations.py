"""What the user declares about the input: its units, and what its keys stand for."""

from collections.abc import Iterable
from dataclasses import dataclass

from molscatter.errors import MolscatterError
from molscatter.molecules.units import LENGTHS, Unit, parse_unit, unit_named


@dataclass(frozen=True)
class Units:
    """Declared units and keys. What is not declared is left to the file and its format."""

    length: str | None = None
    """Of the coordinates."""
    energy: str | None = None
    """Of the forces, and of each property with `energy` in its name."""
    columns: tuple[tuple[str, Unit], ...] = ()
    """Of single properties and force columns, by the names that they are stored under."""
    renamed: tuple[tuple[str, str], ...] = ()
    """Keys of the input, each with the name that it is read as."""

    @classmethod
    def declared(
        cls, energies: Iterable[str] = (), length: str | None = None, keys: Iterable[str] = ()
    ) -> "Units":
        """From the command line's form.

        Args:
            energies: Each is `UNIT` or `COLUMN=UNIT`. A force's unit may be `hartree/bohr`.
            length: The unit of the coordinates.
            keys: Each is `KEY=NAME` or `KEY=NAME:UNIT`, such as `E_dft=energy:hartree`.
        """
        energies = list(energies)
        renamed: dict[str, str] = {}
        for declaration in keys:
            key, _, target = declaration.rpartition("=")
            name, _, text = target.partition(":")
            if not key or not name:
                raise MolscatterError(f"--map takes KEY=NAME or KEY=NAME:UNIT, not {declaration!r}")
            if key in renamed or name in renamed.values():
                raise MolscatterError(f"--map names {key if key in renamed else name} twice")
            renamed[key] = name
            if text:
                energies.append(f"{name}={text}")
        columns: dict[str, Unit] = {}
        for declaration in energies:
            column, _, text = declaration.rpartition("=")
            column, unit = renamed.get(column, column), parse_unit(text)
            if not column and "/" in text and unit.length:
                column = "forces"
            if columns.setdefault(column, unit) != unit:
                raise MolscatterError(
                    f"{column or 'energies'} cannot be in both {columns[column].energy} and {text}"
                )
        common = columns.pop("", None)
        return cls(
            length=unit_named(length, LENGTHS) if length else None,
            energy=common.energy if common else None,
            columns=tuple(columns.items()),
            renamed=tuple(renamed.items()),
        )


UNDECLARED = Units()
