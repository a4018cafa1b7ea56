"""Excel workbooks: each sheet that has a SMILES column is a table."""

import csv
import io
import warnings
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import openpyxl

from molscatter.chem.readers.formats.tables import MAX_CELLS, TOO_LARGE, find_header, read_table
from molscatter.chem.readers.formats.text import check_expansion
from molscatter.chem.readers.records import Draft, Entry
from molscatter.errors import MolscatterError

MAX_BYTES = 2**27  # of XML; openpyxl holds a workbook's text in memory


def read_workbook(file: Path) -> Iterator[Entry]:
    """The rows of each sheet, with the values that its formulas last had."""
    sheets = _sheets(file)
    tables = {title: lines for title, lines in sheets.items() if find_header(lines)}
    if not tables:
        raise MolscatterError("no sheet has a column headed 'smiles'")
    others = [title for title, lines in sheets.items() if title not in tables and lines]
    for title, lines in tables.items():
        for entry in read_table(lines):
            position = f"sheet {title!r}, {entry.position.replace('line', 'row')}"
            yield Entry(position, entry.name, partial(_parse, entry, others))


def _parse(entry: Entry, other_sheets: list[str]) -> Draft:
    draft = entry.parse()
    for title in other_sheets:
        draft.leave_out(f"the sheet {title!r}, which has no column headed 'smiles'")
    return draft


def _sheets(file: Path) -> dict[str, list[str]]:
    """Each sheet as lines of text, parted by tabs."""
    try:
        with zipfile.ZipFile(file) as archive:
            size = sum(member.file_size for member in archive.infolist())
        check_expansion(size, file.stat().st_size)
        if size > MAX_BYTES:
            raise MolscatterError(f"it expands to over {MAX_BYTES >> 20} MB; save it as CSV")
        content = file.read_bytes()
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions that it skips
            values, formulas = (
                openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=data_only)
                for data_only in (True, False)
            )
            return {
                sheet.title: _lines(sheet, formulas[sheet.title]) for sheet in values.worksheets
            }
    except MolscatterError:
        raise
    except Exception as error:  # openpyxl raises whatever it runs into
        raise MolscatterError(f"it is no whole Excel workbook ({str(error)[:100]})") from None


def _lines(values: Any, formulas: Any) -> list[str]:
    values.reset_dimensions()  # some writers state a wrong size
    formulas.reset_dimensions()
    text, cells = io.StringIO(), 0
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    for row, written in zip(values.values, formulas.values, strict=True):
        cells += len(row) + 1
        if cells > MAX_CELLS or text.tell() > MAX_BYTES:
            raise MolscatterError(TOO_LARGE)
        # A formula that was never calculated shows as itself, so that it is not taken for a gap.
        writer.writerow(
            formula if value is None else value for value, formula in zip(row, written, strict=True)
        )
    return io.StringIO(text.getvalue()).readlines() if text.getvalue().strip() else []
