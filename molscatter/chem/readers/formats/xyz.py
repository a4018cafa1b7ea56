"""XYZ and extended XYZ, with QM9's variant.

ASE's reader is not used: it stops at a blank line, retypes names and cannot go on past a bad frame.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from molscatter.chem.readers.elements import SYMBOLS, UNKNOWN, elements_of
from molscatter.chem.readers.formats.comments import Comment, parse_comment
from molscatter.chem.readers.formats.text import MAX_RECORD
from molscatter.chem.readers.records import Draft, Entry
from molscatter.chem.readers.values import shown, to_number
from molscatter.errors import MolscatterError
from molscatter.molecules.columns import is_force_column
from molscatter.molecules.geometry import MAX_ATOMS, PERIODIC, out_of_box
from molscatter.molecules.molecule import Molecule

_COUNT = re.compile(r"\s*+(\d{1,9})(?:\s++(?:atoms|#.*))?[\s;,]*+", re.IGNORECASE | re.ASCII)
_COMMAS = re.compile(r",\s+|,(?=[^\s,.]*+\.)|(?<=[A-Za-z]),")  # those that are no decimal comma
_PLAIN_COLUMNS = "species:S:1:pos:R:3"
_COLUMN_NAMES = {"z": "species", "numbers": "species", "positions": "pos", "force": "forces"}
_STANDARD = ("species", "pos", "forces", "initial_charges", "initial_magmoms")


@dataclass(slots=True)
class _Frame:
    """The lines from one count of atoms to the next, so that a wrong count spoils only its own."""

    line: int
    head: str
    count: int | None = None
    """What `head` says, if it is a count."""
    comment: str = ""
    body: list[tuple[int, str]] = field(default_factory=list)
    """The further lines, each with its number."""

    def texts(self, start: int = 0, stop: int | None = None) -> list[str]:
        return [text for _, text in self.body[start:stop]]


class _Layout(NamedTuple):
    """What a `Properties` key says."""

    width: int
    columns: dict[str, slice]
    """Those that are read."""
    others: list[str]


def read_xyz(lines: Iterable[str]) -> Iterator[Entry]:
    """Each frame, past blank lines and past bad frames."""
    frames = (part for frame in _frames(lines) for part in _parted(frame))
    for index, frame in enumerate(frames, 1):
        comment = parse_comment(frame.comment)
        position = f"molecule {index} (line {frame.line})"
        yield Entry(position, comment.name, partial(_parse_frame, frame, comment))


def _frames(lines: Iterable[str]) -> Iterator[_Frame]:
    frame: _Frame | None = None
    body: list[tuple[int, str]] = []
    room = 0  # characters that the frame may yet take
    numbered = enumerate(lines, 1)
    for line in numbered:
        text = line[1]
        if not "A" <= text[:1] <= "z" or not frame:  # an atom's line mostly starts with a letter
            text = text.strip()
            if not text or text[0] == "#":
                continue
            is_count = text[0].isdigit() and _COUNT.fullmatch(text)
            if is_count or not frame:
                # What has neither a count nor atoms is a title above the first frame.
                if frame and (frame.count is not None or any(_is_atom(t) for _, t in body)):
                    yield frame
                body, room = [], MAX_RECORD
                frame = _Frame(line[0], text, int(is_count[1]) if is_count else None, body=body)
                if is_count:
                    frame.comment = next(numbered, (0, ""))[1].strip()
                continue
        if room > 0:
            room -= len(text) + 1000  # so that short lines count too
            body.append(line)
    if frame:
        yield frame


def _parted(frame: _Frame) -> list[_Frame]:
    """Sorts out a frame with lines to spare: a displaced comment, or a frame with a bad count."""
    count = frame.count
    if count is None or len(frame.body) <= count:
        return [frame]
    if not frame.comment and not _is_atom(frame.body[0][1]):
        frame.comment = frame.body.pop(0)[1].strip()
    spare = [_is_atom(text) for text in frame.texts(count)]
    if not any(spare) or spare[0]:
        return [frame]
    stray = _Frame(*frame.body[count])
    del frame.body[count:]
    return [frame, stray]


def _parse_frame(frame: _Frame, comment: Comment) -> Draft:
    count, fields = _count_atoms(frame), comment.fields
    is_extended = "properties" in fields
    layout = _layout(fields.pop("properties", _PLAIN_COLUMNS))
    numbers, table, has_more = _read_at_once(frame, count, layout) or _read_by_line(
        frame, count, layout
    )
    positions = table.pop("pos")
    if "lattice" in fields or fields.get("pbc", "F F F") != "F F F":
        positions = _out_of_box(positions, fields.pop("lattice", ""), fields.get("pbc"))
    fields.pop("pbc", None)
    draft = Draft(
        Molecule(numbers, positions),
        fields=fields,
        charges=table.pop("initial_charges", None),
        moments=table.pop("initial_magmoms", None),
        vectors=table,
        convention=comment.convention,
        unnamed_energy=comment.unnamed_energy,
        # ASE's format is in Å, and the distance of two atoms cannot speak against that.
        has_real_lengths=is_extended and count == 2,
    )
    for what in comment.left_out + layout.others:
        draft.leave_out(what)
    if has_more:
        rows = [_split(text)[layout.width :] for text in frame.texts(stop=count)]
        extra = [[to_number(word) for word in row] for row in rows]
        if not is_extended and all(len(row) == 3 and None not in row for row in extra):
            draft.unnamed_forces = np.array(extra, float)
        else:
            draft.leave_out(f"the atoms' columns after the first {layout.width}")
    if len(frame.body) > count:
        draft.leave_out("the lines after its atoms")
    return draft


def _count_atoms(frame: _Frame) -> int:
    count = frame.count
    if count is None:
        raise MolscatterError(f"expected the number of atoms, found {shown(frame.head)}")
    if count > MAX_ATOMS:
        raise MolscatterError(f"it has {count} atoms; the limit is {MAX_ATOMS}")
    if len(frame.body) < count or (
        len(frame.body) > count and any(map(_is_atom, frame.texts(count)))
    ):
        found = sum(map(_is_atom, frame.texts()))
        raise MolscatterError(
            f"its first line says {count} atoms, but {found} follow the comment line"
        )
    return count


type Table = tuple[NDArray[np.int64], dict[str, NDArray[np.float64]], bool]
"""The atomic numbers, the columns by name, and whether the lines hold more than the layout."""


def _read_at_once(frame: _Frame, count: int, layout: _Layout) -> Table | None:
    """For the usual frame: an element's symbol first, and then plain numbers."""
    words = " ".join(frame.texts(stop=count)).split()
    if len(words) != count * layout.width or layout.columns["species"] != slice(0, 1):
        return None
    try:
        numbers = np.array([SYMBOLS[symbol] for symbol in words[:: layout.width]], np.int64)
        del words[:: layout.width]
        values = np.fromiter(map(float, words), float).reshape(count, layout.width - 1)
    except (KeyError, ValueError):
        return None
    columns = {
        name: values[:, part.start - 1 : part.stop - 1]
        for name, part in layout.columns.items()
        if name != "species"
    }
    return numbers, columns, False


