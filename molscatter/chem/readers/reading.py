"""The one path that every record takes, whatever its format."""

import csv
import lzma
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from molscatter.chem.readers.fields import Settled, apply_fields, value_faults
from molscatter.chem.readers.formats import entries_of, find_files, stem_of
from molscatter.chem.readers.plausibility import Scans, check_electrons, check_structure
from molscatter.chem.readers.records import Draft, Entry, Record
from molscatter.chem.readers.screening import are_ordinary
from molscatter.errors import MolscatterError
from molscatter.molecules.batches import batches_by_atoms
from molscatter.molecules.declarations import UNDECLARED, Units
from molscatter.molecules.geometry import check_geometry
from molscatter.molecules.molecule import Molecule

if TYPE_CHECKING:
    from rdkit import Chem

BATCH_ATOMS = 20_000  # geometries are screened this many atoms at a time


class _Parsed(NamedTuple):
    """A record whose geometry is yet to be checked."""

    file: str
    position: str
    draft: Draft
    settled: Settled


def read_records(
    paths: Iterable[str | Path],
    smiles: Iterable[str] = (),
    units: Units = UNDECLARED,
    *,
    add_hydrogens: bool = False,
) -> Iterator[Record]:
    """Every record of the input, in order and read as needed.

    Args:
        paths: Files and folders.
        smiles: SMILES strings, each perhaps followed by a name. They come after the files.
        units: What is declared about the input's units and keys.
        add_hydrogens: Whether to guess the hydrogens of bare coordinates, or to refuse those.

    Raises:
        MolscatterError: A path is missing. Any other fault comes back as a record with an error.
    """
    files, smiles = find_files(paths), list(smiles)
    if not files and not smiles:
        raise MolscatterError("no molecules were given; name a file or a folder, or use --smiles")
    parsed = chain.from_iterable(_parse_file(file, units) for file in files)
    return _checked(chain(parsed, _parse_smiles(smiles, units)), add_hydrogens=add_hydrogens)


def read_molecules(
    *paths: str | Path, units: Units = UNDECLARED, add_hydrogens: bool = False
) -> Iterator[Molecule]:
    """Like `read_records`, but the first bad record raises `MolscatterError`."""
    for record in read_records(paths, units=units, add_hydrogens=add_hydrogens):
        if record.error or record.molecule is None:
            raise MolscatterError(f"{record.where}: {record.error}")
        yield record.molecule


def from_smiles(text: str) -> Molecule:
    """The molecule that a SMILES string, perhaps followed by a name, gives in a file.

    Raises:
        MolscatterError: It is not valid, or no geometry can be built for it.
    """
    return _only_molecule(_parse_smiles([text], UNDECLARED))


def from_rdkit(graph: "Chem.Mol") -> Molecule:
    """The molecule that an RDKit molecule gives in an SDF file.

    A 3D conformer is kept, and gets the hydrogens that it lacks. Otherwise the geometry is built,
    as for its SMILES. Its name and its numeric properties come along.

    Raises:
        MolscatterError: It is not valid, or no geometry can be built for it.
    """
    from molscatter.chem.readers.formats.sdf import rdkit_entry

    return _only_molecule([_parse("", rdkit_entry(graph), UNDECLARED)])


def _only_molecule(parsed: Iterable[_Parsed | Record]) -> Molecule:
    (record,) = _checked(parsed, add_hydrogens=False)
    if record.molecule is None:
        raise MolscatterError(record.error)
    return record.molecule


def _parse_file(file: Path, units: Units) -> Iterator[_Parsed | Record]:
    count, path, stem = 0, str(file), stem_of(file)
    try:
        for count, entry in enumerate(entries_of(file), 1):
            if not entry.name:
                entry = entry._replace(name=stem if count == 1 else f"{stem}#{count}")
            yield _parse(path, entry, units)
        if count:
            return
        error = "it holds no molecules"
    except (OSError, EOFError, zlib.error, lzma.LZMAError, csv.Error) as cause:
        error = f"it cannot be read ({cause})"
    except MolscatterError as cause:
        error = str(cause)
    yield Record(path, f"after molecule {count}" if count else "", stem, error=error)


def _parse_smiles(texts: list[str], units: Units) -> Iterator[_Parsed | Record]:
    for text in texts:
        from molscatter.chem.readers.formats.smiles import smiles_entry  # RDKit is slow to import

        yield _parse("--smiles", smiles_entry("", text), units)


def _parse(file: str, entry: Entry, declared: Units) -> _Parsed | Record:
    try:
        draft = entry.parse()
        return _Parsed(file, entry.position, draft, apply_fields(draft, entry.name, declared))
    except MolscatterError as cause:
        return Record(file, entry.position, entry.name, error=str(cause))


def _checked(items: Iterable[_Parsed | Record], *, add_hydrogens: bool) -> Iterator[Record]:
    scans = Scans()
    for batch in batches_by_atoms(items, BATCH_ATOMS, size=_weight):
        parsed = [item for item in batch if isinstance(item, _Parsed)]
        ordinary = are_ordinary([item.settled.molecule for item in parsed])
        scans.survey((item.file, item.settled.molecule) for item in parsed)
        verdicts = iter(ordinary)
        for item in batch:
            if isinstance(item, Record):
                yield item
                continue
            try:
                yield _record(item, scans, is_ordinary=next(verdicts), add_hydrogens=add_hydrogens)
            except MolscatterError as cause:
                yield Record(item.file, item.position, item.settled.molecule.name, error=str(cause))


def _weight(item: _Parsed | Record) -> int:
    """In atoms. What is large or slow to make is handed on at once."""
    if isinstance(item, Record):
        return 20
    if item.draft.volume or item.draft.is_built:
        return BATCH_ATOMS
    return len(item.settled.molecule.numbers) + len(item.draft.fields) + 1


def _record(item: _Parsed, scans: Scans, *, is_ordinary: bool, add_hydrogens: bool) -> Record:
    draft, settled = item.draft, item.settled
    molecule = settled.molecule
    if not is_ordinary:
        check_geometry(molecule)
    if settled.smiles:
        from molscatter.chem.readers.agreement import with_smiles  # RDKit is slow to import

        molecule = with_smiles(settled, draft, add_hydrogens=add_hydrogens)
    if not (is_ordinary or draft.is_built or settled.is_exported):
        molecule = check_structure(
            molecule,
            draft,
            length_unit=settled.columns.length,
            scan=scans.of(item.file, molecule),
            add_hydrogens=add_hydrogens,
        )
    if not draft.is_built and not draft.volume:
        check_electrons(molecule, draft)
    return Record(
        file=item.file,
        position=item.position,
        name=molecule.name,
        molecule=molecule,
        error="; ".join(draft.faults + value_faults(molecule)),
        notes=tuple(draft.notes),
        value_notes=tuple(draft.value_notes),
        quantities=settled.columns.quantities,
        declarations=settled.declarations,
        is_built=draft.is_built,
        volume=draft.volume,
    )
