"""Export as extended XYZ, which ASE and `molscatter add` read."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from ase.data import chemical_symbols

from molscatter.molecules.molecule import UNSTATED, Molecule
from molscatter.molecules.units import IN_EV_FOR_ASE, KCAL_PER_EV
from molscatter.storage.exports.rows import Advance, export_rows, headings
from molscatter.storage.records import ForceColumn
from molscatter.storage.store import Store

XYZ_FIELDS = ["name", "smiles", "geometry", "charge", "multiplicity", "Properties", "pbc"]
XYZ_MARK = "exported_by=molscatter"


def write(store: Store, path: Path, advance: Advance) -> None:
    columns = headings(store, reserved=XYZ_FIELDS)
    stored = store.force_columns()
    force_columns: dict[str, ForceColumn] = {}
    for column in stored:
        name = "forces" if len(stored) == 1 else f"{column.column}_{column.source}"
        name = re.sub(r"\W", "_", name.lower())
        while name in force_columns:
            name += "_"
        force_columns[name] = column
    rows = export_rows(store, columns=columns, force_columns=force_columns, advance=advance)
    with path.open("w", encoding="utf-8") as file:
        for row in rows:
            file.write(_frame(row.molecule, row.values, row.forces))


def _frame(molecule: Molecule, values: dict[str, float], forces: dict[str, Any]) -> str:
    layout = "species:S:1:pos:R:3" + "".join(f":{name}:R:3" for name in forces)
    fields = [f"Properties={layout}", f"name={_quoted(molecule.name)}"]
    fields += [f"smiles={_quoted(molecule.smiles)}"] if molecule.smiles else []
    fields += [f"geometry={_quoted(molecule.geometry)}", f"charge={molecule.charge}"]
    fields += [f"multiplicity={molecule.multiplicity}"] if molecule.multiplicity != UNSTATED else []
    for name, value in values.items():
        value = value / KCAL_PER_EV if name in IN_EV_FOR_ASE else value
        fields.append(f"{name if re.fullmatch(r'[A-Za-z0-9_-]+', name) else _quoted(name)}={value}")
    in_ev = [f"{name}=eV" for name in (*IN_EV_FOR_ASE, *forces) if name in values | forces]
    fields += ["length_unit=angstrom", f"energy_unit={_quoted(' '.join(['kcal/mol', *in_ev]))}"]
    table = np.hstack([molecule.positions, *(own / KCAL_PER_EV for own in forces.values())])
    line = "%-2s" + " %15r" * 3 + " %r" * (3 * len(forces)) + "\n"
    atoms = zip(molecule.numbers.tolist(), table.tolist(), strict=True)
    body = "".join(line % (chemical_symbols[number], *row) for number, row in atoms)
    return f'{len(table)}\n{" ".join(fields)} {XYZ_MARK} pbc="F F F"\n{body}'


def _quoted(text: str) -> str:
    return '"' + re.sub(r'(["\\])', r"\\\1", " ".join(text.splitlines())) + '"'
