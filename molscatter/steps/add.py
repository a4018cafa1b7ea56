"""Import molecules and their properties."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from molscatter.chem.dft.sampled import with_fitted_densities
from molscatter.chem.readers import Record, Remarks, Units, read_records
from molscatter.chem.readers.formats import find_files
from molscatter.chem.readers.replicates import Replicates
from molscatter.density import DENSITY
from molscatter.errors import MolscatterError, unknown
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.quantity import Quantity
from molscatter.molecules.tally import Tally
from molscatter.output.progress import console, progress_bar, say
from molscatter.storage.records import Added
from molscatter.storage.store import Store


@dataclass(frozen=True)
class Imported:
    added: Added
    rejected: int
    """Bad records, each of which has been named on stderr."""
    properties: Counter[str]
    """How many of the good records have each property."""

    @property
    def is_complete(self) -> bool:
        return not self.rejected and not self.added.conflicts


def add(
    store: Store,
    paths: Sequence[str | Path],
    smiles: Iterable[str] = (),
    units: Units | None = None,
    source: str | None = None,
    *,
    replace: bool = False,
) -> Imported:
    """Store the good records, in one transaction. With none, it raises and stores nothing."""
    declared, remarks, replicates = units or Units(), Remarks(), Replicates()
    counts: Counter[str] = Counter()
    tally = Tally()

    def good(records: Iterator[Record]) -> Iterator[Molecule]:
        with progress_bar("reading", None if console.is_terminal else 0) as advance:
            for record in records:
                advance(1)
                molecule, error = record.molecule, record.error
                try:
                    if molecule:
                        tally.add(molecule, record.quantities)
                except MolscatterError as cause:
                    error = error or str(cause)
                if error or molecule is None:
                    remarks.reject(record, error)
                    continue
                remarks.accept(record)
                arrays = {"forces": molecule.forces or None, DENSITY: molecule.density}
                counts.update([*molecule.properties, *(k for k in arrays if arrays[k] is not None)])
                yield replicates.kept_apart(record, molecule)
        if remarks.rejected < remarks.records:
            for note in tally.finish():
                say(f"note: {note}")
            _check_declarations(declared, counts, tally.quantities)
        remarks.finish()

    files = find_files(paths)
    # The first input names the source, so a folder comes before its files.
    inputs = [*map(Path, paths), *files]
    records = with_fitted_densities(read_records(files, smiles, declared))
    added = store.add(
        good(records), files=inputs, source=source, quantities=tally.quantities, replace=replace
    )
    for conflict in added.conflicts:
        say(
            f"conflict: {conflict.molecule} already has {conflict.column} = {conflict.stored:.10g} "
            f"from {conflict.source}; {conflict.offered:.10g} was not stored"
        )
    for conflict in added.disagreements[:10]:
        say(
            f"conflict: {conflict.molecule} has {conflict.column} = {conflict.stored:.10g} from "
            f"{conflict.source}, and now {conflict.offered:.10g} from {added.source}; both are kept"
        )
    if (more := len(added.disagreements) - 10) > 0:
        say(f"conflict: {more} more values differ from another source's; all are kept")
    return Imported(added, remarks.rejected, counts)


def _check_declarations(
    declared: Units, found: Counter[str], converted: dict[str, Quantity]
) -> None:
    """A unit that applied to nothing means that some values would be stored unconverted."""
    for column, _ in declared.columns:
        if column not in found:
            raise unknown("property in --energy-unit", column, found or ["(the input has none)"])
    if (
        declared.energy
        and found
        and not any(q.unit for q in converted.values())
        and "forces" not in found
    ):
        raise MolscatterError(
            f"--energy-unit covers properties with 'energy' in their name, and the input has only "
            f"{', '.join(found)}; write --energy-unit PROPERTY={declared.energy}"
        )
