"""Measuring a kind of model on folds that it has not seen."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from molscatter.errors import MolscatterError
from molscatter.models.arrays import Floats, Rows, least_squares
from molscatter.models.model import Model, base_values
from molscatter.models.training.blueprint import Blueprint, Fitted, TrainingSet, fit_model
from molscatter.models.uncertainty import Uncertainty
from molscatter.models.validation.evaluation import Evaluation
from molscatter.models.validation.importance import importance
from molscatter.models.validation.splits import MIN_GROUPS, assign_folds, group_order
from molscatter.output.progress import say

CURVE_SHARES = (27, 9, 3)  # the learning curve fits one part in so many of the first fold's data
FORCES_TESTED = 200  # molecules of each fold
ATTRIBUTED = 1000  # molecules, for the shares of channels and scales


def cross_validate(
    blueprint: Blueprint, data: TrainingSet, tests: Sequence[Rows], *, ids: NDArray[np.int64]
) -> Evaluation:
    """Predict each set of rows from a model fitted to all the molecules outside its groups.

    Args:
        blueprint: The model to fit.
        data: All the molecules.
        tests: The rows of each test set.
        ids: (molecules,), by which the evaluation names them.
    """
    folds: list[Evaluation] = []
    for number, rows in enumerate(tests, start=1):
        training = data.take(np.flatnonzero(~np.isin(data.groups, data.groups[rows])))
        say(
            f"fold {number} of {len(tests)}: fitting {blueprint.model} to {len(training)} molecules"
        )
        model = fit_model(blueprint, training).model
        rows = rows[_covered(model, data.take(rows))]
        if not len(rows):
            continue
        test = data.take(rows)
        fold = Evaluation(
            ids=ids[rows],
            reference=test.values,
            predicted=predicted_for(model, test),
            baseline=_from_composition(model, training, test),
            half_width=model.uncertainty.assess(test.molecules).half_width,
            force_mae=_force_mae(model, test),
        )
        if not folds:
            whole = len(training), _mae(fold.predicted, test)
            fold = replace(
                fold,
                learning_curve=[*_learning_curve(blueprint, training, test), whole],
                terms_curve=_terms_curve(model, test),
                importance=importance(model.predictor, test.inputs[:ATTRIBUTED]),
            )
        folds.append(fold)
    if not folds:
        raise MolscatterError("no held-out molecule has only elements that its model saw")
    evaluation = Evaluation.joined(folds)
    skipped = sum(map(len, tests)) - len(evaluation.ids)
    if skipped:
        say(f"not tested: {skipped} molecules whose element, charge or spin no other fold has")
    return evaluation


def own_evaluation(fitted: Fitted, data: TrainingSet, *, ids: NDArray[np.int64]) -> Evaluation:
    """From the molecules that a network held out of its first stage, with no further fit."""
    is_held = ~np.isnan(fitted.residuals)
    rows, model = np.flatnonzero(is_held), fitted.model
    training, test = data.take(np.flatnonzero(~is_held)), data.take(rows)
    # Each half gets its intervals from the other, so that their coverage is a real test.
    half_width, halves = np.full(len(rows), np.inf), assign_folds(test.groups, 2)
    for half in np.unique(halves):
        others = np.setdiff1d(np.arange(len(data)), rows[halves == half])
        known = data.take(others)
        uncertainty = Uncertainty.fit(
            known.molecules, groups=known.groups, residuals=fitted.residuals[others]
        )
        own = test.take(np.flatnonzero(halves == half))
        half_width[halves == half] = uncertainty.assess(own.molecules).half_width
    predicted = test.values + fitted.residuals[rows]
    return Evaluation(
        ids=ids[rows],
        reference=test.values,
        predicted=predicted,
        baseline=_from_composition(model, training, test),
        half_width=half_width,
        learning_curve=[(len(training), _mae(predicted, test))],
        importance=importance(model.predictor, test.molecules),
        force_mae=fitted.force_mae,
    )


def _force_mae(model: Model, test: TrainingSet) -> float | None:
    """A base's forces were taken off the labels', so what the regressor learned is compared."""
    pairs = zip(test.molecules, test.forces or (), strict=False)
    known = list(islice(((m, f) for m, f in pairs if f is not None), FORCES_TESTED))
    if not known or not model.has_forces:
        return None
    molecules, forces = zip(*known, strict=True)
    try:
        _, found = model.predictor.function.with_forces(molecules)
    except MolscatterError:  # some features have no gradient at a symmetric geometry
        return None
    return float(np.abs(np.concatenate(found) - np.concatenate(forces)).mean())


def _learning_curve(
    blueprint: Blueprint, training: TrainingSet, test: TrainingSet
) -> list[tuple[int, float]]:
    order = group_order(training.groups)
    curve = []
    for share in CURVE_SHARES:
        groups = (order.max() + 1) // share
        if groups < MIN_GROUPS:
            continue
        subset = training.take(np.flatnonzero(order < groups))
        model = fit_model(blueprint, subset).model
        covered = test.take(_covered(model, test))
        if len(covered):
            curve.append((len(subset), _mae(predicted_for(model, covered), covered)))
    return curve


def _terms_curve(model: Model, test: TrainingSet) -> list[tuple[int, float]]:
    scales = model.target.scales(test.molecules)
    bases = base_values(model.base, test.molecules)
    by_terms = model.predictor.by_terms(test.inputs, model.composition.columns(test.molecules))
    return [(terms, _mae(summed / scales + bases, test)) for terms, summed in by_terms.items()]


def _from_composition(model: Model, training: TrainingSet, test: TrainingSet) -> Floats:
    """Predictions from the counts of the elements, and the base if there is one."""

    def columns(data: TrainingSet) -> Floats:
        scales = model.target.scales(data.molecules)
        return model.composition.columns(data.molecules) / scales[:, None]

    differences = training.values - base_values(model.base, training.molecules)
    weights = least_squares(columns(training), differences)
    return columns(test) @ weights + base_values(model.base, test.molecules)


def predicted_for(model: Model, data: TrainingSet) -> Floats:
    """(molecules,), which carry any base values already."""
    values = model.values(model.predictor.of_inputs(data.inputs), data.molecules)
    return np.where([model.target.is_zero_for(m) for m in data.molecules], 0.0, values)


def _covered(model: Model, data: TrainingSet) -> Rows:
    return np.flatnonzero([model.composition.covers(molecule) for molecule in data.molecules])


def _mae(predicted: Floats, data: TrainingSet) -> float:
    return float(np.abs(predicted - data.values).mean())
