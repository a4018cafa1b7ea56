"""Tables with a SMILES column, as spreadsheets and people write them."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from molscatter.chem.readers.formats.separators import decimal_marks, is_numeric, plain_number
from molscatter.chem.readers.formats.smiles import parse_smiles
from molscatter.chem.readers.records import Draft, Entry
from molscatter.chem.readers.values import is_missing, resembles_number, shown, to_number
from molscatter.errors import MolscatterError
from molscatter.molecules.columns import has_energy_in_name
from molscatter.molecules.molecule import is_reserved_key
from molscatter.molecules.units import spelled

HEADER_WITHIN = 50  # lines
MAX_CELLS, MAX_CHARACTERS, MAX_COLUMNS = 6_000_000, 2**26, 5000
TOO_LARGE = (
    f"a table may hold {MAX_CELLS:,} cells in {MAX_COLUMNS} columns, "
    f"and {MAX_CHARACTERS >> 20} MB; split it"
)

# The best name for the column first.
_SMILES_HEADERS = (
    r"smiles",
    r".*isomeric.*smiles|smiles.*isomeric.*",
    r"(canonical|cx|std|standard|rdkit)[ _-]?smiles|smiles[ _-]?(string|code|notation)s?",
    r"(\S+ )?\S*smiles\S*",
    r"smile|smi|mol|structure",
)
_NAME_HEADERS = (
    r"name",
    r"(.*[ _-])?(name|title)s?",
    r"(.*[ _.-])?(c?id|identifier)|compound|molecule|mol",
)


@dataclass(frozen=True)
class Header:
    line: int
    """Counted from 0."""
    delimiter: str
    columns: list[str]


@dataclass(frozen=True)
class Layout:
    """What the columns hold, by their index."""

    header: Header
    smiles: int
    name: int | None
    marks: dict[int, str]
    """The numeric columns' decimal marks."""
    fields: dict[str, str]
    """Those that all rows share."""
    left_out: list[str]


def find_header(lines: list[str]) -> Header | None:
    """The line and delimiter that best name a SMILES column. Titles may stand above it."""
    found = []
    for index, line in enumerate(lines[:HEADER_WITHIN]):
        for delimiter in ",;\t| ":
            columns = [cell.strip(" #\xa0") for cell in next(_rows([line], delimiter), [])]
            rank, matches = _best(columns, _SMILES_HEADERS)
            if delimiter == " " and not (rank < 3 and _starts_header(columns, matches[0])):
                continue  # words of a sentence
            if matches:
                score = delimiter == " " and "\t" in line, -sum(map(bool, columns)), rank, index
                found.append((score, Header(index, delimiter, columns)))
    return min(found, key=lambda pair: pair[0])[1] if found else None


def read_table(lines: Iterable[str]) -> Iterator[Entry]:
    """Each row. What a column and its commas mean depends on all of it, so it is read whole."""
    lines = _within_limits(lines)
    if not any(map(str.strip, lines)):
        return
    header = find_header(lines)
    if header is None:
        first = shown(next(filter(str.strip, lines)))
        raise MolscatterError(f"no column is headed 'smiles'; the file starts with {first}")
    columns = header.columns
    if len(columns) > MAX_COLUMNS:
        raise MolscatterError(TOO_LARGE)
    repeated = [name for name, count in Counter(columns).items() if name and count > 1]
    if repeated:
        raise MolscatterError(f"two columns are headed {shown(repeated[0])}; rename one")
    smiles, *others = _best(columns, _SMILES_HEADERS)[1]
    if others:
        both = f"{shown(columns[smiles])} and {shown(columns[others[0]])}"
        raise MolscatterError(f"both {both} hold SMILES; head the one to read 'smiles'")
    rows = _body(lines, header, smiles)
    if len(rows) * len(columns) > MAX_CELLS:
        raise MolscatterError(TOO_LARGE)
    common, left_out = _unit_row(rows, columns, smiles)
    cells = {
        index: [row[index] for _, row in rows if not is_missing(_cell(row, index))]
        for index, column in enumerate(columns)
        if column and index != smiles
    }
    numeric = {index: texts for index, texts in cells.items() if is_numeric(texts)}
    name = _name_column(columns, cells, list(numeric))
    marks = decimal_marks(numeric, usual="," if header.delimiter == ";" else ".")
    layout = Layout(
        header=header, smiles=smiles, name=name, marks=marks, fields=common, left_out=left_out
    )
    for line, row in rows:
        if header.delimiter == " " and name == len(columns) - 1 < len(row):
            row[name:] = [" ".join(row[name:])]
        title = _cell(row, name) or _cell(row, smiles)
        yield Entry(f"line {line}", title, partial(_parse_row, row, layout))


