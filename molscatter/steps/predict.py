"""Predict for a stream of records, with one row for each."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from molscatter.chem.readers import Record, Remarks
from molscatter.errors import MolscatterError
from molscatter.models.model import Answer, Model
from molscatter.molecules.batches import batches_by_atoms

BATCH_ATOMS = 20_000


class Row(NamedTuple):
    """A line of the CSV. `lower` and `upper` are the ends of the 90% interval."""

    name: str
    prediction: float | None = None
    lower: float | None = None
    upper: float | None = None
    unfamiliar: bool | None = None
    note: str = ""
    error: str = ""


def predict(model: Model, records: Iterable[Record], remarks: Remarks) -> Iterator[Row]:
    """The rows in the records' order. One that gets no prediction has its cause in `error`."""
    checked = (_with_usable_inputs(model, record.checked(model.check)) for record in records)
    for batch in batches_by_atoms(checked, BATCH_ATOMS, lambda record: record.size):
        answers = iter(model.answers([record.molecule for record in batch if record.molecule]))
        for record in batch:
            answer = next(answers) if record.molecule else MolscatterError(record.error)
            yield _row(_with_origin_noted(model, record), answer, remarks)
    remarks.finish()


def _with_usable_inputs(model: Model, record: Record) -> Record:
    molecule = record.molecule
    if molecule and model.base:
        declared = [name for name, quantity in record.quantities.items() if quantity.unit]
        try:
            model.base.check_units(molecule, declared)
        except MolscatterError as error:
            return replace(record, molecule=None, error=str(error))
    if molecule and model.densities and model.densities.method:
        # A cube's density is by another method than the model's.
        return replace(record, molecule=replace(molecule, density=None))
    return record


def _with_origin_noted(model: Model, record: Record) -> Record:
    if not record.molecule:
        return record
    note = model.geometries.remark(record.molecule)
    if model.model_for(record.molecule).geometries.needs_relaxing(record.molecule):
        note = "relaxed to its lowest conformer"
    return replace(record, notes=(*record.notes, note)) if note else record


def _row(record: Record, answer: Answer | MolscatterError, remarks: Remarks) -> Row:
    if isinstance(answer, MolscatterError):
        remarks.reject(record, str(answer))
        return Row(record.name, error=str(answer))
    notes = list(record.notes)
    if answer.doubt:
        notes.append(answer.doubt)
        # One line on stderr for them all, whichever atom is at fault.
        record = replace(record, notes=(*record.notes, "unfamiliar: outside the model's domain"))
    remarks.accept(record)
    return Row(
        name=record.name,
        prediction=answer.value,
        lower=answer.value - answer.half_width,
        upper=answer.value + answer.half_width,
        unfamiliar=bool(answer.doubt),
        note="; ".join(notes),
    )
