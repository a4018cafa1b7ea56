"""SDF and MOL: atoms with their bonds, parsed by RDKit one record at a time."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
from rdkit import Chem

from molscatter.chem.embedding import drawn_multiplicity
from molscatter.chem.readers import graphs
from molscatter.chem.readers.formats.text import MAX_RECORD
from molscatter.chem.readers.records import Draft, Entry
from molscatter.chem.readers.values import is_missing, shown, to_number
from molscatter.errors import MolscatterError
from molscatter.molecules.geometry import MAX_ATOMS, check_geometry
from molscatter.molecules.state import Meaning, meaning_of

_COUNTS = re.compile(r"[ \d]{2}\d[ \d]{2}\d[ \d]*+(V[23]000)?\s*", re.IGNORECASE | re.ASCII)
_ITEM = re.compile(
    r"^>[^<\n]*+<([^\n]*)>[^\n]*+\n((?:(?!>[^<\n]*+<)[^\S\n]*+\S[^\n]*+\n?)*+)", re.MULTILINE
)
_RADICAL = re.compile(r"^M  RAD +1 +\d+ +([123])$|^M  V30 .* RAD=([123])\b", re.MULTILINE)
_UNKNOWN_CONFIGURATION = re.compile(r"^(M  V30(?: ++\d++){4}) CFG=4\b", re.MULTILINE)
# These programs mark any two open valences as a triplet, whatever the molecule's spin.
_MARKS_VALENCES = re.compile(r"RDKit|OpenBabel")


def read_sdf(lines: Iterable[str]) -> Iterator[Entry]:
    """Each record, past bad ones."""
    for index, (start, block) in enumerate(_sdf_blocks(lines), 1):
        # The header is found from the counts line, since its blank lines are easily lost or added.
        counts = next((i for i, line in enumerate(block) if i and _COUNTS.fullmatch(line)), 0)
        if 0 < counts < 3 <= len(block) - 1 and _COUNTS.fullmatch(block[3]):
            counts = 3  # the title or the comment is a number
        header = ["", "", "", *block[:counts]][-3:]
        body, end, items = "\n".join(block[counts:]).partition("\nM  END")
        fields: dict[str, str] = {}
        pairs = [(key, text.strip()) for key, text in _ITEM.findall(items)]
        repeated = [key for key, text in pairs if fields.setdefault(key, text) != text]
        name = header[0].strip() or next((v for k, v in fields.items() if k.lower() == "name"), "")
        table = [*header, *filter(str.strip, body.split("\n")), end.strip()] if counts else []
        parse = partial(_parse_mol, table, fields, repeated)
        yield Entry(f"molecule {index} (line {start})", name, parse)


def rdkit_entry(graph: Chem.Mol) -> Entry:
    """An RDKit molecule as a record, with its name and its properties."""
    name = graph.GetProp("_Name") if graph.HasProp("_Name") else ""
    return Entry("", name, partial(_parse_graph, Chem.Mol(graph)))


@graphs.rdkit_failures()
def _parse_graph(graph: Chem.Mol) -> Draft:
    fields = {key: graph.GetProp(key) for key in graph.GetPropNames()}
    if not graph.GetNumConformers():
        return replace(graphs.built(graphs.sanitized(graph), "its bonds"), fields=fields)
    draft = _from_table(graph, fields)
    if any(atom.GetNumRadicalElectrons() for atom in graph.GetAtoms()):
        _take_radicals(draft, graph)
    return draft


def _sdf_blocks(lines: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
    start, size, has_ended = 1, 0, False
    block: list[str] = []
    for number, line in enumerate(chain(lines, ["$$$$"]), 1):
        if line.lstrip().startswith("$$$$"):
            if any(block):
                yield start, block
            start, block, size, has_ended = number + 1, [], 0, False
            continue
        block.append(line.rstrip())
        size += len(line) + 100
        if size > MAX_RECORD:
            raise MolscatterError(f"the record at line {start} is over {MAX_RECORD >> 20} MB")
        has_ended = has_ended or (len(block) > 4 and block[-5] == "M  END")
        if has_ended and block[-1].endswith(("V2000", "V3000")) and _COUNTS.fullmatch(line):
            yield start, block[:-4]  # MOL files that were joined with nothing between them
            start, block, size, has_ended = number - 3, block[-4:], 0, False


@graphs.rdkit_failures()
def _parse_mol(table: list[str], fields: dict[str, str], repeated: list[str]) -> Draft:
    if not table:
        raise MolscatterError(
            "it has no line with the counts of atoms and bonds; is it a MOL file?"
        )
    if not table[-1]:
        raise MolscatterError("it is cut short: the line 'M  END' is missing")
    # Open Babel writes V2000's code for an unknown configuration, which V3000 does not have.
    text = _UNKNOWN_CONFIGURATION.sub(r"\1", "\n".join(table) + "\n")
    counts = re.search(r"^M  V30 COUNTS +(\d+) +(\d+)", text, re.MULTILINE)
    if counts and max(map(len, counts.groups())) > 5:
        raise MolscatterError(f"it has {shown(counts[1])} atoms; the limit is {MAX_ATOMS}")
    graph, _ = graphs.parse_quietly(
        lambda: Chem.MolFromMolBlock(text, sanitize=False, removeHs=False, strictParsing=False)
    )
    if graph is None:
        if counts:
            raise MolscatterError("RDKit cannot read its V3000 table; check its lines")
        raise MolscatterError(_mol_fault(table))
    draft = _from_table(graph, fields)
    radicals = ["".join(groups) for groups in _RADICAL.findall(text)]
    if len(radicals) == 1 and not _MARKS_VALENCES.search(table[1]):
        draft.molecule = replace(draft.molecule, multiplicity=int(radicals[0]))
    elif re.search(r"M  RAD|RAD=", text):
        _take_radicals(draft, graph)
    if re.search(r"-?\d\.\d", table[2]):
        draft.leave_out("the numbers in its comment line")
    for key in repeated:
        draft.leave_out(f"the second value of {key}")
    return draft


def _take_radicals(draft: Draft, graph: Chem.Mol) -> None:
    draft.draws_radicals = False
    if not draft.is_built:
        draft.molecule = replace(draft.molecule, multiplicity=drawn_multiplicity(graph))


def _mol_fault(table: list[str]) -> str:
    atoms = int(table[3][:3].split()[-1])
    for index, line in enumerate(table[4 : 4 + atoms], 1):
        if None in (to_number(line[start : start + 10]) for start in (0, 10, 20)):
            return f"atom {index} of {atoms} has no coordinates in columns 1-30: {shown(line)}"
    return f"its atom and bond lines do not fit its counts line, {shown(table[3])}"


def _from_table(graph: Chem.Mol, fields: dict[str, str]) -> Draft:
    given = graphs.as_given(graph)
    if not np.abs(given.positions).max() < 1e9:
        check_geometry(given)
    graph.UpdatePropertyCache(strict=False)
    # Open valences mean no hydrogens where a spin is stated, or a charge that is not drawn.
    stated = {key: text for key, text in fields.items() if meaning_of(key) and not is_missing(text)}
    is_explained = any(
        meaning_of(key) is not Meaning.CHARGE or to_number(text) != given.charge
        for key, text in stated.items()
    )
    if is_explained and 1 in given.numbers and not graphs.is_drawing(_as_complete(graph)):
        return Draft(given, fields=fields)
    if graphs.is_drawing(graph):
        return replace(graphs.from_drawing(graph), fields=fields)
    has_no_bonds = graph.GetNumAtoms() > 1 and not graph.GetNumBonds()  # a converter wrote none
    if has_no_bonds or is_explained:
        return Draft(given, fields=fields)
    draft = Draft(given, fields=fields, has_all_atoms=True, draws_radicals=True)
    if graphs.lacks_hydrogens(graph):
        draft.molecule = graphs.with_hydrogens(graphs.sanitized(graph))
        draft.notes.append("hydrogens added, as its bonds imply")
    return draft


def _as_complete(graph: Chem.Mol) -> Chem.Mol:
    complete = Chem.Mol(graph)
    for atom in complete.GetAtoms():
        atom.SetNoImplicit(True)
    complete.UpdatePropertyCache(strict=False)
    return complete
