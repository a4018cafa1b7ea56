"""Predict for a stream of records, with one row for each."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from molscatter.chem.readers import Record, Remarks
from molscatter.errors import MolscatterError

if TYPE_CHECKING:
    from molscatter.models.densities.model import DensityModel
    from molscatter.models.model import Model
    from molscatter.models.preparation import Preparation

BATCH_ATOMS = 20_000


class Row(NamedTuple):
    name: str
    prediction: float | None = None
    lower: float | None = None
    upper: float | None = None
    """With `lower`, the 90% interval."""
    unfamiliar: bool | None = None
    note: str = ""
    error: str = ""


def predict(model: "Model", records: Iterable[Record], remarks: Remarks) -> Iterator[Row]:
    """The rows in the records' order. One that gets no prediction has its cause in `error`."""
    for batch in _batches(admitted(model, record) for record in records):
        if model.preparation:
            batch = _completed(model, batch)
        molecules = [record.molecule for record in batch if record.molecule]
        results: Iterator[tuple[float, float, bool]] = iter(())
        if molecules:
            found = model.assess(molecules)
            columns = found.value.tolist(), found.half_width.tolist(), found.unfamiliar.tolist()
            results = zip(*columns, strict=True)
        for record in batch:
            if record.molecule is None:
                remarks.reject(record, record.error)
                yield Row(record.name, error=record.error)
                continue
            value, half_width, unfamiliar = next(results)
            if unfamiliar:
                doubt = "unlike the training set, so its error may exceed the interval"
                record = replace(record, notes=(*record.notes, doubt))
            remarks.accept(record)
            lower, upper = value - half_width, value + half_width
            yield Row(record.name, value, lower, upper, unfamiliar, "; ".join(record.notes))
    remarks.finish()


def _completed(model: "Model", batch: list[Record]) -> list[Record]:
    """So that a calculation that fails costs one row."""
    needs = model.preparation
    batch = [_with_usable_inputs(needs, record) for record in batch]
    results = iter(needs.completed([r.molecule for r in batch if r.molecule]))
    return [
        replace(record, molecule=None, error=str(result))
        if isinstance(result := record.molecule and next(results), MolscatterError)
        else replace(record, molecule=result)
        for record in batch
    ]


def _with_usable_inputs(needs: "Preparation", record: Record) -> Record:
    if record.molecule is None:
        return record
    for name in {needs.base, needs.column}.intersection(record.molecule.properties):
        if needs.unit == "kcal/mol" and name not in record.units:
            cause = f"the unit of {name} is unknown; declare it with --energy-unit, as for `add`"
            return replace(record, molecule=None, error=cause)
    if needs.method:  # a cube's density is by another method than the model's
        return replace(record, molecule=replace(record.molecule, density=None))
    return record


def admitted(model: "Model | DensityModel", record: Record) -> Record:
    if record.molecule is None:
        return record
    try:
        model.check(record.molecule)
    except MolscatterError as error:
        return replace(record, molecule=None, error=str(error))
    if (origin := record.molecule.geometry) in model.geometries:
        return record
    trained = ", ".join(sorted(model.geometries))
    note = f"its geometry ({origin}) was not made as the training set's were ({trained})"
    return replace(record, notes=(*record.notes, f"{note}, which adds error"))


def _batches(records: Iterable[Record]) -> Iterator[list[Record]]:
    batch, atoms = [], 0
    for record in records:
        batch.append(record)
        atoms += len(record.molecule.numbers) if record.molecule else 1
        if atoms >= BATCH_ATOMS:
            yield batch
            batch, atoms = [], 0
    yield batch
