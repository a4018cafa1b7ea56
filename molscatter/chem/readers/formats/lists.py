"""Lists of SMILES."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from molscatter.chem.readers.formats.smiles import smiles_entry
from molscatter.chem.readers.formats.tables import find_header, read_table
from molscatter.chem.readers.records import Entry
from molscatter.errors import MolscatterError

_ATOM_LINE = re.compile(r"[A-Z][a-z]?(\s+-?\d+\.\d+){3}")


def read_smiles_list(lines: Iterable[str]) -> Iterator[Entry]:
    """Each line is a SMILES and perhaps a name. With a header, the list is a table."""
    lines = iter(lines)
    top = list(islice(lines, 20))
    if sum(bool(_ATOM_LINE.fullmatch(line.strip())) for line in top) > 1:
        raise MolscatterError("it holds coordinates, not SMILES; name an XYZ file .xyz")
    if find_header(top):
        yield from read_table(chain(top, lines))
        return
    for number, line in enumerate(chain(top, lines), 1):
        text = line.strip(" \t\r\n,;\xa0")
        if text and not text.startswith("#"):
            yield smiles_entry(f"line {number}", text)
