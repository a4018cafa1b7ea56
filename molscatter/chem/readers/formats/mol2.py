"""Tripos MOL2, with SYBYL's atom types or a force field's."""

import re
from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from molscatter.chem.readers.elements import SYMBOLS, UNKNOWN, elements_of
from molscatter.chem.readers.formats.text import MAX_RECORD
from molscatter.chem.readers.records import Draft, Entry
from molscatter.chem.readers.valences import AROMATIC, charge_from_bonds
from molscatter.chem.readers.values import shown, to_number
from molscatter.errors import MolscatterError
from molscatter.molecules.geometry import MAX_ATOMS, out_of_unit_cell
from molscatter.molecules.molecule import Molecule

_START = "@<TRIPOS>MOLECULE"
_ORDERS = {"2": 2.0, "3": 3.0, "ar": AROMATIC}  # any other bond counts as single
type Sections = dict[str, list[list[str]]]


def read_mol2(lines: Iterable[str]) -> Iterator[Entry]:
    """Each molecule. RDKit's reader knows only SYBYL's types and invents charges."""
    index, start, size = 0, 0, 0
    block: list[str] = []
    has_scores = False  # docking programs put them in comments
    for number, line in enumerate(lines, 1):
        text = line.strip()
        if text.upper() == _START:
            if block:
                yield _entry(index, start, block, has_scores)
            index, start, block, size = index + 1, number, [_START], 0
        elif text.startswith("#"):
            has_scores = has_scores or bool(re.search(r"\d\.\d", text))
        elif block and (text or len(block) == 1):
            size += len(text) + 100
            if size > MAX_RECORD:
                raise MolscatterError(f"the molecule at line {start} is over {MAX_RECORD >> 20} MB")
            block.append(text.upper() if text.startswith("@") else text)
    if block:
        yield _entry(index, start, block, has_scores)


def _entry(index: int, start: int, block: list[str], has_scores: bool) -> Entry:
    name = "".join(block[1:2])
    parse = partial(_parse, block, has_scores=has_scores)
    return Entry(f"molecule {index} (line {start})", name if name.strip("*") else "", parse)


def _parse(block: list[str], *, has_scores: bool) -> Draft:
    sections: Sections = {}
    for text in block:
        if text.startswith("@<TRIPOS>"):
            rows = sections.setdefault(text.removeprefix("@<TRIPOS>"), [])
        else:
            rows.append(text.split())
    atoms, counts = sections.get("ATOM", []), "".join(block[2:3]).split()
    for index, words in enumerate(atoms, 1):
        if len(words) < 6 or None in map(to_number, words[2:5]):
            raise MolscatterError(
                f"atom {index} needs x, y, z and a type: {shown(' '.join(words))}"
            )
    if counts[:1] != [str(len(atoms))]:
        raise MolscatterError(
            f"its counts are {shown(' '.join(counts))}, but it has {len(atoms)} atoms"
        )
    partial_charge = sum(to_number(words[8]) or 0.0 for words in atoms if len(words) > 8)
    has_partial_charges = any(to_number(words[8]) for words in atoms if len(words) > 8)
    lone_pairs = {words[0] for words in atoms if words[5].upper() == "LP"}
    atoms = [words for words in atoms if words[0] not in lone_pairs]
    if not 0 < len(atoms) <= MAX_ATOMS:
        raise MolscatterError(f"it has {len(atoms)} atoms; a molecule has 1 to {MAX_ATOMS}")
    positions = np.array([[to_number(word) for word in words[2:5]] for words in atoms], float)
    numbers = _elements(atoms, positions)
    if "CRYSIN" in sections:
        positions = _out_of_cell(positions, sections["CRYSIN"])
    places = {words[0]: place for place, words in enumerate(atoms)}
    bonds, orders = _bonds(sections.get("BOND", []), places, lone_pairs)
    if counts[1:2] and counts[1] != str(len(sections.get("BOND", []))):
        raise MolscatterError("its bonds do not fit its counts line")

    molecule = Molecule(numbers, positions)
    draft = _if_drawing(block, molecule) or Draft(molecule, omits_hydrogens=1 not in numbers)
    if not draft.is_built:
        is_whole = has_partial_charges and abs(partial_charge) < 1e4
        is_whole = is_whole and abs(partial_charge - round(partial_charge)) < 0.05
        charge = _charge(
            draft,
            formal=_formal_charge(sections),
            partial=round(partial_charge) if is_whole else None,
            drawn=charge_from_bonds(numbers, bonds, orders)
            if 1 in numbers or 6 not in numbers
            else 0,
            is_from_types="GASTEIGER" in "".join(block[3:5]).upper(),
        )
        draft.molecule = Molecule(numbers, positions, charge)
    if has_partial_charges:
        draft.leave_out("the atoms' partial charges")
    if has_scores or "COMMENT" in sections:
        draft.leave_out("the numbers in its comments")
    return draft


