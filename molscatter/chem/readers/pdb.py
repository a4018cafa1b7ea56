"""PDB files. Each MODEL is a record."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain

import numpy as np

from molscatter.chem.readers.records import Draft, Entry
from molscatter.chem.readers.values import shown, to_element, to_number
from molscatter.errors import MolscatterError
from molscatter.molecules.geometry import MAX_ATOMS
from molscatter.molecules.molecule import Molecule


def read_pdb(lines: Iterable[str]) -> Iterator[Entry]:
    name, periodic, index = "", False, 0
    atoms: list[tuple[int, str]] = []
    for number, line in enumerate(chain(lines, ["END"]), 1):
        line = re.sub(r"\x1b\[[\d;]*[mK]", "", line)  # colours, as from grep, would hide an atom
        kind = line[:6].strip().upper()
        if kind.startswith(("ATOM", "HETATM")):
            atoms.append((number, line.rstrip().ljust(80)))
        elif kind in ("COMPND", "TITLE") and not name and "MOL_ID" not in line:
            name = line[6:].strip()
        elif kind == "CRYST1":  # a cell of 1 Å is the format's way to say that there is none
            periodic = (to_number(line[6:15]) or 0) > 1
        elif kind in ("END", "ENDMDL", "MODEL") and atoms:
            index += 1
            position = f"molecule {index} (line {atoms[0][0]})"
            yield Entry(position, name, partial(_parse_model, atoms, periodic))
            name, atoms = "", []


def _parse_model(atoms: list[tuple[int, str]], periodic: bool) -> Draft:
    if periodic:
        raise MolscatterError(
            "the structure is periodic; if it is one molecule, delete the file's CRYST1 line"
        )
    # Of an atom's alternate locations only the first counts.
    first: dict[str, str] = {}
    atoms = [
        (number, line)
        for number, line in atoms
        if line[16] == " " or first.setdefault(line[21:27], line[16]) == line[16]
    ]
    if len(atoms) > MAX_ATOMS:
        raise MolscatterError(f"it has {len(atoms)} atoms; the limit is {MAX_ATOMS}")
    numbers, positions, charge = [], [], 0
    for number, line in atoms:
        position = [to_number(line[start : start + 8]) for start in (30, 38, 46)]
        if None in position:
            raise MolscatterError(
                f"line {number} has no coordinates in columns 31-54: {shown(line[30:54])}"
            )
        if (element := to_element(label := line[76:78].strip() or _from_name(line))) is None:
            raise MolscatterError(f"unknown element {shown(label)} on line {number}")
        if formal := re.fullmatch(r"(\d)([-+])", line[78:80]):
            charge += int(formal[2] + formal[1])
        numbers.append(element)
        positions.append(position)
    return Draft(Molecule(np.array(numbers), np.array(positions), charge), omits_hydrogens=True)


def _from_name(line: str) -> str:
    """The element within an atom's name: ` CA ` is a carbon, and `CA  ` is calcium."""
    name = line[12:16]
    if name[0] in "Hh" and len(name.strip()) == 4:
        return "H"
    return re.sub(r"[^A-Za-z]", "", name[:2]) or name.strip()
