"""Export as extended XYZ, which ASE and `molscatter add` read.

Another program may add its labels to the file and keep our keys. So the units are listed column
by column, and the keys that ASE and MACE take for eV are written in eV.
"""

import re
from collections import Counter
from functools import lru_cache
from pathlib import Path

from molscatter.molecules.columns import is_in_ev_for_ase
from molscatter.molecules.extxyz import frame, listing, quoted
from molscatter.molecules.molecule import is_reserved_key
from molscatter.molecules.quantity import ENERGY_UNIT, FORCES, Quantity
from molscatter.molecules.units import KCAL_PER_EV
from molscatter.storage.exports.rows import Advance, export_rows, headings
from molscatter.storage.records import ForceColumn
from molscatter.storage.store import Store

_FORMAT_KEYS = ("properties", "pbc", "lattice", "q")


def write(store: Store, path: Path, advance: Advance) -> None:
    """Writes every molecule with its values and forces."""
    names = [known.name for known in store.properties()]
    reserved = [name for name in names if is_reserved_key(name) or name.lower() in _FORMAT_KEYS]
    columns = headings(store, reserved=reserved)
    force_columns = _force_headings(store.force_columns())
    force_names = {column.code: name for name, column in force_columns.items()}
    quantities = {
        name: Quantity(
            unit=known.unit,
            is_energy=known.is_energy,
            forces=next((force_names[c] for c in known.force_codes if c in force_names), ""),
        )
        for name, known in columns.items()
    }
    keys = {
        name: name if re.fullmatch(r"[\w.@/-]+", name, re.ASCII) else quoted(name)
        for name in columns
    }
    divisors = {
        name: KCAL_PER_EV
        for name, known in columns.items()
        if known.unit == ENERGY_UNIT and is_in_ev_for_ase(name)
    }

    @lru_cache(maxsize=256)
    def listed(names: tuple[str, ...]) -> str:
        return listing({name: quantities[name] for name in names})

    rows = export_rows(store, columns=columns, force_columns=force_columns, advance=advance)
    with path.open("w", encoding="utf-8", newline="\n") as file:
        for row in rows:
            values = [
                f"{keys[name]}={value / divisors[name] if name in divisors else value}"
                for name, value in row.values.items()
            ]
            fields = [*values, listed(tuple(row.values))] if values else []
            file.write(frame(row.molecule, fields, row.forces))


def _force_headings(stored: list[ForceColumn]) -> dict[str, ForceColumn]:
    """A column keeps its name, unless another source has that name too."""
    counts, named = Counter(column.column for column in stored), {}
    for column in stored:
        name = column.column
        if counts[name] > 1:
            name = f"{name}_{column.source.lower()}"
        name = re.sub(r"[^\w.]", "_", name, flags=re.ASCII)
        name = name if FORCES in name.lower() else f"{name}_{FORCES}"
        while name in named:
            name += "_"
        named[name] = column
    return named
