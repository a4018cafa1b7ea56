"""A trained model: everything between a geometry and a prediction."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from molscatter.errors import MolscatterError
from molscatter.features.batch import Batch
from molscatter.features.engine import check_all, map_batches
from molscatter.models.arrays import Floats
from molscatter.models.composition import Composition
from molscatter.models.predictor import Predictor
from molscatter.models.preparation import Preparation
from molscatter.models.uncertainty import Uncertainty
from molscatter.molecules.geometry import Structure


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
    learned: Predictor
    composition: Composition
    uncertainty: Uncertainty
    geometries: tuple[str, ...]
    """How the training geometries were made."""
    preparation: Preparation

    @property
    def has_forces(self) -> bool:
        return self.learned.descriptor.has_gradient and not self.preparation

    def check(self, structure: Structure) -> None:
        """Refuse an element, a charge or a spin that the model never saw, or an unfit shape."""
        self.composition.check(structure)
        self.preparation.check(structure)
        if not self.preparation.density:  # which is yet to come
            self.learned.descriptor.check(structure)

    def predict(self, structures: Iterable[Structure]) -> Floats:
        """One value for each `ase.Atoms`, in the target's unit."""
        check_all(molecules := list(structures), self.check)
        if not molecules:
            return np.empty(0)
        if self.preparation:
            for place, result in enumerate(self.preparation.completed(molecules)):
                if isinstance(result, MolscatterError):
                    raise MolscatterError(f"molecule {place + 1}: {result}")
                molecules[place] = result
        values = map_batches(self.learned, molecules, self.learned.descriptor)
        return self.complete(values, molecules)

    def assess(self, structures: Iterable[Structure]) -> Prediction:
        """Predictions with their intervals."""
        values = self.predict(molecules := list(structures))
        novelty = self.uncertainty.novelty(molecules) if molecules else values
        return Prediction(values, self.uncertainty.half_width(novelty), novelty, novelty > 1)

    def energy_and_forces(self, structure: Structure) -> tuple[float, Floats]:
        """The prediction and minus its gradient, (atoms, 3) per Å, both in double precision."""
        if not self.target.extensive:
            raise MolscatterError(f"{self.target.name} is not an energy, so it has no forces")
        if not self.has_forces:
            cause = "a base value" if self.preparation.base else f"the preset {self.preset!r}"
            raise MolscatterError(f"a model with {cause} gives no forces")
        check_all([structure], self.check)
        batch = Batch.of([structure], dtype=torch.float64)
        with torch.enable_grad():
            batch.positions.requires_grad_()
            learned = self.learned(batch)
            (gradient,) = torch.autograd.grad(learned.sum(), batch.positions)
        return self.complete(learned.detach().cpu().numpy(), [structure]).item(), -gradient.numpy()

    def complete(self, learned: Floats, structures: Sequence[Structure]) -> Floats:
        """Predictions, from the learned part."""
        plain = self.composition.columns(structures) @ self.learned.state["baseline_weights_"]
        return (learned + plain) / self.target.scales(structures) + self.preparation.offsets(
            structures
        )
