"""Regressors that add up a function of each atom's read-outs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from molscatter.features.batch import Batch, best_device
from molscatter.features.neighbours import NeighbourList
from molscatter.features.readouts import Readouts
from molscatter.models.arrays import Floats, State
from molscatter.models.atomwise.weights import state_of_module
from molscatter.models.predictor import Predictor
from molscatter.models.registry import MODELS
from molscatter.models.regressor import Regressor
from molscatter.molecules.geometry import Structure


class AtomwiseRegressor(Regressor):
    """X is a sequence of molecules, not a matrix."""

    readouts: Readouts
    random_state: int
    module_: Any

    def learned(self, X: Sequence[Structure]) -> Floats:
        return Predictor(self.name, self.parameters(), self.state(), self.readouts).of_inputs(X)

    def _checked(self, X: Any, y: Any) -> tuple[Any, Floats]:
        return list(X), np.asarray(y, dtype=float).reshape(len(X))

    def _start(self) -> None:
        kind: Any = MODELS[self.name]
        self.module_ = kind.new_module(self.readouts, self.parameters()).to(best_device())

    def _sample(self, X: Sequence[Structure], atoms: int = 6000) -> tuple[NeighbourList, Tensor]:
        rows = np.random.default_rng(self.random_state).permutation(len(X))
        count = np.searchsorted(np.cumsum([len(X[row].numbers) for row in rows[:atoms]]), atoms) + 1
        return self.readouts.read(Batch.of([X[row] for row in rows[:count]]))

    def state(self) -> State:
        own = {name: value for name, value in super().state().items() if name != "module_"}
        return {**own, **state_of_module(self.module_)}
