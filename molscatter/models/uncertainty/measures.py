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
from molscatter.models.uncertainty.environments import Environments
from molscatter.models.uncertainty.novelty import Novelty
from molscatter.models.uncertainty.variance import Variance
from molscatter.molecules.geometry import Structure

Arrays = Mapping[str, NDArray[Any]]


class Measured(NamedTuple):
    variance: Floats
    """(molecules,), in no particular unit."""
    novelty: Floats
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

    def __call__(self, structures: Sequence[Structure]) -> Measured:
        variances, novelties = [], []
        for atoms in Environments.in_batches(structures):
            variances.append(self.variance(atoms))
            novelties.append(self.novelty(atoms))
        return Measured(variance=np.concatenate(variances), novelty=np.concatenate(novelties))

    def arrays(self) -> Arrays:
        return asdict(self.novelty) | asdict(self.variance)

    @classmethod
    def restore(cls, arrays: Arrays) -> Self:
        return cls(
            novelty=Novelty(
                types=arrays["types"], references=arrays["references"], limits=arrays["limits"]
            ),
            variance=Variance(frequencies=arrays["frequencies"], whitening=arrays["whitening"]),
        )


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
        return Measured(variance=variance, novelty=np.repeat(variance, sizes))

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
