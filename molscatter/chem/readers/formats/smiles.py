"""One SMILES string."""

import re
from functools import partial

from rdkit import Chem

from molscatter.chem.embedding import MAX_EMBEDDED_ATOMS
from molscatter.chem.readers.graphs import built, parse_quietly, rdkit_failures, sanitized
from molscatter.chem.readers.records import Draft, Entry
from molscatter.chem.readers.values import shown
from molscatter.errors import MolscatterError
from molscatter.molecules.geometry import MAX_ATOMS

_LINE = re.compile(r"""["']?([^\s,;"']*(?: \|[^|]*\|)?)["']?[\s,;]*(.*)""", re.DOTALL)
_REACTION = re.compile(r"(?<!-)>")


def smiles_entry(position: str, line: str) -> Entry:
    """A SMILES, perhaps followed by a name, as a record."""
    smiles, rest = _LINE.findall(line.strip())[0]
    name, *unnamed = rest.split("\t")
    parse = partial(_parse_line, smiles, has_more=any(unnamed))
    return Entry(position, name.strip(' "') or smiles, parse)


def _parse_line(smiles: str, *, has_more: bool) -> Draft:
    draft = parse_smiles(smiles)
    if has_more:
        draft.leave_out("the columns after the name; a header line would name them")
    return draft


@rdkit_failures()
def parse_smiles(smiles: str) -> Draft:
    """The molecule, with a geometry built for it."""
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
    if graph.GetNumAtoms() > 4 * MAX_EMBEDDED_ATOMS:  # before RDKit looks for its rings
        raise MolscatterError(
            f"it has {graph.GetNumAtoms()} atoms, and geometries are built for up to "
            f"{MAX_EMBEDDED_ATOMS}; give 3D coordinates"
        )
    graph = sanitized(graph)
    Chem.AssignStereochemistry(graph, cleanIt=True)
    return built(graph, "SMILES")


def _cause(smiles: str, complaint: str) -> str:
    if place := re.search(r"around position (\d+)", complaint):
        position = min(int(place[1]), len(smiles))
        return f"it goes wrong at character {position}, {smiles[position - 1]!r}"
    cause = re.search(r"Parse Error: (.*?) (for input|while parsing)", complaint)
    return cause[1] if cause else "check its brackets and ring numbers"
