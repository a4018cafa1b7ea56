"""PDB files. Each MODEL is a record."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain

import numpy as np

from molscatter.chem.readers.elements import UNKNOWN, elements_of
from molscatter.chem.readers.records import Draft, Entry
from molscatter.chem.readers.values import shown, to_number
from molscatter.errors import MolscatterError
from molscatter.molecules.geometry import MAX_ATOMS, out_of_unit_cell
from molscatter.molecules.molecule import Molecule

# Columns 77-80. Old files have the entry's code and a line number there instead.
_ELEMENT_AND_CHARGE = re.compile(r"( [A-Za-z]|[A-Za-z][A-Za-z ]|  )([0-9][-+]|[-+][0-9]|[ 0][ 0])")
_COLOUR = re.compile(r"\x1b\[[\d;]*+[mK]")  # as from grep; it would hide an atom
MAX_LINES = 4 * MAX_ATOMS  # alternate locations repeat atoms


def read_pdb(lines: Iterable[str]) -> Iterator[Entry]:
    """Each model."""
    name, cell, index, has_numbers = "", "", 0, False
    atoms: list[tuple[int, str]] = []
    for number, line in enumerate(chain(lines, ["END"]), 1):
        line = _COLOUR.sub("", line)
        kind = line[:6].strip().upper()
        if kind.startswith(("ATOM", "HETATM")):
            if len(atoms) < MAX_LINES:
                atoms.append((number, line[:80].rstrip().ljust(80)))
        elif kind in ("COMPND", "TITLE") and not name and "MOL_ID" not in line:
            name = line[6:].strip()
        elif kind == "CRYST1":  # a cell of 1 Å is the format's way to say that there is none
            cell = line if (to_number(line[6:15]) or 0) > 1 else ""
        elif kind == "REMARK":
            has_numbers = has_numbers or bool(re.search(r"\d\.\d", line))
        elif kind in ("END", "ENDMDL", "MODEL") and atoms:
            index += 1
            parse = partial(_parse_model, atoms, cell=cell, has_numbers=has_numbers)
            yield Entry(f"molecule {index} (line {atoms[0][0]})", name, parse)
            name, atoms = "", []


def _parse_model(lines: list[tuple[int, str]], *, cell: str, has_numbers: bool) -> Draft:
    # Of an atom's alternate locations only the first counts.
    first: dict[str, str] = {}
    atoms = [
        (number, line)
        for number, line in lines
        if line[16] == " " or first.setdefault(line[21:27], line[16]) == line[16]
    ]
    if len(atoms) > MAX_ATOMS or len(lines) == MAX_LINES:
        raise MolscatterError(f"it has too many atoms; the limit is {MAX_ATOMS}")
    labels, places, charge = [], [], 0
    for number, line in atoms:
        places.append([to_number(line[start : start + 8]) for start in (30, 38, 46)])
        if None in places[-1]:
            raise MolscatterError(
                f"line {number} has no coordinates in columns 31-54: {shown(line[30:54])}"
            )
        match = _ELEMENT_AND_CHARGE.fullmatch(line[76:80])
        symbol, formal = (match[1].strip(), match[2]) if match else ("", "")
        labels.append(symbol.capitalize() or _from_name(line[12:16]))
        if "+" in formal or "-" in formal:
            charge += int("".join(sorted(formal)))  # the sign sorts before the digit
    positions = np.array(places, float)
    numbers = elements_of(labels, positions)
    if UNKNOWN in numbers:
        row = int(numbers.argmin())
        raise MolscatterError(f"unknown element {shown(labels[row])} on line {atoms[row][0]}")
    if cell:
        columns = [(6, 15), (15, 24), (24, 33), (33, 40), (40, 47), (47, 54)]
        parameters = [to_number(cell[start:stop]) for start, stop in columns]
        is_p1 = cell[55:66].replace(" ", "").strip() in ("P1", "")
        positions = out_of_unit_cell(positions, parameters, is_p1=is_p1)
    draft = Draft(Molecule(numbers, positions, charge), omits_hydrogens=True)
    if len(atoms) < len(lines):
        draft.leave_out("all but the first of its alternate locations")
    if has_numbers:
        draft.leave_out("the numbers in its REMARK lines")
    return draft


def _from_name(name: str) -> str:
    """The element within an atom's name: ` CA ` is a carbon, and `CA  ` may be calcium."""
    if name[0] in "Hh" and len(name.strip()) == 4:
        return "H"
    return re.sub(r"[^A-Za-z]", "", name[:2]) or name.strip()
