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

type Labels = dict[str, NDArray]
"""One column for each of `LABEL_COLUMNS`, with a row for each feature."""

LABEL_COLUMNS = ("centre", "channel", "order", "scale", "scale2", "l", "q")
GPU_BYTES = 20e9  # what a descriptor's `atoms_per_batch["cuda"]` is sized for


@dataclass(frozen=True)
class Descriptor(Settings, ABC):
    """A function from molecules to features, and what the pipeline needs to know of it.

    A subclass sets `kind`, and defines `compute`, `labels` and `reach`. Its fields are its
    settings, whose hash keys its features in a store.

    To change the numbers that it gives, raise `algorithm_version`, and keep the old behaviour in a
    direct subclass with the old version. Saved models then go on using that one: see `versions`.

    Attributes:
        elements: The atomic numbers that have a channel each. With none, any element will do.
    """

    elements: tuple[int, ...] = ()

    default_model: ClassVar[str | None] = "ridge"
    """The model that `train` fits unless told otherwise. None lets the data decide."""
    is_atomwise: ClassVar[bool] = False
    """Whether it gives each atom's fields, which the atomwise models need."""
    has_gradient: ClassVar[bool] = True
    """Whether autograd through `compute` gives the exact derivative in the positions."""
    has_feature_groups: ClassVar[bool] = True
    """Whether the labels' channels, scales and l sort the features into meaningful groups."""
    features_are_norms: ClassVar[bool] = True
    """Whether a feature is the q-th power of a norm, and not a product of signed fields."""
    needs_flat_molecules: ClassVar[bool] = False
    """Whether `check` refuses a molecule that is bent out of its plane."""
    atoms_per_batch: ClassVar[dict[str, int]] = {"cpu": 600, "cuda": 600}
    """By device type: what keeps a CPU in its cache, and what fits in `GPU_BYTES`."""
    molecules_per_write: ClassVar[int] = 500
    """How many `featurize` computes between commits, so that an interruption costs little."""
    holds_the_gil: ClassVar[bool] = False
    """Whether a batch takes thousands of small torch calls, so that processes beat threads."""

    @abstractmethod
    def compute(self, batch: Batch) -> Tensor:
        """The features, (molecules, features), on the batch's device and in its precision."""

    @abstractmethod
    def labels(self) -> Labels:
        """What each feature is. `label_table` makes this from rows."""

    @property
    @abstractmethod
    def reach(self) -> float:
        """The distance, in Å, beyond which two atoms have no effect on each other."""

    def check(self, structure: Structure) -> None:
        """Raise `MolscatterError` for a molecule that these features cannot describe."""

    def check_gradient(self, structure: Structure) -> None:
        """Raise `MolscatterError` for a geometry at which the features have no sound gradient."""

    def regressor_settings(self, model: str) -> dict[str, float]:
        """The parameters that suit these features. A model ignores those that it lacks."""
        return {}

    @property
    def density_source(self) -> str:
        """The kind of density that it reads: promolecular, learned, scf, or "" if none."""
        return ""

    @property
    def density_origin(self) -> str:
        """Where a store has that density: a source's name, or the key of a density model's run."""
        return ""

    def with_origin(self, origin: str) -> Self:
        """The same descriptor with that `density_origin`, if it reads a density."""
        return self

    @classmethod
    def versions(cls) -> dict[int, type[Self]]:
        """This class and those that keep its earlier algorithms, by `algorithm_version`."""
        classes = [*cls.__subclasses__(), cls]
        return {each.algorithm_version: each for each in classes if each.kind == cls.kind}

    def batch_atoms(self, device: torch.device) -> int:
        """About how many atoms to compute at once, given the memory that is free."""
        atoms = self.atoms_per_batch[device.type]
        if device.type != "cuda":
            return atoms
        free = torch.cuda.mem_get_info(device)[0] / STREAMS
        return max(int(atoms * min(free / GPU_BYTES, 1)), 1)

    def for_elements(self, numbers: Iterable[int]) -> Self:
        """The same descriptor with its element channels, if any, set to those of a dataset."""
        if not self.elements:
            return self
        return replace(self, elements=tuple(sorted({int(number) for number in numbers})))

    def for_data(self, numbers: Iterable[int], atoms: int) -> Self:
        """The same descriptor for molecules of those elements, with up to that many atoms."""
        return self.for_elements(numbers)

    def like(self, description: Mapping[str, Any]) -> Self:
        """The same descriptor for the data that another one, described, was set to."""
        return self.for_elements(description["elements"]).with_origin(description.get("origin", ""))

    def species(self, numbers: NDArray[np.int64]) -> NDArray[np.intp]:
        """Each atom's index in `elements`."""
        missing = set(numbers.tolist()).difference(self.elements)
        if missing:
            raise MolscatterError(
                f"these features have no channel for {', '.join(symbols(sorted(missing)))}, "
                f"only for {', '.join(symbols(self.elements))}"
            )
        return np.searchsorted(self.elements, numbers)


@dataclass(frozen=True)
class OnGrids(Descriptor):
    """Sums over a grid around the molecule."""

    atoms_per_batch: ClassVar = {"cpu": 1, "cuda": 8000}
    holds_the_gil: ClassVar = True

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
    """The elements' symbols."""
    from ase.data import chemical_symbols  # only for text: computing needs no ASE

    return [chemical_symbols[number] for number in numbers]


def label_table(rows: Sequence[tuple]) -> Labels:
    """The columns of rows that each have a value for every one of `LABEL_COLUMNS`."""
    return dict(zip(LABEL_COLUMNS, map(np.array, zip(*rows, strict=True)), strict=True))
