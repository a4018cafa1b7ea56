"""SMILES, and lists of them."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice

from rdkit import Chem

from molscatter.chem.readers.graphs import built, parse_quietly, sanitized
from molscatter.chem.readers.records import Draft, Entry
from molscatter.chem.readers.values import shown
from molscatter.errors import MolscatterError
from molscatter.molecules.geometry import MAX_ATOMS

_LINE = re.compile(r"""["']?([^\s,;"']*(?: \|[^|]*\|)?)["']?[\s,;]*(.*)""", re.DOTALL)
_ATOM_LINE = re.compile(r"[A-Z][a-z]?(\s+-?\d+\.\d+){3}")
_REACTION = re.compile(r"(?<!-)>")


def read_smiles_list(lines: Iterable[str]) -> Iterator[Entry]:
    """Each line is a SMILES and perhaps a name. With a header, the list is a table."""
    from molscatter.chem.readers.tables import find_header, read_table

    lines = iter(lines)
    top = list(islice(lines, 20))
    if sum(bool(_ATOM_LINE.fullmatch(line.strip())) for line in top) > 1:
        raise MolscatterError("it holds coordinates, not SMILES; name an XYZ file .xyz")
    if find_header(top):
        yield from read_table(chain(top, lines))
        return
    for number, line in enumerate(chain(top, lines), 1):
        if (text := line.strip(" \t\r\n,;\xa0")) and not text.startswith("#"):
            yield smiles_entry(f"line {number}", text)


def smiles_entry(position: str, line: str) -> Entry:
    smiles, rest = _LINE.findall(line.strip())[0]
    name, *unnamed = rest.split("\t")
    notes = ["columns after the name were left out; a header line would name them"] * bool(unnamed)
    return Entry(position, name.strip(' "') or smiles, partial(parse_smiles, smiles, notes=notes))


def parse_smiles(smiles: str, notes: Iterable[str] = ()) -> Draft:
    if not smiles:
        raise MolscatterError("it has no SMILES")
    if len(smiles) > 10 * MAX_ATOMS:
        raise MolscatterError(f"its SMILES is too long; the limit is {MAX_ATOMS} atoms")
    if _REACTION.search(smiles):
        raise MolscatterError(f"{shown(smiles)} is a reaction, not a molecule")
    # RDKit would read up to the first space or foreign character, and drop the rest.
    if stray := re.search(r"[^!-~]", smiles.partition(" |")[0]):
        raise MolscatterError(f"{shown(smiles)} is not valid SMILES: it holds {stray[0]!r}")
    graph, complaint = parse_quietly(lambda: Chem.MolFromSmiles(smiles, sanitize=False))
    if graph is None:
        raise MolscatterError(f"{shown(smiles)} is not valid SMILES: {_cause(smiles, complaint)}")
    graph = sanitized(graph)
    Chem.AssignStereochemistry(graph, cleanIt=True)
    draft = built(graph, "SMILES")
    draft.notes += notes
    return draft


def _cause(smiles: str, complaint: str) -> str:
    if place := re.search(r"around position (\d+)", complaint):
        position = min(int(place[1]), len(smiles))
        return f"it goes wrong at character {position}, {smiles[position - 1]!r}"
    cause = re.search(r"Parse Error: (.*?) (for input|while parsing)", complaint)
    return cause[1] if cause else "check its brackets and ring numbers"
