"""Export as a CSV table: a row for each molecule, and a column for each property."""

import csv
from pathlib import Path

from molscatter.output.tables import csv_text, write_csv
from molscatter.storage.exports.rows import Advance, export_rows, headings
from molscatter.storage.store import Store

FIELDS = ["name", "formula"]


def write(store: Store, path: Path, advance: Advance) -> None:
    columns = headings(store, reserved=FIELDS)
    rows = (
        [row.molecule.name, row.molecule.formula, *map(row.values.get, columns)]
        for row in export_rows(store, columns=columns, force_columns={}, advance=advance)
    )
    with path.open("w", encoding="utf-8", newline="") as file:
        write_csv(file, [*FIELDS, *columns], rows)


def is_ours(store: Store, path: Path) -> bool:
    with path.open(encoding="utf-8", errors="replace") as file:
        header = next(csv.reader([file.readline(10000)]), [])
    spellings = {csv_text(name) for p in store.properties() for name in (p.column, p.qualified)}
    return header[:2] == FIELDS and spellings.issuperset(header[2:])
