"""A trained model: everything between a geometry and a prediction."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from molscatter.errors import MolscatterError
from molscatter.features.batch import Batch
from molscatter.features.descriptor import Descriptor
from molscatter.features.engine import check_all, map_batches
from molscatter.geometry import Structure
from molscatter.models.atomic import AtomicRegressor
from molscatter.models.baseline import Baseline
from molscatter.models.linear import MatrixRegressor
from molscatter.models.regressor import Floats, Regressor
from molscatter.models.uncertainty import Uncertainty


class Prediction(NamedTuple):
    value: Floats
    half_width: Floats
    """Of the 90% interval."""
    novelty: Floats
    """Above 1, a molecule is further from the training set than 99% of its own are."""
    unfamiliar: NDArray[np.bool_]


@dataclass(frozen=True)
class Target:
    name: str
    unit: str
    extensive: bool
    """If not, the regressor learns the property times the number of atoms."""

    def scales(self, structures: Sequence[Structure]) -> Floats:
        return np.array([1.0 if self.extensive else len(s.numbers) for s in structures], float)


@dataclass
class Model:
    target: Target
    preset: str
    descriptor: Descriptor
    name: str
    regressor: Regressor
    baseline: Baseline
    uncertainty: Uncertainty
    geometries: tuple[str, ...]
    """How the training geometries were made."""

    def check(self, structure: Structure) -> None:
        """Refuse an element, a charge or a spin that the model never saw."""
        self.baseline.check(structure)

    def predict(self, structures: Iterable[Structure]) -> Floats:
        """One value for each `ase.Atoms`, in the target's unit."""
        check_all(molecules := list(structures), self.check)
        if not molecules:
            return np.empty(0)
        return self.complete(map_batches(self._learned, molecules, self.descriptor), molecules)

    def assess(self, structures: Iterable[Structure]) -> Prediction:
        """Predictions with their intervals."""
        values = self.predict(molecules := list(structures))
        novelty = self.uncertainty.novelty(molecules) if molecules else values
        return Prediction(values, self.uncertainty.half_width(novelty), novelty, novelty > 1)

    def energy_and_forces(self, structure: Structure) -> tuple[float, Floats]:
        """The prediction and minus its gradient, (atoms, 3) per Å, both in double precision."""
        if not self.target.extensive:
            raise MolscatterError(f"{self.target.name} is not an energy, so it has no forces")
        check_all([structure], self.check)
        batch = Batch.of([structure], dtype=torch.float64)
        with torch.enable_grad():
            batch.positions.requires_grad_()
            learned = self._learned(batch)
            (gradient,) = torch.autograd.grad(learned.sum(), batch.positions)
        return self.complete(learned.detach().cpu().numpy(), [structure]).item(), -gradient.numpy()

    def _learned(self, batch: Batch) -> Tensor:
        if isinstance(self.regressor, AtomicRegressor):
            return self.regressor.forward(batch)
        assert isinstance(self.regressor, MatrixRegressor)
        # Each far-flung fragment counts alone, on its own grid, so that their energies add exactly.
        fragments, owners = batch.fragments(self.descriptor.reach)
        values = self.regressor.forward(self.descriptor.compute(fragments).double())
        return values.new_zeros(len(batch.sizes)).index_add(0, owners, values)

    def complete(self, learned: Floats, structures: Sequence[Structure]) -> Floats:
        """Predictions, from what the regressor's `learned` gave."""
        base = self.baseline.columns(structures) @ self.regressor.baseline_weights_
        return (learned + base) / self.target.scales(structures)
