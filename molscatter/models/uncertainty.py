"""How far a molecule is from the training set, and the 90% interval that follows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from molscatter.features.batch import Batch
from molscatter.features.engine import map_batches
from molscatter.features.neighbours import NeighbourList
from molscatter.features.readouts import Readouts
from molscatter.models.arrays import Floats
from molscatter.models.validation.splits import assign_folds
from molscatter.molecules.geometry import Structure
from molscatter.scattering.reductions import scalar_products

LEVEL = 0.9
FAMILIAR = 0.99  # the share of held-out training molecules whose novelty is at most 1
MAX_WAVES = 768
NOISE = 1e-3


@dataclass
class Sketch:
    """Random Fourier features of each atom's read-outs, summed over the molecule.

    A linear model on them stands in for a Gaussian process, at a cost that does not grow with the
    training set, and whatever the regressor is.
    """

    elements: NDArray[np.int64]
    frequencies: NDArray[np.float32]
    """(invariants, waves)."""
    phases: NDArray[np.float32]
    """(elements, waves)."""

    @classmethod
    def fit(cls, structures: Sequence[Structure], elements: Sequence[int]) -> "Sketch":
        random, waves = np.random.default_rng(0), min(MAX_WAVES, max(2 * len(structures), 64))
        sample = [structures[row] for row in random.permutation(len(structures))[:100]]
        around, points = _invariants(_readouts(elements), Batch.of(sample))
        spread = max(
            [p.var(0).sum().item() for p in points.split(around.counts) if len(p) > 1] + [1e-6]
        )
        frequencies = random.normal(size=(points.shape[1], waves)) / spread**0.5
        phases = random.uniform(0, 2 * np.pi, (len(elements), waves))
        return cls(np.array(elements), frequencies.astype(np.float32), phases.astype(np.float32))

    def __call__(self, structures: Sequence[Structure]) -> Floats:
        readouts = _readouts(self.elements.tolist())

        def waves(batch: Batch) -> Tensor:
            around, points = _invariants(readouts, batch)
            frequencies, phases = (
                torch.from_numpy(a).to(points) for a in (self.frequencies, self.phases)
            )
            return around.total(torch.cos(points @ frequencies + phases[around.species]))

        return map_batches(waves, structures, readouts) * np.sqrt(2 / self.phases.shape[1])


@dataclass(frozen=True)
class Doubt:
    """How far to trust the predictions for some molecules.

    Attributes:
        half_width: (molecules,), of the 90% interval, in the target's unit.
        novelty: (molecules,). Above 1, a molecule is unfamiliar.
        atom_novelty: For each molecule, (atoms,) in its own order. Above 1, an atom is unfamiliar.
    """

    half_width: Floats
    novelty: Floats
    atom_novelty: list[Floats]


@dataclass
class Uncertainty:
    """Normalised conformal prediction: half width = `width` × novelty^`exponent`."""

    sketch: Sketch
    whitening: NDArray[np.float32]
    """(waves, waves). A molecule's novelty is the squared norm of its sketch times this."""
    exponent: float
    width: float

    @classmethod
    def fit(
        cls,
        structures: Sequence[Structure],
        elements: Sequence[int],
        groups: NDArray[Any],
        residuals: Floats,
    ) -> "Uncertainty":
        """`residuals` are held-out errors, NaN where there is none."""
        sketch = Sketch.fit(structures, elements)
        waves, folds = sketch(structures), assign_folds(groups, 20)
        moments = waves.T @ waves + NOISE * np.eye(waves.shape[1])
        variances = np.empty(len(waves))
        for fold in np.unique(folds):
            held = waves[folds == fold]
            variances[folds == fold] = np.square(held @ _whitening(moments - held.T @ held)).sum(1)
        limit = np.quantile(variances, FAMILIAR)

        known = ~np.isnan(residuals)
        errors, novelty = np.abs(residuals[known]), variances[known] / limit
        x = np.log(novelty) - np.log(novelty).mean()
        # A Gaussian process would have the exponent 1/2. Few residuals leave it near there.
        slope = (x @ np.log(errors + 1e-3 * errors.mean() + 1e-300) + 0.5 * 50) / (x @ x + 50)
        exponent = float(np.clip(slope, 0.1, 1))
        rank = min(int(np.ceil(LEVEL * (len(errors) + 1))), len(errors))
        width = float(np.sort(errors / novelty**exponent)[rank - 1])
        return cls(sketch, (_whitening(moments) / limit**0.5).astype(np.float32), exponent, width)

    def assess(self, structures: Sequence[Structure]) -> Doubt:
        novelty = self.novelty(structures) if len(structures) else np.empty(0)
        atoms = [np.full(len(s.numbers), n) for s, n in zip(structures, novelty, strict=True)]
        return Doubt(half_width=self.half_width(novelty), novelty=novelty, atom_novelty=atoms)

    def header(self) -> dict[str, Any]:
        """The entries that it adds to a model file's JSON header."""
        return {"interval": {"exponent": self.exponent, "width": self.width}}

    def arrays(self) -> dict[str, NDArray[Any]]:
        """The arrays that it adds to a model file."""
        arrays = {f"sketch.{name}": array for name, array in vars(self.sketch).items()}
        return arrays | {"whitening": self.whitening}

    @classmethod
    def restore(cls, header: Mapping[str, Any], arrays: Mapping[str, Any]) -> "Uncertainty":
        """From a model file's whole header and arrays."""
        sketch = Sketch(
            elements=arrays["sketch.elements"],
            frequencies=arrays["sketch.frequencies"],
            phases=arrays["sketch.phases"],
        )
        return cls(sketch=sketch, whitening=arrays["whitening"], **header["interval"])

    def novelty(self, structures: Sequence[Structure]) -> Floats:
        return np.square(self.sketch(structures) @ self.whitening).sum(axis=1)

    def half_width(self, novelty: Floats) -> Floats:
        return self.width * novelty**self.exponent


def _readouts(elements: Sequence[int]) -> Readouts:
    return Readouts(tuple(elements), scales=(0.6, 0.9, 1.4), L=2, cutoff=5.0)


def _invariants(readouts: Readouts, batch: Batch) -> tuple[NeighbourList, Tensor]:
    around = readouts.neighbour_list(batch)
    return around, scalar_products(around.element_fields())


def _whitening(moments: Floats) -> Floats:
    return np.linalg.inv(np.linalg.cholesky(moments, upper=True))
