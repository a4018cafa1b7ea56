"""Import molecules and their properties.

The whole input is read and checked first. The store is locked only while it is written.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from molscatter.chem.dft.sampled import with_fitted_densities
from molscatter.chem.readers import Record, Remarks, Units, read_records
from molscatter.chem.readers.formats import find_files, passed_over
from molscatter.chem.readers.replicates import Replicates
from molscatter.density import DENSITY
from molscatter.errors import MolscatterError, unknown
from molscatter.molecules.batches import batches_by_atoms
from molscatter.molecules.bonds import graph_keys
from molscatter.molecules.geometry import count_atoms
from molscatter.molecules.molecule import Molecule, ids_of
from molscatter.molecules.spool import spooled
from molscatter.molecules.tally import Tally
from molscatter.output.progress import console, progress_bar, say
from molscatter.storage.records import Added
from molscatter.storage.store import Store

BATCH_ATOMS = 50_000
NAMED = 10  # of each kind of thing that there may be thousands of


@dataclass(frozen=True)
class Imported:
    """What `add` did."""

    added: Added
    rejected: int
    """Bad records, each of which has been named on stderr."""
    properties: Counter[str]
    """How many of the good records have each property."""

    @property
    def is_complete(self) -> bool:
        """Whether every record and every value went in."""
        return not self.rejected and not self.added.conflicts


@dataclass
class _Reading:
    """What has been learned of the input."""

    remarks: Remarks = field(default_factory=Remarks)
    tally: Tally = field(default_factory=Tally)
    counts: Counter[str] = field(default_factory=Counter)
    declarations: set[str] = field(default_factory=set)
    """The keys that the user's declarations have met."""
    has_forces: bool = False


def add(
    store: Store,
    paths: Sequence[str | Path],
    smiles: Iterable[str] = (),
    units: Units | None = None,
    source: str | None = None,
    *,
    replace: bool = False,
    add_hydrogens: bool = False,
) -> Imported:
    """Store the good records of the input in one transaction, and name the bad ones on stderr.

    Args:
        store: It is made if it does not exist.
        paths: Files and folders.
        smiles: SMILES strings, each perhaps followed by a name.
        units: What is declared about the input's units and keys.
        source: The name that the values are kept under. By default it is the first path's.
        replace: Whether a value that differs from the source's stored one takes its place.
        add_hydrogens: Whether to guess the hydrogens of bare coordinates, or to refuse those.

    Raises:
        MolscatterError: No record is good, or a declaration fits none. Nothing is stored.
    """
    declared, reading, files = units or Units(), _Reading(), find_files(paths)
    records = read_records(files, smiles, declared, add_hydrogens=add_hydrogens)
    molecules = _good_molecules(with_fitted_densities(records), reading)
    graphs: dict[int, int] = {}
    waiting = spooled(_noting_graphs(molecules, graphs), count_atoms)
    _finish(reading, declared, passed_over(paths))
    added = store.add(
        waiting,
        files=[*map(Path, paths), *files],  # the first names the source, so folders lead
        source=source,
        quantities=reading.tally.quantities,
        graphs=graphs,
        replace=replace,
    )
    _report(added)
    return Imported(added, reading.remarks.rejected, reading.counts)


def _noting_graphs(molecules: Iterable[Molecule], graphs: dict[int, int]) -> Iterator[Molecule]:
    for batch in batches_by_atoms(molecules, BATCH_ATOMS, size=count_atoms):
        graphs.update(zip(ids_of(batch), graph_keys(batch), strict=True))
        yield from batch


def _good_molecules(records: Iterable[Record], reading: _Reading) -> Iterator[Molecule]:
    replicates, is_shown = Replicates(), console.is_terminal
    with progress_bar("reading", None if is_shown else 0) as advance:
        for record in records:
            if is_shown:
                advance(1)
            reading.declarations.update(record.declarations)
            molecule, error = record.molecule, record.error
            try:
                if molecule:
                    reading.tally.add(molecule, record.quantities)
            except MolscatterError as cause:
                error = error or str(cause)
            if error or molecule is None:
                reading.remarks.reject(record, error)
                continue
            reading.remarks.accept(record, with_values=True)
            reading.has_forces |= bool(molecule.forces)
            for name in (*molecule.properties, *molecule.forces):
                reading.counts[name] += 1
            if molecule.density:
                reading.counts[DENSITY] += 1
            yield replicates.kept_apart(record, molecule)


def _finish(reading: _Reading, declared: Units, others: list[Path]) -> None:
    """Raises if the input as a whole is at fault, and else prints the notes."""
    notes = []
    if reading.remarks.rejected < reading.remarks.records:
        notes = reading.tally.finish()
        _check_declarations(declared, reading)
    reading.remarks.finish()
    if others:
        names = ", ".join(file.name for file in others[:NAMED])
        more = f" and {len(others) - NAMED} more" if len(others) > NAMED else ""
        notes.append(f"left out: {names}{more}; a folder gives only files of the text formats")
    for note in notes:
        say(f"note: {note}")


def _check_declarations(declared: Units, reading: _Reading) -> None:
    """A declaration that applied to nothing means that some values would be stored unconverted."""
    found = list(reading.counts) or ["(the input has none)"]
    for key, _ in declared.renamed:
        if key not in reading.declarations:
            raise unknown("key in --map", key, found)
    for column, _ in declared.columns:
        if column not in reading.declarations:
            raise unknown("property in --energy-unit", column, found)
    has_energy = any(quantity.unit for quantity in reading.tally.quantities.values())
    if declared.energy and reading.counts and not has_energy and not reading.has_forces:
        raise MolscatterError(
            f"--energy-unit covers properties with 'energy' in their name, and the input has only "
            f"{', '.join(found)}; write --energy-unit PROPERTY={declared.energy}"
        )


def _report(added: Added) -> None:
    for conflict in added.conflicts:
        say(
            f"conflict: {conflict.molecule} already has {conflict.column} = {conflict.stored:.10g} "
            f"from {conflict.source}; {conflict.offered:.10g} was not stored"
        )
    if added.conflicts:
        say("note: to correct stored values, pass --replace")
    for conflict in added.disagreements[:NAMED]:
        say(
            f"conflict: {conflict.molecule} has {conflict.column} = {conflict.stored:.10g} from "
            f"{conflict.source}, and now {conflict.offered:.10g} from {added.source}; both are kept"
        )
    if len(added.disagreements) > NAMED:
        more = len(added.disagreements) - NAMED
        say(f"conflict: {more} more values differ from another source's; all are kept")
    if added.removed:
        say(
            f"note: left out: {added.removed} of the records, which were removed from the store; "
            "see `molscatter history`"
        )
