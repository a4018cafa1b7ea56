"""Training one round's model, which the test set measures in place of folds."""

from dataclasses import replace

import numpy as np

from molscatter.features.engine import compute_features
from molscatter.models.arrays import Floats, least_squares
from molscatter.models.model import Model
from molscatter.models.validation.evaluation import Evaluation
from molscatter.models.validation.importance import importance
from molscatter.steps import runs
from molscatter.steps.active.errors import Errors
from molscatter.steps.active.rehearsal import from_start
from molscatter.steps.runs import RunRecord, Trained, TrainingRequest
from molscatter.steps.train import name_suspects
from molscatter.steps.train_property import PropertyTraining
from molscatter.storage.records import DamageError, Ids, Run
from molscatter.storage.store import Store

ATTRIBUTED = 100  # molecules, for the shares of channels and scales


def train_candidate(store: Store, request: TrainingRequest, *, ids: Ids, test: Ids) -> Run:
    """A stored run on `ids`, which is not made current. Folds are used only if they were asked."""
    training = PropertyTraining(store, replace(request, folds=request.folds or 0), ids)
    key = runs.run_key(training.key, test, store.values_of(request.target, test))
    if run := store.run(key):
        return run
    trained = training.run()
    record = replace(trained.record, request=replace(training.request, folds=request.folds))
    trained = replace(trained, key=key, record=record)
    if record.scores is None:
        trained = _with_test(store, trained, test)
    result = runs.keep(store, trained, out=None)
    name_suspects(result)
    return result.stored()


def _with_test(store: Store, trained: Trained, test: Ids) -> Trained:
    model, record = trained.model, trained.record
    assert isinstance(model, Model)
    errors = Errors.of(model, store, record.request.target, test)
    if errors.mae is None:
        return trained
    answered = np.isfinite(errors.values)
    ids = test[answered]
    reference = store.values_of(record.request.target, ids)
    sample, predictor = list(store.molecules(ids[:ATTRIBUTED])), model.predictor
    evaluation = Evaluation(
        ids=ids,
        reference=reference,
        predicted=reference + errors.values[answered],
        baseline=_from_composition(store, model, record.request, trained.arrays["ids"], ids),
        half_width=errors.half_width[answered],
        learning_curve=[*_earlier_curve(store, record), (record.n, errors.mae)],
        importance=importance(
            predictor,
            compute_features(predictor.descriptor, sample, dtype=np.float64)
            if predictor.kind.takes_features
            else sample,
        ),
    )
    record = replace(
        record,
        folds=1,
        tested=len(ids),
        scores=evaluation.scores(),
        force_mae=errors.force_mae,
        scratch_mae=None,  # it is of the chosen molecules, which are harder than the test set
        curves=runs.evaluation_curves(evaluation),
    )
    arrays = {**trained.arrays, **runs.evaluation_arrays(evaluation)}
    return replace(trained, record=record, arrays=arrays)


def _from_composition(
    store: Store, model: Model, request: TrainingRequest, training: Ids, test: Ids
) -> Floats:
    """Predictions from the counts of the elements, and the base if there is one."""
    ids = np.concatenate([training, test])
    molecules = list(store.molecules(ids))
    columns = model.composition.columns(molecules) / model.target.scales(molecules)[:, None]
    bases = store.values_of(request.delta, ids) if request.delta else from_start(model, molecules)
    differences = store.values_of(request.target, ids) - bases
    weights = least_squares(columns[: len(training)], differences[: len(training)])
    return (columns @ weights + bases)[len(training) :]


def learning_curve(record: RunRecord) -> list[tuple[int, float]]:
    """(training molecules, MAE); empty for a run that tested nothing."""
    return [(n, mae) for curves in record.curves for n, mae in curves["learning_curve"]]


def _earlier_curve(store: Store, record: RunRecord) -> list[tuple[int, float]]:
    """Each round adds its point to the curve of the last run with the same settings."""
    for run in reversed(store.runs()):
        try:
            earlier = RunRecord.of(run)
        except DamageError:
            continue
        if earlier.request == record.request and earlier.curves:
            return [(n, mae) for n, mae in learning_curve(earlier) if n < record.n]
    return []