def _read_by_line(frame: _Frame, count: int, layout: _Layout) -> Table:
    rows = [_split(text) for text in frame.texts(stop=count)]
    lines = [number for number, _ in frame.body]
    columns = {
        name: _values(rows, lines, part, "coordinates" if name == "pos" else name)
        for name, part in layout.columns.items()
        if name != "species"
    }
    labels = ["".join(words[layout.columns["species"]]) for words in rows]
    numbers = elements_of(labels, columns["pos"])
    if UNKNOWN in numbers:
        row = int(numbers.argmin())
        raise MolscatterError(f"unknown element {shown(labels[row])} on line {lines[row]}")
    return numbers, columns, any(len(words) > layout.width for words in rows)


def _out_of_box(
    positions: NDArray[np.float64], lattice: str, flags: str | None
) -> NDArray[np.float64]:
    pbc = [word[0] in "Tt1" for word in re.findall(r"\w+", "T" if flags is None else flags)]
    if not any(pbc):
        return positions
    cell = [to_number(word) for word in re.findall(r"[^\s,\[\]{}]+", lattice)]
    if len(cell) != 9 or None in cell or len(pbc) not in (1, 3):
        raise MolscatterError(PERIODIC)
    return out_of_box(positions, np.array(cell).reshape(3, 3), np.resize(pbc, 3))


@lru_cache(maxsize=16)
def _layout(text: str) -> _Layout:
    if not re.fullmatch(r"([^:]++:[SRILsril]:\d{1,4}:)++", text + ":", re.ASCII):
        raise MolscatterError(f"Properties={shown(text)} is not a list of name:type:count")
    parts, columns, others, start = text.split(":"), {}, [], 0
    for name, kind, width in zip(parts[::3], parts[1::3], map(int, parts[2::3]), strict=True):
        standard = _COLUMN_NAMES.get(name.lower(), name.lower())
        name = standard if standard in _STANDARD and standard not in columns else name
        if name in ("pos", "forces") and width != 3:
            raise MolscatterError(f"Properties gives {name} {width} columns instead of 3")
        is_vector = width == 3 and (kind in "Rr" or is_force_column(name))
        if name not in columns and (name in _STANDARD or is_vector):
            columns[name] = slice(start, start + width)
        else:
            others.append(f"the atoms' {name}")
        start += width
    if not {"species", "pos"} <= columns.keys():
        raise MolscatterError(f"Properties={shown(text)} lacks species or pos")
    return _Layout(start, columns, others)


def _split(text: str) -> list[str]:
    if ";" in text:
        return text.replace(";", " ").split()
    return (_COMMAS.sub(" ", text) if "," in text else text).split()


def _is_atom(text: str) -> bool:
    """QM9's trailing frequencies are no atom, although they are a line of numbers."""
    words = _split(text)
    numeric = sum(to_number(word) is not None for word in words[:4])
    return len(words) > 3 and numeric >= 3 and (words[0].isdigit() or not to_number(words[0]))


def _values(
    rows: list[list[str]], lines: list[int], column: slice, what: str
) -> NDArray[np.float64]:
    width = column.stop - column.start
    try:
        return np.array([words[column] for words in rows], dtype=float).reshape(len(rows), width)
    except ValueError:  # a rare spelling, or an error to find
        values = []
    for line, words in zip(lines, rows, strict=False):
        values.append([to_number(word) for word in words[column]])
        if None in values[-1] or len(values[-1]) < width:
            raise MolscatterError(
                f"line {line} should hold {width} {what} from column {column.start + 1} on, "
                f"but reads {shown(' '.join(words))}"
            )
    return np.array(values, float)
