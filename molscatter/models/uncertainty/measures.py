"""How unlike the training set a molecule is, in each version that a model file may hold."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from molscatter.features.batch import Batch
from molscatter.features.engine import map_batches
from molscatter.features.invariants import scalar_products
from molscatter.features.readouts import Readouts
from molscatter.models.arrays import Floats
from molscatter.models.uncertainty.contrast import Contrast
from molscatter.models.uncertainty.environments import Environments
from molscatter.models.uncertainty.novelty import Novelty
from molscatter.models.uncertainty.variance import Variance
from molscatter.molecules.geometry import Structure

type Arrays = Mapping[str, NDArray[Any]]


class Measured(NamedTuple):
    variance: Floats
    """(molecules,), in no particular unit."""
    novelty: Floats
    """(molecules,)."""
    atom_novelty: Floats
    """(atoms,), of all the molecules in turn."""


class Measure(Protocol):
    version: ClassVar[int]

    def __call__(self, structures: Sequence[Structure]) -> Measured: ...

    def arrays(self) -> Arrays: ...

    @classmethod
    def restore(cls, arrays: Arrays) -> Self: ...


@dataclass(frozen=True)
class ByAtom:
    """Novelty for each atom, and a variance from the same invariants."""

    version: ClassVar[int] = 2

    novelty: Novelty
    variance: Variance
    contrast: Contrast | None = None

    def __call__(self, structures: Sequence[Structure]) -> Measured:
        parts = [self._measure(atoms) for atoms in Environments.in_batches(structures)]
        return Measured._make(np.concatenate(field) for field in zip(*parts, strict=True))

    def _measure(self, atoms: Environments) -> Measured:
        by_atom = self.novelty(atoms)
        tests = [np.maximum.reduceat(by_atom, atoms.starts), self.novelty.of_shift(atoms, by_atom)]
        if self.contrast:
            tests.append(self.contrast(atoms))
        return Measured(
            variance=self.variance(atoms), novelty=np.max(tests, axis=0), atom_novelty=by_atom
        )

    def arrays(self) -> Arrays:
        arrays = asdict(self.novelty) | asdict(self.variance)
        if self.contrast:
            arrays["contrast_weights"] = self.contrast.weights
            arrays["contrast_limit"] = np.array(self.contrast.limit)
        return arrays

    @classmethod
    def restore(cls, arrays: Arrays) -> Self:
        novelty = Novelty(
            types=arrays["types"],
            references=arrays["references"],
            limits=arrays["limits"],
            shift=arrays["shift"],
        )
        variance = Variance(frequencies=arrays["frequencies"], whitening=arrays["whitening"])
        contrast = None
        if "contrast_weights" in arrays:
            contrast = Contrast(
                frequencies=variance.frequencies,
                weights=arrays["contrast_weights"],
                limit=float(arrays["contrast_limit"]),
            )
        return cls(novelty=novelty, variance=variance, contrast=contrast)


@dataclass(frozen=True)
class ByMolecule:
    """What 0.1.0 saved: a variance from random Fourier features of the read-outs.

    It is scaled to serve as the novelty too, which all of a molecule's atoms share.

    Attributes:
        elements: Atomic numbers.
        frequencies: (invariants, features).
        phases: (elements, features).
        whitening: (features, features).
    """

    version: ClassVar[int] = 1

    elements: NDArray[np.int64]
    frequencies: NDArray[np.float32]
    phases: NDArray[np.float32]
    whitening: NDArray[np.float32]

    def __call__(self, structures: Sequence[Structure]) -> Measured:
        elements = tuple(self.elements.tolist())
        readouts = Readouts(elements=elements, scales=(0.6, 0.9, 1.4), L=2, cutoff=5.0)

        def summed_cosines(batch: Batch) -> Tensor:
            around = readouts.neighbour_list(batch)
            invariants = scalar_products(around.element_fields())
            frequencies = torch.from_numpy(self.frequencies).to(invariants)
            phases = torch.from_numpy(self.phases).to(invariants)
            return around.total(torch.cos(invariants @ frequencies + phases[around.species]))

        sums = map_batches(summed_cosines, structures, readouts)
        features = sums * np.sqrt(2 / self.phases.shape[1])
        variance = np.square(features @ self.whitening).sum(axis=1)
        sizes = [len(structure.numbers) for structure in structures]
        return Measured(
            variance=variance, novelty=variance, atom_novelty=np.repeat(variance, sizes)
        )

    def arrays(self) -> Arrays:
        return asdict(self)

    @classmethod
    def restore(cls, arrays: Arrays) -> Self:
        return cls(
            elements=arrays["elements"],
            frequencies=arrays["frequencies"],
            phases=arrays["phases"],
            whitening=arrays["whitening"],
        )


MEASURES: dict[int, type[Measure]] = {ByMolecule.version: ByMolecule, ByAtom.version: ByAtom}
