"""What every kind of feature provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from molscatter.errors import MolscatterError
from molscatter.features.batch import Batch
from molscatter.molecules.geometry import Structure
from molscatter.scattering.cores import STREAMS
from molscatter.settings import Settings

Labels = dict[str, NDArray]
"""One column for each of `LABEL_COLUMNS`, with a row for each feature."""

LABEL_COLUMNS = ("centre", "channel", "order", "scale", "scale2", "l", "q")
GPU_BYTES = 20e9
_FROM_DATA = ("size", "origin")  # with the elements


@dataclass(frozen=True)
class Descriptor(Settings, ABC):
    elements: tuple[int, ...] = ()
    """The atomic numbers that have a channel each. With none, any element will do."""

    atoms_per_batch: ClassVar[dict[str, int]]
    """By device type: what keeps a CPU in its cache, and what fits in `GPU_BYTES`."""
    has_small_steps: ClassVar[bool] = False
    """Whether a batch takes thousands of torch calls, which threads cannot share out."""
    has_gradient: ClassVar[bool] = True
    """Whether `compute` is differentiable in the positions, in every direction."""

    @abstractmethod
    def compute(self, batch: Batch) -> Tensor:
        """(molecules, features)."""

    @abstractmethod
    def labels(self) -> Labels: ...

    @property
    @abstractmethod
    def reach(self) -> float:
        """The distance, in Å, beyond which two atoms have no effect on each other."""

    def batch_atoms(self, device: torch.device) -> int:
        atoms = self.atoms_per_batch[device.type]
        if device.type != "cuda":
            return atoms
        free = torch.cuda.mem_get_info(device)[0] / STREAMS
        return max(int(atoms * min(free / GPU_BYTES, 1)), 1)

    def for_elements(self, numbers: Iterable[int]) -> Self:
        """The same descriptor with its element channels, if any, set to those of a dataset."""
        return (
            replace(self, elements=tuple(sorted(map(int, set(numbers))))) if self.elements else self
        )

    def for_data(self, numbers: Iterable[int], atoms: int) -> Self:
        """The same descriptor for molecules of those elements, with up to that many atoms."""
        return self.for_elements(numbers)

    def like(self, description: Mapping[str, Any]) -> Self:
        """The same descriptor for the data that another one, described, was set to."""
        own = {name: description[name] for name in _FROM_DATA if hasattr(self, name)}
        return replace(self, **own).for_elements(description["elements"])

    def check(self, structure: Structure) -> None:
        """Refuse a molecule that these features cannot describe."""

    def species(self, numbers: NDArray[np.int64]) -> NDArray[np.intp]:
        """Each atom's place in `elements`."""
        if missing := set(numbers.tolist()).difference(self.elements):
            raise MolscatterError(
                f"these features have no channel for {', '.join(symbols(sorted(missing)))}, "
                f"only for {', '.join(symbols(self.elements))}"
            )
        return np.searchsorted(self.elements, numbers)


@dataclass(frozen=True)
class OnGrids(Descriptor):
    """Sums over a grid around the molecule."""

    atoms_per_batch: ClassVar = {"cpu": 1, "cuda": 8000}
    has_small_steps: ClassVar = True

    @abstractmethod
    def _scatter(self, batch: Batch) -> Tensor:
        """(molecules, features), for molecules that are each in one piece."""

    def compute(self, batch: Batch) -> Tensor:
        # Each far-flung fragment gets its own grid, so that the space between costs nothing.
        fragments, owners = batch.fragments(self.reach)
        parts = fragments.split(self.atoms_per_batch[batch.device.type])
        values = torch.cat([self._scatter(part) for part in parts])
        return values.new_zeros(len(batch.sizes), values.shape[1]).index_add(0, owners, values)


def symbols(numbers: Iterable[int]) -> list[str]:
    from ase.data import chemical_symbols  # only for text: computing needs no ASE

    return [chemical_symbols[number] for number in numbers]


def label_table(rows: Sequence[tuple]) -> Labels:
    return dict(zip(LABEL_COLUMNS, map(np.array, zip(*rows, strict=True)), strict=True))
