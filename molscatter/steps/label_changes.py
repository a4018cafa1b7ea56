"""Whether the store's labels are still those that a run was trained on."""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from molscatter.errors import MolscatterError
from molscatter.molecules.property_name import EVERY_SOURCE, PropertyName
from molscatter.steps.densities import is_density
from molscatter.steps.runs import RunRecord, TrainingRequest
from molscatter.storage.densities import density_source, read_densities, with_density
from molscatter.storage.records import DamageError, Ids, Run
from molscatter.storage.store import Store

type Floats = NDArray[np.float64]

# The names of a run's arrays. They are part of the store's format.
LABELLED = "labelled_ids"
VALUES = "label_values"
BASES = "label_bases"
FORCES = "label_forces"


@dataclass(frozen=True, kw_only=True)
class LabelChanges:
    """Numbers of molecules. False if all are 0."""

    added: int
    replaced: int
    removed: int

    def __bool__(self) -> bool:
        return any((self.added, self.replaced, self.removed))


def label_arrays(
    store: Store, request: TrainingRequest, ids: Ids, *, forces: bool = False
) -> dict[str, NDArray[Any]]:
    """What a run keeps of its labels, for `label_changes`.

    Args:
        store: Where the labels are.
        request: With the target and the base spelled `column@source`.
        ids: The molecules that it is trained on.
        forces: Whether it learns their forces.
    """
    arrays: dict[str, NDArray[Any]] = {
        LABELLED: labelled_ids(store, request.target),
        VALUES: _values(store, request.target, ids),
    }
    if request.delta:
        arrays[BASES] = _values(store, request.delta, ids)
    if forces:
        order = store.reading_order(ids)
        found = store.each_forces(request.target, ids[order])
        checksums = np.array([_checksum(() if own is None else own) for own in found])
        arrays[FORCES] = checksums[order.argsort()]
    return arrays


def label_changes(store: Store, run: Run) -> LabelChanges:
    """Since the training. Another base value, or other forces, make a label a replaced one."""
    request = RunRecord.of(run).request
    labelled, ids = labelled_ids(store, run.target), run.arrays["ids"]
    if LABELLED not in run.arrays:
        return _changes_by_history(store, run, labelled)
    is_kept = np.isin(ids, labelled)
    is_replaced = np.zeros(is_kept.sum(), bool)
    if is_kept.any():
        now = label_arrays(store, request, ids[is_kept], forces=FORCES in run.arrays)
        for name in now.keys() - {LABELLED}:
            is_replaced |= now[name] != run.arrays[name][is_kept]
    return LabelChanges(
        added=len(np.setdiff1d(labelled, run.arrays[LABELLED])),
        replaced=int(is_replaced.sum()),
        removed=len(np.setdiff1d(run.arrays[LABELLED], labelled)),
    )


def labelled_ids(store: Store, target: str) -> Ids:
    """The molecules that have a label. There are none once the whole property was removed."""
    try:
        if is_density(target):
            return with_density(store, density_source(store, PropertyName.parse(target).source))
        return store.values(target)[0]
    except DamageError:
        raise
    except MolscatterError:
        return np.empty(0, np.int64)


def _changes_by_history(store: Store, run: Run, labelled: Ids) -> LabelChanges:
    """For a run that kept only its ids. It is older than every change in the store's history."""
    record, ids = RunRecord.of(run), run.arrays["ids"]
    target = PropertyName.parse(run.target)
    touched = [
        changed.id
        for change in store.changes()
        if not change.undone
        for changed in store.changed_records(change.number)
        if changed.what == record.request.delta or _is_part(changed.what, target)
    ]
    added = np.setdiff1d(labelled, ids)
    if record.request.delta:  # it left out the molecules without a base value
        added = np.intersect1d(added, labelled_ids(store, record.request.delta))
    if (
        "requested_ids" in run.arrays or record.is_operator
    ):  # it left some out, without saying which
        added = added[:0]
    return LabelChanges(
        added=len(added),
        replaced=int(np.isin(np.intersect1d(ids, labelled), touched).sum()),
        removed=len(np.setdiff1d(ids, labelled)),
    )


def _is_part(name: str, target: PropertyName) -> bool:
    column, source = PropertyName.parse(name)
    return column == target.column and (target.source == EVERY_SOURCE or source in target.sources)


def _values(store: Store, name: str, ids: Ids) -> Floats:
    """A number for each molecule's value or density; NaN if the property was removed."""
    if is_density(name):
        code = density_source(store, PropertyName.parse(name).source)
        return np.array([_checksum(each.signature) for each in read_densities(store, code, ids)])
    if not len(labelled_ids(store, name)):
        return np.full(len(ids), np.nan)
    return store.values_of(name, ids)


def _checksum(array: ArrayLike) -> float:
    return float(zlib.crc32(np.asarray(array, "<f8").tobytes()))
