"""Export as a CSV table: a row for each molecule, and a column for each property."""

from pathlib import Path

from molscatter.molecules.molecule import Molecule
from molscatter.output.tables import write_csv
from molscatter.storage.exports.rows import Advance, export_rows, headings
from molscatter.storage.store import Store

FIELDS = ["name", "formula"]


def write(store: Store, path: Path, advance: Advance) -> None:
    columns = headings(store, reserved=FIELDS)
    rows = (
        [row.molecule.name, _formula(row.molecule), *map(row.values.get, columns)]
        for row in export_rows(store, columns=columns, force_columns={}, advance=advance)
    )
    with path.open("w", encoding="utf-8", newline="") as file:
        write_csv(file, [*FIELDS, *columns], rows)


def _formula(molecule: Molecule) -> str:
    """Empty if damage to the store has left the molecule's values without its atoms."""
    return molecule.formula if molecule.numbers.any() else ""
