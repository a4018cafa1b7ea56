"""What every kind of feature provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from molscatter.errors import MolscatterError
from molscatter.features.batch import Batch
from molscatter.settings import Settings

Labels = dict[str, NDArray]
"""One column for each of `LABEL_COLUMNS`, with a row for each feature."""

LABEL_COLUMNS = ("centre", "channel", "order", "scale", "scale2", "l", "q")


@dataclass(frozen=True)
class Descriptor(Settings, ABC):
    elements: tuple[int, ...] = ()
    """The atomic numbers that have a channel each. With none, any element will do."""

    atoms_per_batch: ClassVar[dict[str, int]]
    """By device type: what keeps a CPU in its cache, and a GPU busy."""
    has_small_steps: ClassVar[bool] = False
    """Whether a batch takes thousands of torch calls, which threads cannot share out."""

    @abstractmethod
    def compute(self, batch: Batch) -> Tensor:
        """(molecules, features)."""

    @abstractmethod
    def labels(self) -> Labels: ...

    @property
    @abstractmethod
    def reach(self) -> float:
        """The distance, in Å, beyond which two atoms have no effect on each other."""

    def for_elements(self, numbers: Iterable[int]) -> Self:
        """The same descriptor with its element channels, if any, set to those of a dataset."""
        return (
            replace(self, elements=tuple(sorted(map(int, set(numbers))))) if self.elements else self
        )

    def species(self, numbers: NDArray[np.int64]) -> NDArray[np.intp]:
        """Each atom's place in `elements`."""
        if missing := set(numbers.tolist()).difference(self.elements):
            raise MolscatterError(
                f"these features have no channel for {', '.join(symbols(sorted(missing)))}, "
                f"only for {', '.join(symbols(self.elements))}"
            )
        return np.searchsorted(self.elements, numbers)


def symbols(numbers: Iterable[int]) -> list[str]:
    from ase.data import chemical_symbols  # only for text: computing needs no ASE

    return [chemical_symbols[number] for number in numbers]


def label_table(rows: Sequence[tuple]) -> Labels:
    return dict(zip(LABEL_COLUMNS, map(np.array, zip(*rows, strict=True)), strict=True))
