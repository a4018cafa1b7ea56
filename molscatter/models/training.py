"""Fitting a model to molecules in memory, and measuring it on folds that it has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from molscatter.errors import MolscatterError
from molscatter.features.descriptor import Descriptor
from molscatter.features.engine import compute_features
from molscatter.models.arrays import Floats, Forces, Rows, least_squares
from molscatter.models.atomwise.regressor import AtomwiseRegressor
from molscatter.models.composition import Composition
from molscatter.models.finite_differences import FiniteDifferences
from molscatter.models.matrix.linear import Differences, SmoothRegressor
from molscatter.models.model import Model, Target
from molscatter.models.predictor import Predictor
from molscatter.models.preparation import Preparation
from molscatter.models.registry import new_regressor
from molscatter.models.uncertainty import Uncertainty
from molscatter.models.validation.evaluation import Evaluation
from molscatter.models.validation.importance import importance
from molscatter.models.validation.splits import MIN_GROUPS, group_order
from molscatter.molecules.geometry import Structure
from molscatter.output.progress import say


@dataclass(frozen=True)
class Training:
    """The data and the choice of model. Methods take the rows to use."""

    target: Target
    preset: str
    descriptor: Descriptor
    model: str
    structures: Sequence[Structure]
    values: Floats
    groups: NDArray[Any]
    features: NDArray[np.float32] | None = None
    """For the regressors that take a matrix."""
    forces: Forces = ()
    preparation: Preparation = field(default_factory=Preparation)
    """The structures carry its base values."""

    @cached_property
    def _offsets(self) -> Floats:
        return self.preparation.offsets(self.structures)

    def fit(self, rows: Rows) -> Model:
        structures = self._structures(rows)
        baseline, scales = Composition.of(structures), self.target.scales(structures)
        regressor, groups = new_regressor(self.model, self.descriptor), self.groups[rows]
        columns, values = baseline.columns(structures), (self.values - self._offsets)[rows] * scales
        inputs = self._inputs(rows)
        forces = [self.forces[row] for row in rows] if self.forces else []
        if isinstance(regressor, AtomwiseRegressor):
            regressor.fit(inputs, values, groups, columns, forces)
        elif isinstance(regressor, SmoothRegressor):
            regressor.fit(inputs, values, groups, columns, self._differences(structures, forces))
        else:
            regressor.fit(inputs, values, groups, columns)
        residuals = regressor.residuals_ / scales
        uncertainty = Uncertainty.fit(structures, baseline.elements, groups, residuals)
        origins = tuple(sorted({getattr(s, "geometry", "") for s in structures}))
        learned = Predictor(self.model, regressor.parameters(), regressor.state(), self.descriptor)
        parts = self.preset, learned, baseline, uncertainty, origins, self.preparation
        return Model(self.target, *parts)

    def _differences(self, structures: list[Structure], forces: Forces) -> Differences | None:
        if not len((slopes := FiniteDifferences.of(structures, forces)).rows):
            return None
        ahead, behind = (
            compute_features(self.descriptor, s) for s in (slopes.ahead, slopes.behind)
        )
        return Differences(ahead, behind, slopes.values, slopes.rows)

    def evaluate(self, tests: Sequence[Rows], ids: NDArray[np.int64]) -> Evaluation:
        """Predict each set of rows from a model fitted to all the molecules outside its groups."""
        tables = []
        details: dict[str, Any] = {}
        for number, test in enumerate(tests, start=1):
            training = np.flatnonzero(~np.isin(self.groups, self.groups[test]))
            say(f"fold {number} of {len(tests)}: fitting {self.model} to {len(training)} molecules")
            model = self.fit(training)
            if not len(test := self._covered(model, test)):
                continue
            novelty = model.uncertainty.novelty(self._structures(test))
            columns = self._predict(model, test), self._composition_only(model, training, test)
            tables.append((test, *columns, model.uncertainty.half_width(novelty)))
            details = details or self._details(model, training, test)
        if not tables:
            raise MolscatterError("no held-out molecule has only elements that its model saw")
        rows, predicted, plain, widths = map(np.concatenate, zip(*tables, strict=True))
        if skipped := sum(map(len, tests)) - len(rows):
            say(f"not tested: {skipped} molecules whose element or charge no other fold has")
        return Evaluation(ids[rows], self.values[rows], predicted, plain, widths, **details)

    def _details(self, model: Model, training: Rows, test: Rows) -> dict[str, Any]:
        def error(predicted: Floats, rows: Rows = test) -> float:
            return float(np.abs(predicted - self.values[rows]).mean())

        curve, order = [], group_order(self.groups[training])
        for divisor in (27, 9, 3):
            if (count := (order.max() + 1) // divisor) >= MIN_GROUPS:
                smaller = self.fit(subset := training[order < count])
                if len(rows := self._covered(smaller, test)):
                    curve.append((len(subset), error(self._predict(smaller, rows), rows)))
        curve.append((len(training), error(self._predict(model, test))))
        details = {
            "learning_curve": curve,
            "importance": importance(model, self._inputs(test[:1000])),
        }
        if "path_" in (state := model.learned.state):
            structures = self._structures(test)
            stages = (
                state["path_"]
                @ np.hstack([self._inputs(test), model.composition.columns(structures)]).T
            )
            errors = map(error, stages / self.target.scales(structures) + self._offsets[test])
            details["terms_curve"] = [*zip(state["path_terms_"].tolist(), errors, strict=True)][1:]
        return details

    def _predict(self, model: Model, rows: Rows) -> Floats:
        return model.complete(model.learned.of_inputs(self._inputs(rows)), self._structures(rows))

    def _composition_only(self, model: Model, training: Rows, test: Rows) -> Floats:
        fitted, held = (
            model.composition.columns(structures) / self.target.scales(structures)[:, None]
            for structures in (self._structures(training), self._structures(test))
        )
        return (
            held @ least_squares(fitted, (self.values - self._offsets)[training])
            + self._offsets[test]
        )

    def _covered(self, model: Model, rows: Rows) -> Rows:
        return rows[[model.composition.covers(self.structures[row]) for row in rows]]

    def _structures(self, rows: Rows) -> list[Structure]:
        return [self.structures[row] for row in rows]

    def _inputs(self, rows: Rows) -> Any:
        return self._structures(rows) if self.features is None else self.features[rows]
