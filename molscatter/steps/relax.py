"""Relax a stream of records, and write the minima as extended XYZ."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from molscatter.chem.readers import Record, Remarks
from molscatter.errors import MolscatterError
from molscatter.models.minima.surface import BATCH_ATOMS
from molscatter.models.model import Model
from molscatter.models.relaxing import Minimum, check_relaxable, minima
from molscatter.molecules.batches import batches_by_atoms
from molscatter.molecules.columns import CHECKSUM, is_in_ev_for_ase
from molscatter.molecules.extxyz import frame, listing, quoted
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.property_name import PropertyName
from molscatter.molecules.quantity import ATOMIZATION_ENERGY, ENERGY_UNIT, Quantity
from molscatter.molecules.units import KCAL_PER_EV
from molscatter.output.files import check_output, replacing
from molscatter.output.progress import console, progress_bar
from molscatter.output.seals import BLANK, is_sealed, seal

SUFFIXES = (".extxyz", ".xyz")


def check_destination(out: Path, *, force: bool) -> None:
    """Refuse, before any work, a file that `relax` cannot or may not write."""
    if out.suffix.lower() not in SUFFIXES:
        raise MolscatterError(f"cannot write {out}: the name must end in {' or '.join(SUFFIXES)}")
    check_output(out, force=force, is_ours=partial(is_sealed, line=1))


def relax(model: Model, records: Iterable[Record], out: Path, remarks: Remarks) -> int:
    """Writes a frame for each record that can be relaxed, in order, and returns their number."""
    count = 0
    total = None if console.is_terminal else 0  # a log has no use for a bar without an end
    with replacing(out) as draft, progress_bar("relaxing", total) as advance:
        with draft.open("w", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
            results = streamed(records, partial(check_relaxable, model), partial(minima, model))
            for record, minimum in results:
                advance(1)
                if isinstance(minimum, MolscatterError):
                    remarks.reject(record, str(minimum))
                    continue
                remarks.accept(replace(record, notes=(*record.notes, *kinds_of_notes(minimum))))
                text = _frame(model, record, minimum)
                if not count:
                    size, comment, atoms = text.split("\n", 2)
                    text = f"{size}\n{comment} {CHECKSUM}=x{BLANK}\n{atoms}"  # x: it is no number
                file.write(text)
                count += 1
        remarks.finish()
        seal(draft, line=1)
    return count


def streamed[Result](
    records: Iterable[Record],
    check: Callable[[Molecule], None],
    compute: Callable[[Sequence[Molecule]], Sequence[Result | MolscatterError]],
) -> Iterator[tuple[Record, Result | MolscatterError]]:
    """Each record with its result. The molecules that pass `check` are computed in batches."""
    checked = (record.checked(check) for record in records)
    for batch in batches_by_atoms(checked, BATCH_ATOMS, lambda record: record.size):
        results = iter(compute([record.molecule for record in batch if record.molecule]))
        for record in batch:
            yield record, next(results) if record.molecule else MolscatterError(record.error)


def kinds_of_notes(minimum: Minimum) -> list[str]:
    """Without their details, so that stderr has one line for all the molecules of a kind."""
    notes = [
        minimum.fault,
        minimum.reaction and "bonds formed or broke as it relaxed",
        minimum.answer.doubt and "unfamiliar: outside the model's domain",
    ]
    return [note for note in notes if note]


def _frame(model: Model, record: Record, minimum: Minimum) -> str:
    values = {"energy": minimum.answer.value}
    if PropertyName.parse(model.target.name).column == ATOMIZATION_ENERGY:
        values[ATOMIZATION_ENERGY] = minimum.answer.value
    quantities = dict.fromkeys(values, Quantity(ENERGY_UNIT, is_energy=True))
    fields = [
        f"{name}={value / KCAL_PER_EV if is_in_ev_for_ase(name) else value}"
        for name, value in values.items()
    ]
    if math.isfinite(minimum.answer.half_width):
        quantities["half_width"] = Quantity(ENERGY_UNIT)
        fields.append(f"half_width={minimum.answer.half_width}")
    fields += [f"{name}={'T' if flag else 'F'}" for name, flag in minimum.flags.items()]
    if notes := [*record.notes, *minimum.notes]:
        fields.append(f"note={quoted('; '.join(notes))}")
    return frame(replace(minimum.molecule, name=record.name), [*fields, listing(quantities)])
