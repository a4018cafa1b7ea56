"""Regressors that add up a function of each atom's read-outs."""

import copy
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn

from molscatter.features.batch import Batch, best_device
from molscatter.features.engine import map_batches
from molscatter.features.readouts import Readouts
from molscatter.features.surroundings import Surroundings
from molscatter.geometry import Structure
from molscatter.models.regressor import Floats, Forces, Regressor

MODULE = "module."


class AtomicRegressor(Regressor):
    """X is a sequence of molecules, not a matrix."""

    readouts: Readouts
    random_state: int
    module_: Any
    _copies: dict[tuple[torch.device, torch.dtype], nn.Module]

    @abstractmethod
    def _new_module(self) -> nn.Module:
        """Maps `Surroundings` and their element fields to a value for each molecule."""

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        baseline: Floats | None = None,
        forces: Forces | None = None,
    ) -> Self:
        self._forces = forces or [None] * len(X)
        try:
            return super().fit(X, y, groups, baseline)
        finally:
            del self._forces

    def module(self, like: Tensor) -> nn.Module:
        """The fitted module, on a tensor's device and in its precision."""
        if (key := (like.device, like.dtype)) not in self._copies:
            self._copies[key] = copy.deepcopy(self.module_).requires_grad_(False).to(*key)
        return self._copies[key]

    def read(self, batch: Batch) -> tuple[Surroundings, Tensor]:
        around = self.readouts.surroundings(batch)
        return around, around.element_fields()

    def forward(self, batch: Batch) -> Tensor:
        around, fields = self.read(batch)
        return self.module(fields)(around, fields).double()

    def learned(self, X: Sequence[Structure]) -> Floats:
        return map_batches(self.forward, X, self.readouts)

    def _checked(self, X: Any, y: Any) -> tuple[Any, Floats]:
        return list(X), np.asarray(y, dtype=float).reshape(len(X))

    def _start(self) -> None:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(self.random_state)
            self.module_, self._copies = self._new_module().to(best_device()), {}

    def _sample(self, X: Sequence[Structure], atoms: int = 6000) -> tuple[Surroundings, Tensor]:
        rows = np.random.default_rng(self.random_state).permutation(len(X))
        count = np.searchsorted(np.cumsum([len(X[row].numbers) for row in rows[:atoms]]), atoms) + 1
        return self.read(Batch.of([X[row] for row in rows[:count]]))

    def state(self) -> dict[str, NDArray[Any]]:
        weights = {MODULE + k: v.cpu().numpy() for k, v in self.module_.state_dict().items()}
        return {k: v for k, v in super().state().items() if k != "module_"} | weights

    def restore(self, state: Mapping[str, NDArray[Any]]) -> Self:
        self._start()
        for name, array in state.items():
            if name.startswith(MODULE):
                # By assignment, since some shapes depend on the training data.
                owner, _, leaf = name.removeprefix(MODULE).rpartition(".")
                getattr(self.module_.get_submodule(owner), leaf).data = torch.from_numpy(array)
        return super().restore({k: v for k, v in state.items() if not k.startswith(MODULE)})
