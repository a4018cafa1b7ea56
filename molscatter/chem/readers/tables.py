"""Tables with a SMILES column, as spreadsheets and people write them."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from molscatter.chem.readers.fields import is_energy, role_of
from molscatter.chem.readers.records import Draft, Entry
from molscatter.chem.readers.smiles import parse_smiles
from molscatter.chem.readers.units import spelled
from molscatter.chem.readers.values import is_missing, resembles_number, shown, to_number
from molscatter.errors import MolscatterError

HEADER_WITHIN = 50  # lines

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
_GROUPED = {
    mark: re.compile(rf"[-+−]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+(\{other}\d*)?")
    for mark, other in (",.", ".,")
}
_DIGITS = re.compile(r"[-+−]?\d[\d.,'’\s]*")
_SPACED = re.compile(r"(?<=\d)[ \xa0\u202f\u2009'’](?=\d{3}\b)")


@dataclass(frozen=True)
class Header:
    line: int
    """Counted from 0."""
    delimiter: str
    columns: list[str]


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
    # Whether a column is numeric, and what its commas mean, depends on all of its cells.
    lines = list(lines)
    if not any(map(str.strip, lines)):
        return
    if (header := find_header(lines)) is None:
        first = shown(next(filter(str.strip, lines)))
        raise MolscatterError(f"no column is headed 'smiles'; the file starts with {first}")
    columns = header.columns
    if repeated := [name for name, count in Counter(columns).items() if name and count > 1]:
        raise MolscatterError(f"two columns are headed {shown(repeated[0])}; rename one")
    smiles, *others = _best(columns, _SMILES_HEADERS)[1]
    if others:
        both = f"{shown(columns[smiles])} and {shown(columns[others[0]])}"
        raise MolscatterError(f"both {both} hold SMILES; head the one to read 'smiles'")
    rows = _body(lines, header, smiles)
    common = _unit_row(rows, columns, smiles)
    cells = {
        index: [row[index] for _, row in rows if index < len(row) and not is_missing(row[index])]
        for index, column in enumerate(columns)
        if column and index != smiles
    }
    numeric = [index for index, texts in cells.items() if _is_numeric(texts)]
    name = _name_column(columns, cells, numeric)
    table_mark = _decimal_mark([text for index in numeric for text in cells[index]])
    table_mark = table_mark or ("," if header.delimiter == ";" else "")
    marks = {i: _decimal_mark(cells[i]) or table_mark for i in numeric if i != name}
    for line, row in rows:
        row += [""] * (len(columns) - len(row))
        if header.delimiter == " " and name == len(columns) - 1:
            row[name:] = [" ".join(row[name:])]
        title = row[name] if name is not None else ""
        parse = partial(_parse_row, row, columns, smiles, marks, name, common)
        yield Entry(f"line {line}", title or row[smiles], parse)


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
    reader = _rows(lines[header.line + 1 :], header.delimiter)
    for row in reader:
        row = [cell.strip() for cell in row]
        is_comment = "".join(row[:1]).startswith("#") and (smiles == 0 or not any(row[1:]))
        if any(row) and row != header.columns and not is_comment:
            rows.append((line, row))
        line = header.line + 2 + reader.line_num  # type: ignore[attr-defined]
    return rows


def _is_numeric(texts: list[str]) -> bool:
    plain = [bool(_DIGITS.fullmatch(text)) or to_number(text) is not None for text in texts]
    alike = sum(is_plain or resembles_number(t) for is_plain, t in zip(plain, texts, strict=True))
    return any(plain) and 2 * alike >= len(texts)


def _unit_row(rows: list[tuple[int, list[str]]], columns: list[str], smiles: int) -> dict[str, str]:
    """Takes away a row of units under the header, and returns the energies' unit as a field."""
    row = rows[0][1] if rows else []
    if any(row[smiles : smiles + 1]) or not any(map(spelled, row)):
        return {}
    del rows[0]
    units = {text for column, text in zip(columns, row, strict=False) if is_energy(column)} - {""}
    if len(units) > 1:
        raise MolscatterError("its energies differ in unit; declare each with --energy-unit")
    return {"energy_unit": "".join(units)}


def _name_column(columns: list[str], cells: dict[int, list[str]], numeric: list[int]) -> int | None:
    headed = _best([c if i in cells else "" for i, c in enumerate(columns)], _NAME_HEADERS)[1]
    distinct = (
        index
        for index, texts in cells.items()
        if index < 2 and len(set(texts)) == len(texts) > 0
        if index not in numeric and not all(map(resembles_number, texts))
    )
    return headed[0] if headed else next(distinct, None)


def _decimal_mark(texts: list[str]) -> str:
    """The mark that the numbers prove to be the decimal one. `1,234` alone proves nothing."""
    votes: Counter[str] = Counter()
    for text in texts:
        marks = re.findall("[.,]", text)
        if marks and not (len(set(marks)) == 1 and _GROUPED[marks[0]].fullmatch(text)):
            votes[marks[-1]] += 1
    if votes:
        return votes.most_common(1)[0][0]
    return "." if any("." in t for t in texts) and not any("," in t for t in texts) else ""


def _parse_row(
    row: list[str],
    columns: list[str],
    smiles: int,
    marks: dict[int, str],
    name: int | None,
    common: dict[str, str],
) -> Draft:
    if any(row[len(columns) :]):
        raise MolscatterError(
            f"it has {len(row)} cells under {len(columns)} headings; "
            "quote any name or number that holds the delimiter"
        )
    fields = common | {
        key: row[index]
        for index, key in enumerate(columns)
        if key and index != name and (role_of(key) or to_number(row[index]) is None)
    }
    faults = []
    for index, mark in marks.items():
        try:
            fields.pop(columns[index], None)
            fields[columns[index]] = _plain_number(row[index], mark)
        except MolscatterError as error:
            faults.append(f"{columns[index]} is {shown(row[index])}, {error}")
    return replace(parse_smiles(row[smiles]), fields=fields, faults=faults)


def _plain_number(text: str, decimal_mark: str) -> str:
    if is_missing(text):
        return ""
    text = _SPACED.sub("", text)
    separator = "." if decimal_mark == "," else ","
    if _GROUPED[separator].fullmatch(text):
        if not decimal_mark and text.count(",") == 1:
            raise MolscatterError("where the comma may mark decimals or thousands; use a point")
        text = text.replace(separator, "")
    if to_number(text) is None:
        raise MolscatterError("which is not a number")
    return text
