"""Export as extended XYZ, which ASE and `molscatter add` read.

Another program may add its labels to the file and keep our keys. So the units are listed column
by column, and the keys that ASE and MACE take for eV are written in eV.
"""

import json
import re
from collections import Counter
from functools import lru_cache
from pathlib import Path

import numpy as np
from ase.data import chemical_symbols

from molscatter.molecules.columns import (
    EXPORT_MARK,
    EXPORTED_QUANTITIES,
    exported_quantities,
    is_in_ev_for_ase,
)
from molscatter.molecules.molecule import is_reserved_key
from molscatter.molecules.quantity import ENERGY_UNIT, FORCES, Quantity
from molscatter.molecules.state import UNSTATED
from molscatter.molecules.units import KCAL_PER_EV
from molscatter.storage.exports.rows import Advance, Row, export_rows, headings
from molscatter.storage.records import ForceColumn
from molscatter.storage.store import Store

_FORMAT_KEYS = ("properties", "pbc", "lattice", "q")
# ASE would turn these names into numbers or truth values.
_RETYPED = re.compile(r"(?i)([-+.,\s\d_e]|nan|inf(inity)?|true|false|[tf])*|_JSON.*")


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
        name: name if re.fullmatch(r"[\w.@/-]+", name, re.ASCII) else _quoted(name)
        for name in columns
    }
    divisors = {
        name: KCAL_PER_EV
        for name, known in columns.items()
        if known.unit == ENERGY_UNIT and is_in_ev_for_ase(name)
    }

    @lru_cache(maxsize=256)
    def listing(names: tuple[str, ...]) -> str:
        listed = exported_quantities({name: quantities[name] for name in names})
        return f'{EXPORTED_QUANTITIES}="{listed}"'

    rows = export_rows(store, columns=columns, force_columns=force_columns, advance=advance)
    with path.open("w", encoding="utf-8", newline="\n") as file:
        for row in rows:
            values = [
                f"{keys[name]}={value / divisors[name] if name in divisors else value}"
                for name, value in row.values.items()
            ]
            file.write(_frame(row, [*values, listing(tuple(row.values))] if values else []))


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


def _frame(row: Row, values: list[str]) -> str:
    molecule = row.molecule
    layout = "species:S:1:pos:R:3" + "".join(f":{name}:R:3" for name in row.forces)
    fields = [f"Properties={layout}", f"name={_quoted_name(molecule.name)}"]
    if molecule.smiles:
        fields.append(f"smiles={_quoted(molecule.smiles)}")
    fields += [f"geometry={_quoted(molecule.geometry)}", f"charge={molecule.charge}"]
    if molecule.multiplicity != UNSTATED:
        fields.append(f"multiplicity={molecule.multiplicity}")
    fields += [*values, "length_unit=angstrom", f"{EXPORT_MARK}=molscatter", 'pbc="F F F"']
    table = np.hstack([molecule.positions, *(own / KCAL_PER_EV for own in row.forces.values())])
    line = "%-2s" + " %15r" * table.shape[1] + "\n"
    atoms = zip(molecule.numbers.tolist(), table.tolist(), strict=True)
    body = "".join(line % (chemical_symbols[number], *numbers) for number, numbers in atoms)
    return f"{len(table)}\n{' '.join(fields)}\n{body}"


def _quoted_name(name: str) -> str:
    """As JSON, which ASE decodes, where a plain string would not come back as it is."""
    if name and (_RETYPED.fullmatch(name) or "\n" in name or "\r" in name):
        return _quoted(f"_JSON {json.dumps(name)}")
    return _quoted(name)


def _quoted(text: str) -> str:
    return '"' + re.sub(r'(["\\])', r"\\\1", re.sub(r"[\r\n]+", " ", text)) + '"'
