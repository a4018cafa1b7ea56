"""Several presets and models, measured on the same folds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np

from molscatter.errors import MolscatterError
from molscatter.molecules.property_name import PropertyName
from molscatter.molecules.quantity import ATOMIZATION_ENERGY
from molscatter.steps.bases import label_base, resolve_base, resolve_target
from molscatter.steps.densities import is_density
from molscatter.steps.label_changes import label_changes
from molscatter.steps.runs import RunRecord, TrainingRequest, evaluation_of
from molscatter.steps.train import check_training, train
from molscatter.storage.records import Run
from molscatter.storage.store import Store

if TYPE_CHECKING:
    from matplotlib.figure import Figure

USUAL = ("readout", "readout:sparse", "kymatio-qm7:sparse", "fourier:sparse", "coulomb")
SPLITS_SEARCHED = 5  # each costs a read of its runs, and only `undo` brings old labels back

type Curve = list[tuple[int, float]]


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """One preset, model and base, on the molecules that all the candidates were tested on."""

    name: str
    mae: float
    rmse: float
    tested: int
    unit: str
    terms: int | None
    seconds_to_predict: float
    learning_curve: Curve
    terms_curve: Curve

    @property
    def curves(self) -> dict[str, Curve]:
        """The MAE on the first fold, by what it is plotted against."""
        return {"training molecules": self.learning_curve, "terms": self.terms_curve}


@dataclass(frozen=True)
class Comparison:
    """What the report shows of earlier comparisons."""

    candidates: list[Candidate]
    outdated: str | None = None
    """If there are none because the labels have changed, the time of the last comparison."""


def compare(
    store: Store,
    candidates: Sequence[str] = USUAL,
    *,
    target: str = ATOMIZATION_ENERGY,
    folds: int | str | None = None,
) -> list[Candidate]:
    """Each candidate is `PRESET[:MODEL[:DELTA]]`. The runs are kept, but none is made current."""
    if str(folds) == "0":
        raise MolscatterError("a comparison needs held-out molecules, so --folds cannot be 0")
    if is_density(target):
        raise MolscatterError("only the operator learns densities, so there is nothing to compare")
    requests = [_request(text, target, folds) for text in candidates]
    for request in requests:
        check_training(request)
    deltas = sorted({request.delta for request in requests if request.delta})
    known = resolve_target(store.require_molecules(), target, deltas=deltas)
    requests = [replace(request, target=known.qualified) for request in requests]
    with_bases = []
    for delta in deltas:
        label_base(store, known, delta, store.values(known.qualified)[0], forces=False)
        with_bases.append(store.values(resolve_base(store, known, delta).qualified)[0])
    ids = reduce(np.intersect1d, with_bases) if with_bases else None
    results = [train(store, **vars(request), ids=ids, promote=False) for request in requests]
    return _candidates([result.stored() for result in results])


def latest_comparison(store: Store, runs: Sequence[Run]) -> Comparison:
    """Of the last split that several candidates share, and whose labels the store still has.

    Args:
        store: Its labels decide what is out of date.
        runs: Those of one target, oldest first.
    """
    by_split: dict[str, list[Run]] = {}
    names: dict[str, set[str]] = {}
    for run in runs:
        record = RunRecord.of(run)
        if record.split:
            by_split[record.split] = [*by_split.pop(record.split, []), run]  # the latest comes last
            names.setdefault(record.split, set()).add(_name(record))
    shared = [same for split, same in by_split.items() if len(names[split]) > 1]
    for same in reversed(shared[-SPLITS_SEARCHED:]):
        valid = [run for run in same if not label_changes(store, run)]
        candidates = _candidates(valid) if valid else []
        if len(candidates) > 1:
            return Comparison(candidates)
    if shared and label_changes(store, shared[-1][-1]):
        return Comparison([], outdated=shared[-1][-1].time)
    return Comparison([])


def picture(candidates: Sequence[Candidate]) -> "Figure":
    from molscatter.reports.pictures import curves

    panels = {
        against: {candidate.name: candidate.curves[against] for candidate in candidates}
        for against in candidates[0].curves
    }
    unit = candidates[0].unit
    return curves(panels, f"MAE ({unit})" if unit else "MAE")


def _request(text: str, target: str, folds: int | str | None) -> TrainingRequest:
    preset, model, delta = f"{text}::".split(":")[:3]
    return TrainingRequest(
        target=target,
        preset=preset or None,
        model=model or None,
        delta=delta or None,
        folds=folds,
        smiles=False,
        from_scratch=True,  # `organic` would hide how the features differ
    )


def _candidates(runs: Sequence[Run]) -> list[Candidate]:
    """One for each preset, model and base, from its last run."""
    tested = {}
    for run in runs:
        record, evaluation = RunRecord.of(run), evaluation_of(run)
        if evaluation:
            tested[_name(record)] = record, evaluation
    shared = reduce(np.intersect1d, (evaluation.ids for _, evaluation in tested.values()))
    if not len(shared):
        return []
    candidates = []
    for name, (record, evaluation) in tested.items():
        errors = evaluation.errors[np.isin(evaluation.ids, shared)]
        candidate = Candidate(
            name=name,
            mae=float(np.abs(errors).mean()),
            rmse=float(np.sqrt(np.mean(errors**2))),
            tested=len(errors),
            unit=record.unit,
            terms=record.terms,
            seconds_to_predict=record.seconds_to_predict or 0.0,
            learning_curve=evaluation.learning_curve,
            terms_curve=evaluation.terms_curve,
        )
        candidates.append(candidate)
    return candidates


def _name(record: RunRecord) -> str:
    name = f"{record.preset}:{record.model}"
    if record.started_from:
        return f"{name}:{record.started_from}"
    if not record.request.delta:
        return name
    base = PropertyName.parse(record.request.delta)
    same_column = base.column == PropertyName.parse(record.request.target).column
    return f"{name}:{base.source if same_column else base}"
