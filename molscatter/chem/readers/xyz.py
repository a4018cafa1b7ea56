"""XYZ and extended XYZ, with QM9's variant.

ASE's reader is not used: it stops at a blank line, retypes names and cannot go on past a bad frame.
"""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial

import numpy as np
from numpy.typing import NDArray

from molscatter.chem.readers.records import Draft, Entry
from molscatter.chem.readers.values import shown, to_element, to_number
from molscatter.errors import MolscatterError
from molscatter.molecules.geometry import MAX_ATOMS
from molscatter.molecules.molecule import Molecule

_COUNT = re.compile(r"\s*(\d{1,9})(?:\s+(?:atoms|#.*))?[\s;,]*", re.IGNORECASE)
_PAIR = re.compile(
    r"""(?:"([^"]*)"|(?<![^\s,;])([^\s=,;"]+))\s*=(?:\s+(?![^\s=]+=))?"""
    r"""(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|([\[{][^=]*[\]}])|((?:[^\s,;]+|[,;](?!\w+=))*))"""
)
_CHARGE_AND_MULTIPLICITY = re.compile(r"([-+]?\d)[\s,]+([1-9])")
_COMMAS = re.compile(r",\s+|,(?=[^\s,]*\.)|(?<=[A-Za-z]),")  # those that are no decimal comma
_QM9_KEYS = "A B C mu alpha homo lumo gap r2 zpve U0 U H G Cv"
_PLAIN_COLUMNS = "species:S:1:pos:R:3"
_COLUMN_NAMES = {"z": "species", "numbers": "species", "positions": "pos", "force": "forces"}

Line = tuple[int, str]
Frame = tuple[Line, str, list[Line], int]


def read_xyz(lines: Iterable[str]) -> Iterator[Entry]:
    frames = (part for frame in _frames(lines) for part in _parted(*frame))
    for index, (head, comment, body, length) in enumerate(frames, 1):
        name, fields = _parse_comment(comment)
        parse = partial(_parse_frame, head, fields, body, length)
        yield Entry(f"molecule {index} (line {head[0]})", name, parse)


def _frames(lines: Iterable[str]) -> Iterator[Frame]:
    """Each frame's first line, comment, further lines and their count.

    A frame runs to the next line that holds only a count, so a wrong count spoils only its own.
    """
    head: Line | None = None
    comment: str | None = ""
    body: list[Line] = []
    length = 0
    for line in enumerate(lines, 1):
        text = line[1].strip()
        if comment is None:
            comment = text
        elif not text or text[0] == "#":
            continue
        elif text[0].isdigit() and _COUNT.fullmatch(text):
            if head and (_COUNT.fullmatch(head[1]) or any(_is_atom(t) for _, t in body)):
                yield head, comment, body, length  # else it was a title above the first frame
            head, comment, body, length = line, None, [], 0
        elif head is None:
            head = line
        elif (length := length + 1) <= MAX_ATOMS + 10:
            body.append(line)
    if head:
        yield head, comment or "", body, length


def _parted(head: Line, comment: str, body: list[Line], length: int) -> Iterator[Frame]:
    """Sorts out a frame with lines to spare: a displaced comment, or a frame with a bad count."""
    count = int(match[1]) if (match := _COUNT.fullmatch(head[1])) else length
    if len(body) > count and not comment and not _is_atom(body[0][1]):
        comment, body, length = body[0][1].strip(), body[1:], length - 1
    atoms = [_is_atom(text) for _, text in body[count:]]
    if any(atoms) and not atoms[0]:
        yield head, comment, body[:count], count
        yield body[count], "", [], 0
    else:
        yield head, comment, body, length


def _parse_comment(comment: str) -> tuple[str, dict[str, str]]:
    """The name and the fields of a frame's second line."""
    if comment.startswith("gdb") and len(words := comment.split()) == 17:
        return " ".join(words[:2]), dict(zip(_QM9_KEYS.split(), words[2:], strict=True))
    if match := _CHARGE_AND_MULTIPLICITY.fullmatch(comment):
        return "", {"charge": match[1], "multiplicity": match[2]}
    if "=" not in comment:
        return comment, {}
    fields: dict[str, str] = {}
    for quoted_key, key, quoted, single, array, bare in _PAIR.findall(comment):
        key = quoted_key or key
        value = re.sub(r"\\(.)", r"\1", quoted) if quoted else single or array or bare.rstrip(",;")
        fields[key.lower() if key.lower() in ("name", "properties", "lattice", "pbc") else key] = (
            value
        )
    if "name" in fields or "properties" in fields:
        return fields.pop("name", ""), fields
    if not any(to_number(value) is not None for value in fields.values()):
        return comment, fields  # free text, such as a SMILES with a double bond
    return _PAIR.sub("", comment).strip(" \t,;"), fields