def _elements(atoms: list[list[str]], positions: NDArray[np.float64]) -> NDArray[np.int64]:
    """SYBYL's `C.ar` and `Cl` begin with the element. GAFF's `ca` and AMBER's `CT` are names."""
    labels = []
    for words in atoms:
        symbol, dot, _ = words[5].partition(".")
        is_sybyl = dot or symbol in SYMBOLS or symbol in ("Du", "Any")
        labels.append(symbol.capitalize() if is_sybyl else symbol.upper())
    numbers = elements_of(labels, positions)
    if UNKNOWN in numbers:
        index = int(numbers.argmin())
        raise MolscatterError(
            f"atom {index + 1} is an unknown element or atom type, {shown(atoms[index][5])}"
        )
    return numbers


def _out_of_cell(positions: NDArray[np.float64], rows: list[list[str]]) -> NDArray[np.float64]:
    words = [word for row in rows for word in row]
    parameters = [to_number(word) for word in words[:6]]
    return out_of_unit_cell(positions, parameters, is_p1=words[6:7] == ["1"])


def _bonds(
    rows: list[list[str]], places: dict[str, int], lone_pairs: set[str]
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    bonds, orders = [], []
    for index, words in enumerate(rows, 1):
        if len(words) > 3 and (words[3].lower() == "nc" or lone_pairs.intersection(words[1:3])):
            continue
        if len(words) < 4 or not places.keys() >= {*words[1:3]}:
            raise MolscatterError(
                f"bond {index} needs two of its atoms and a type: {shown(' '.join(words))}"
            )
        bonds.append([places[words[1]], places[words[2]]])
        orders.append(_ORDERS.get(words[3].lower(), 1.0))
    return np.array(bonds, np.intp).reshape(-1, 2), np.array(orders)


def _if_drawing(block: list[str], molecule: Molecule) -> Draft | None:
    positions = molecule.positions
    if not np.abs(positions).max() < 1e6 or np.ptp(positions, axis=0).min() >= 1e-3:
        return None
    from molscatter.chem.readers import graphs  # RDKit is slow to import

    with graphs.rdkit_failures():
        graph = graphs.from_mol2("\n".join(block) + "\n")
        return graphs.from_drawing(graph) if graph and graphs.is_drawing(graph) else None


def _formal_charge(sections: Sections) -> int | None:
    """The sum of the formal charges, which Open Babel writes as attributes."""
    rows = sections.get("UNITY_ATOM_ATTR", [])
    values = [row[1] for row in rows if len(row) == 2 and row[0].lower() == "charge"]
    if not all(re.fullmatch(r"[-+]?[0-9]", value) for value in values):
        raise MolscatterError("a charge in its UNITY_ATOM_ATTR is not a small whole number")
    return sum(map(int, values)) if values else None


def _charge(
    draft: Draft, *, formal: int | None, partial: int | None, drawn: int, is_from_types: bool
) -> int:
    """The charge that the formal charges give, or else the partial ones, or else the bonds."""
    # Gasteiger's charges start from the atom types, which Open Babel may have guessed wrongly.
    if formal is not None:
        if partial not in (None, formal) and not is_from_types:
            raise MolscatterError(
                f"its formal charges add up to {formal}, but its partial charges to {partial}"
            )
        return formal
    if partial is None or (is_from_types and partial != drawn):
        if drawn or partial:
            draft.notes.append("its charge was worked out from its bonds")
        return drawn
    electrons = int(draft.molecule.numbers.sum()) - partial
    if electrons % 2 and (partial - drawn) % 2:
        raise MolscatterError(
            f"its partial charges add up to {partial}, which leaves its electrons odd, while its "
            f"bonds give {drawn}; for a radical, use XYZ or SDF and state the spin"
        )
    return partial
