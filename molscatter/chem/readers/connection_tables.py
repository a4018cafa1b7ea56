"""SDF, MOL and MOL2: atoms with their bonds, parsed by RDKit one record at a time."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain

from rdkit import Chem

from molscatter.chem.readers import graphs
from molscatter.chem.readers.records import Draft, Entry
from molscatter.chem.readers.values import shown, to_element, to_number
from molscatter.errors import MolscatterError
from molscatter.molecules.state import Meaning, state_keys

_COUNTS = re.compile(r"[ \d]{2}\d[ \d]{2}\d[ \d]*(V[23]000)?\s*", re.IGNORECASE)
_ITEM = re.compile(r"^>[^<\n]*<([^\n]*)>[^\n]*\n((?:(?!>.*<)[^\n]*\S[^\n]*\n?)*)", re.MULTILINE)
_RADICAL = re.compile(r"^M  RAD +1 +\d+ +([123])$|^M  V30 .* RAD=([123])\b", re.MULTILINE)
_MOL2_START = "@<TRIPOS>MOLECULE"


def read_sdf(lines: Iterable[str]) -> Iterator[Entry]:
    for index, (start, block) in enumerate(_sdf_blocks(lines), 1):
        # The header is found from the counts line, since its blank lines are easily lost or added.
        counts = next((i for i, line in enumerate(block) if i and _COUNTS.fullmatch(line)), 0)
        if 0 < counts < 3 <= len(block) - 1 and _COUNTS.fullmatch(block[3]):
            counts = 3  # the title or the comment is a number
        header = ["", "", "", *block[:counts]][-3:]
        body, end, items = "\n".join(block[counts:]).partition("\nM  END")
        fields = {key: text.strip() for key, text in _ITEM.findall(items)}
        name = header[0].strip() or next((v for k, v in fields.items() if k.lower() == "name"), "")
        table = [*header, *filter(str.strip, body.split("\n")), end.strip()] if counts else []
        yield Entry(f"molecule {index} (line {start})", name, partial(_parse_mol, table, fields))


def rdkit_entry(graph: Chem.Mol) -> Entry:
    name = graph.GetProp("_Name") if graph.HasProp("_Name") else ""
    fields = {key: graph.GetProp(key) for key in graph.GetPropNames()}

    def parse() -> Draft:
        if graph.GetNumConformers():
            return replace(_from_table(Chem.Mol(graph), fields), fields=fields)
        return replace(graphs.built(graphs.sanitized(graph), "its bonds"), fields=fields)

    return Entry("", name, parse)


def _sdf_blocks(lines: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
    start = 1
    block: list[str] = []
    for number, line in enumerate(chain(lines, ["$$$$"]), 1):
        if line.lstrip().startswith("$$$$"):
            if any(block):
                yield start, block
            start, block = number + 1, []
            continue
        block.append(line.rstrip())
        if (
            block[-1].endswith(("V2000", "V3000"))
            and _COUNTS.fullmatch(line)
            and "M  END" in block[:-4]
        ):
            yield start, block[:-4]  # MOL files that were joined with nothing between them
            start, block = number - 3, block[-4:]


def _parse_mol(table: list[str], fields: dict[str, str]) -> Draft:
    if not table:
        raise MolscatterError(
            "it has no line with the counts of atoms and bonds; is it a MOL file?"
        )
    if not table[-1]:
        raise MolscatterError("it is cut short: the line 'M  END' is missing")
    text = "\n".join(table) + "\n"
    graph, _ = graphs.parse_quietly(
        lambda: Chem.MolFromMolBlock(text, sanitize=False, removeHs=False, strictParsing=False)
    )
    if graph is None:
        raise MolscatterError(_mol_fault(table))
    draft = replace(_from_table(graph, fields), fields=fields)
    if len(radicals := _RADICAL.findall(text)) == 1:
        draft.molecule = replace(draft.molecule, multiplicity=int("".join(radicals[0])))
    return draft


def _mol_fault(table: list[str]) -> str:
    atoms = int(table[3][:3].split()[-1])
    for index, line in enumerate(table[4 : 4 + atoms], 1):
        if None in (to_number(line[start : start + 10]) for start in (0, 10, 20)):
            return f"atom {index} of {atoms} has no coordinates in columns 1-30: {shown(line)}"
    return f"its atom and bond lines do not fit its counts line, {shown(table[3])}"


def _from_table(graph: Chem.Mol, fields: dict[str, str]) -> Draft:
    given = graphs.as_given(graph)
    graph.UpdatePropertyCache(strict=False)
    if graphs.is_drawing(graph):
        graph = graphs.sanitized(graph)
        Chem.DetectBondStereochemistry(graph)
        Chem.AssignStereochemistry(graph, cleanIt=True)
        return graphs.built(graph, "a flat drawing")
    # Open valences mean no hydrogens where a converter wrote no bonds, or where a spin is stated.
    has_no_bonds = graph.GetNumAtoms() > 1 and not graph.GetNumBonds()
    if has_no_bonds or set(state_keys(fields).values()) - {Meaning.CHARGE}:
        return Draft(given)
    if not graphs.lacks_hydrogens(graph):
        return Draft(given, is_vouched_for=True)
    molecule = graphs.with_hydrogens(graphs.sanitized(graph))
    return Draft(molecule, notes=["hydrogens added, as its bonds imply"], is_vouched_for=True)


def read_mol2(lines: Iterable[str]) -> Iterator[Entry]:
    index, start = 0, 0
    block: list[str] = []
    for number, line in enumerate(lines, 1):
        if line.strip().upper() == _MOL2_START:
            if block:
                yield _mol2_entry(index, start, block)
            index, start, block = index + 1, number, [_MOL2_START]
        elif block and (line.strip() or len(block) == 1) and not line.startswith("#"):
            block.append(line.strip().upper() if line.lstrip().startswith("@") else line.rstrip())
    if block:
        yield _mol2_entry(index, start, block)


def _mol2_entry(index: int, start: int, block: list[str]) -> Entry:
    name = "".join(block[1:2]).strip()
    position = f"molecule {index} (line {start})"
    return Entry(position, name if name.strip("*") else "", partial(_parse_mol2, block))


def _parse_mol2(block: list[str]) -> Draft:
    sections = dict(part.partition("\n")[::2] for part in "\n".join(block).split("@<TRIPOS>"))
    atoms = [line.split() for line in sections.get("ATOM", "").splitlines()]
    for index, words in enumerate(atoms, 1):
        if len(words) < 6 or None in map(to_number, words[2:5]):
            raise MolscatterError(
                f"atom {index} needs x, y, z and a type: {shown(' '.join(words))}"
            )
        if to_element(words[5].partition(".")[0]) is None and words[5] != "LP":
            raise MolscatterError(f"atom {index} is an unknown element or SYBYL type, {words[5]!r}")
    if "CRYSIN" in sections:
        raise MolscatterError("the structure is periodic; molscatter handles only molecules")
    counts = "".join(block[2:3]).split()
    if counts[:1] != [str(len(atoms))]:
        raise MolscatterError(
            f"its counts are {shown(' '.join(counts))}, but it has {len(atoms)} atoms"
        )
    text = "\n".join(block) + "\n"
    graph, _ = graphs.parse_quietly(
        lambda: Chem.MolFromMol2Block(text, sanitize=False, removeHs=False)
    )
    if graph is None:
        raise MolscatterError("its bonds do not fit its counts line or its atom types")
    is_bare = 1 not in graphs.as_given(graph).numbers
    if is_bare:  # RDKit has then taken every open valence for a charge
        for atom in graph.GetAtoms():
            atom.SetFormalCharge(0)
            atom.SetNoImplicit(False)
    graph.UpdatePropertyCache(strict=False)
    if graphs.is_drawing(graph):
        return _from_table(graph, {})
    given = graphs.as_given(graph)
    if is_bare:
        return Draft(given, omits_hydrogens=True)
    # Partial charges, where there are some, tell the total better than the atom types do.
    partial_charges = [to_number(words[8]) or 0.0 for words in atoms if len(words) > 8]
    if any(partial_charges) and abs((total := sum(partial_charges)) - round(total)) < 0.05:
        given = replace(given, charge=round(total))
    return Draft(given)
