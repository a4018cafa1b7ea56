"""The one path that every record takes, whatever its format."""

import csv
import lzma
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from molscatter.chem.readers.fields import apply_fields
from molscatter.chem.readers.formats import entries_of, find_files, stem_of
from molscatter.chem.readers.plausibility import vetted
from molscatter.chem.readers.records import Entry, Record
from molscatter.errors import MolscatterError
from molscatter.molecules.declarations import UNDECLARED, Units
from molscatter.molecules.geometry import check_geometry
from molscatter.molecules.molecule import Molecule

if TYPE_CHECKING:
    from rdkit import Chem


def read_records(
    paths: Iterable[str | Path], smiles: Iterable[str] = (), units: Units = UNDECLARED
) -> Iterator[Record]:
    """Every record of the files and folders, then of `smiles`, in order and read as needed.

    A missing path raises at once. Any other fault comes back as a record with an error.
    """
    files, smiles = find_files(paths), list(smiles)
    if not files and not smiles:
        raise MolscatterError("no molecules were given; name a file or a folder, or use --smiles")
    return chain(*(_read_file(file, units) for file in files), _read_smiles(smiles, units))


def read_molecules(*paths: str | Path, units: Units = UNDECLARED) -> Iterator[Molecule]:
    """Like `read_records`, but the first bad record raises."""
    for record in read_records(paths, units=units):
        if record.error or record.molecule is None:
            raise MolscatterError(f"{record.where}: {record.error}")
        yield record.molecule


def from_smiles(text: str) -> Molecule:
    """The molecule that a SMILES string, perhaps followed by a name, gives in a file.

    Raises:
        MolscatterError: It is not valid, or no geometry can be built for it.
    """
    (record,) = _read_smiles([text], UNDECLARED)
    return _molecule_of(record)


def from_rdkit(graph: "Chem.Mol") -> Molecule:
    """The molecule that an RDKit molecule gives in an SDF file.

    A 3D conformer is kept, and gets the hydrogens that it lacks. Otherwise the geometry is built,
    as for its SMILES. Its name and its numeric properties come along.

    Raises:
        MolscatterError: It is not valid, or no geometry can be built for it.
    """
    from molscatter.chem.readers.connection_tables import rdkit_entry

    return _molecule_of(_record("", rdkit_entry(graph), UNDECLARED))


def _molecule_of(record: Record) -> Molecule:
    if record.molecule is None:
        raise MolscatterError(record.error)
    return record.molecule


def _read_file(file: Path, units: Units) -> Iterator[Record]:
    count, stem = 0, stem_of(file)
    try:
        for count, entry in enumerate(entries_of(file), 1):
            name = entry.name or (stem if count == 1 else f"{stem}#{count}")
            yield _record(str(file), entry._replace(name=name), units)
        if count:
            return
        error = "it holds no molecules"
    except UnicodeDecodeError:
        error = "it is not UTF-8 text; save it with the encoding UTF-8"
    except (OSError, EOFError, zlib.error, lzma.LZMAError, csv.Error) as cause:
        error = f"it cannot be read ({cause})"
    except MolscatterError as cause:
        error = str(cause)
    yield Record(str(file), f"after molecule {count}" if count else "", stem, error=error)


def _read_smiles(texts: list[str], units: Units) -> Iterator[Record]:
    for text in texts:
        from molscatter.chem.readers.smiles import smiles_entry

        yield _record("--smiles", smiles_entry("", text), units)


def _record(file: str, entry: Entry, declared: Units) -> Record:
    try:
        draft = entry.parse()
        molecule, length = apply_fields(draft, entry.name, declared)
        check_geometry(molecule)
        molecule = vetted(molecule, draft, length)
    except MolscatterError as cause:
        return Record(file, entry.position, entry.name, error=str(cause))
    error = "; ".join(draft.faults)
    return Record(
        file,
        entry.position,
        entry.name,
        molecule,
        error,
        tuple(draft.notes),
        draft.quantities,
        draft.is_built,
        draft.volume,
    )