def _within_limits(lines: Iterable[str]) -> list[str]:
    kept, characters, cells = [], 0, 0
    for line in lines:
        characters += len(line)
        cells += 2 + max(map(line.count, ",;\t| "))
        if characters > MAX_CHARACTERS or cells > MAX_CELLS:
            raise MolscatterError(TOO_LARGE)
        kept.append(line)
    return kept


def _rows(lines: list[str], delimiter: str) -> Iterator[list[str]]:
    if delimiter == " ":
        lines = [line.strip().replace("\t", " ") + "\n" for line in lines]
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _best(columns: list[str], patterns: tuple[str, ...]) -> tuple[int, list[int]]:
    """The first pattern that some columns match, and those columns."""
    for rank, pattern in enumerate(patterns):
        whole = re.compile(rf"(?!.*[,;\t|])(?:{pattern})", re.IGNORECASE)
        if matches := [i for i, column in enumerate(columns) if whole.fullmatch(column[:80])]:
            return rank, matches
    return len(patterns), []


def _starts_header(words: list[str], smiles: int) -> bool:
    return not any(words[:smiles]) or (smiles == 1 and bool(_best(words[:1], _NAME_HEADERS)[1]))


def _body(lines: list[str], header: Header, smiles: int) -> list[tuple[int, list[str]]]:
    """The rows that hold data, each with its first line's number."""
    rows, line = [], header.line + 2
    reader = _rows([*lines[header.line + 1 :], "\n"], header.delimiter)
    row: list[str] = []
    for row in reader:
        row = [cell.strip() for cell in row]
        is_comment = "".join(row[:1]).startswith("#") and (smiles == 0 or not any(row[1:]))
        if any(row) and row != header.columns and not is_comment:
            rows.append((line, row))
        line = header.line + 2 + reader.line_num  # type: ignore[attr-defined]
    if any(row):  # it has swallowed the empty line that was put at the end
        raise MolscatterError(
            f"a quotation mark in line {rows[-1][0] if rows else line} is never closed"
        )
    return rows


def _unit_row(
    rows: list[tuple[int, list[str]]], columns: list[str], smiles: int
) -> tuple[dict[str, str], list[str]]:
    """Takes away a row of units under the header: the energies' as fields, and what is left out."""
    row = rows[0][1] if rows else []
    if _cell(row, smiles) or not any(map(spelled, row)):
        return {}, []
    del rows[0]
    units = {column: text for column, text in zip(columns, row, strict=False) if text}
    energies = {f"{key}_unit": text for key, text in units.items() if has_energy_in_name(key)}
    return energies, [f"the unit under {key}" for key in units if not has_energy_in_name(key)]


def _name_column(columns: list[str], cells: dict[int, list[str]], numeric: list[int]) -> int | None:
    headed = _best([c if i in cells else "" for i, c in enumerate(columns)], _NAME_HEADERS)[1]
    distinct = (
        index
        for index, texts in cells.items()
        if index < 2 and len(set(texts)) == len(texts) > 0
        if index not in numeric and not all(map(resembles_number, texts))
    )
    return headed[0] if headed else next(distinct, None)


def _parse_row(row: list[str], layout: Layout) -> Draft:
    columns = layout.header.columns
    # Where spaces part the cells, nothing shows which of them is missing.
    is_short = layout.header.delimiter == " " and len(row) < len(columns) > 2
    if is_short or any(row[len(columns) :]):
        raise MolscatterError(
            f"it has {len(row)} cells under {len(columns)} headings; "
            "write NA for no value, and quote what holds the delimiter"
        )
    fields, faults, left_out = dict(layout.fields), [], list(layout.left_out)
    for index, (key, text) in enumerate(zip(columns, row, strict=False)):
        if index in (layout.name, layout.smiles) or is_missing(text):
            continue
        if not key:
            left_out.append(f"column {index + 1}, which has no heading")
        elif index in layout.marks:
            try:
                fields[key] = plain_number(text, layout.marks[index])
            except MolscatterError as error:
                faults.append(f"{key} is {shown(text)}, {error}")
        elif is_reserved_key(key) or to_number(text) is None:
            fields[key] = text
        else:
            left_out.append(f"the numbers among the words of {key}")
    draft = replace(parse_smiles(_cell(row, layout.smiles)), fields=fields, faults=faults)
    for what in left_out:
        draft.leave_out(what)
    return draft


def _cell(row: list[str], index: int | None) -> str:
    return row[index] if index is not None and index < len(row) else ""