def _parse_frame(head: Line, fields: dict[str, str], body: list[Line], length: int) -> Draft:
    if not (match := _COUNT.fullmatch(head[1])):
        raise MolscatterError(f"expected the number of atoms, found {shown(head[1])}")
    if (count := int(match[1])) > MAX_ATOMS:
        raise MolscatterError(f"it has {count} atoms; the limit is {MAX_ATOMS}")
    if length < count or any(_is_atom(text) for _, text in body[count:]):
        found = sum(_is_atom(text) for _, text in body)
        raise MolscatterError(
            f"its first line says {count} atoms, but {found} follow the comment line"
        )
    pbc = fields.pop("pbc", "T" if "lattice" in fields else "")
    if re.search("[Tt1]", pbc):
        raise MolscatterError("the structure is periodic; molscatter handles only molecules")
    columns = _columns(fields.pop("properties", _PLAIN_COLUMNS))
    rows = [(number, _split(text)) for number, text in body[:count]]
    positions = _values(rows, columns["pos"], "coordinates")
    forces = {"forces": _values(rows, columns["forces"], "forces")} if "forces" in columns else {}
    species = columns["species"]
    labels = ["".join(words[species]) for _, words in rows]
    if None in (numbers := list(map(to_element, labels))):
        row = numbers.index(None)
        raise MolscatterError(f"unknown element {shown(labels[row])} on line {rows[row][0]}")
    charges, moments = (
        _values(rows, columns[name], name) if name in columns else None
        for name in ("initial_charges", "initial_magmoms")
    )
    molecule = Molecule(np.array(numbers), positions, forces=forces)
    return Draft(molecule, fields, follows_ase=True, charges=charges, moments=moments)


@lru_cache(maxsize=16)
def _columns(layout: str) -> dict[str, slice]:
    if not re.fullmatch(r"([^:]+:[SRILsril]:\d{1,4}:)+", layout + ":"):
        raise MolscatterError(f"Properties={shown(layout)} is not a list of name:type:count")
    parts, columns, start = layout.lower().split(":"), {}, 0
    for name, width in zip(parts[::3], map(int, parts[2::3]), strict=True):
        name = _COLUMN_NAMES.get(name, name)
        if name in ("pos", "forces") and width != 3:
            raise MolscatterError(f"Properties gives {name} {width} columns instead of 3")
        columns[name], start = slice(start, start + width), start + width
    if not {"species", "pos"} <= columns.keys():
        raise MolscatterError(f"Properties={shown(layout)} lacks species or pos")
    return columns


def _split(text: str) -> list[str]:
    if ";" in text:
        return text.replace(";", " ").split()
    return (_COMMAS.sub(" ", text) if "," in text else text).split()


def _is_atom(text: str) -> bool:
    """QM9's trailing frequencies are no atom, although they are a line of numbers."""
    words = _split(text)
    numeric = sum(to_number(word) is not None for word in words[:4])
    return len(words) > 3 and numeric >= 3 and (words[0].isdigit() or not to_number(words[0]))


def _values(rows: list[tuple[int, list[str]]], column: slice, what: str) -> NDArray[np.float64]:
    shape = len(rows), column.stop - column.start
    try:
        return np.array([words[column] for _, words in rows], dtype=float).reshape(shape)
    except ValueError:  # a rare spelling, or an error to find
        values = np.empty(shape)
    for row, (line, words) in zip(values, rows, strict=True):
        numbers = [to_number(word) for word in words[column]]
        if None in numbers or len(numbers) < len(row):
            raise MolscatterError(
                f"line {line} should hold {len(row)} {what} from column {column.start + 1} on, "
                f"but reads {shown(' '.join(words))}"
            )
        row[:] = numbers
    return values
