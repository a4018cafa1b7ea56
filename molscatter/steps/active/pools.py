"""Where candidates come from."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from molscatter.chem.generation.space import Space
from molscatter.chem.methods.contract import LabelMethod
from molscatter.models.model import Model
from molscatter.output.progress import progress_bar
from molscatter.steps.generate import PREFIX, Family, add_families, generated_ids, new_families
from molscatter.steps.label import unlabelled
from molscatter.storage.store import Store

CHOSEN = f"{PREFIX}active-"


@dataclass(frozen=True)
class Drawn:
    """Candidates, each a molecule with the geometries that would be labelled together.

    Attributes:
        sample: A fair one, in random order.
        urgent: Those that are labelled before any is chosen.
    """

    sample: list[Family]
    urgent: list[Family] = field(default_factory=list)


class Pool(ABC):
    has_own_goal: ClassVar[bool] = False

    @abstractmethod
    def draw(self, store: Store, model: Model | None, size: int) -> Drawn:
        """Up to `size` candidates. Nothing is stored. There is no model before the first labels."""

    @abstractmethod
    def keep(self, store: Store, families: list[Family]) -> list[int]:
        """Puts those that were chosen in the store, and returns their ids."""

    def try_out(self, store: Store, model: Model) -> tuple[bool, str]:
        """Whether the model meets the pool's own goal, and what was found."""
        return True, ""


@dataclass(frozen=True)
class GeneratedPool(Pool):
    """New molecules of a space."""

    space: Space
    workers: int | None = None

    def draw(self, store: Store, model: Model | None, size: int) -> Drawn:
        fresh = replace(self.space, seed=hash((self.space.seed, len(store))))
        with progress_bar("generating a pool", size) as advance:
            batches = new_families(store, fresh, size, advance, workers=self.workers)
            families = [family for batch in batches for family in batch]
        order = np.random.default_rng(len(store)).permutation(len(families))
        return Drawn([families[row] for row in order])

    def keep(self, store: Store, families: list[Family]) -> list[int]:
        ever = store.including_removed()
        before = len(np.unique(ever.column("graph", generated_ids(ever, CHOSEN))))
        return add_families(store, families, CHOSEN, before)


@dataclass(frozen=True)
class StoredPool(Pool):
    """The store's molecules that `method` has neither labelled nor failed on."""

    method: LabelMethod
    seed: int = 0

    def draw(self, store: Store, model: Model | None, size: int) -> Drawn:
        lacking = unlabelled(store, self.method)
        ids = np.random.default_rng([self.seed, len(lacking)]).permutation(lacking)[:size]
        pairs = zip(store.column("graph", ids).tolist(), store.molecules(ids), strict=True)
        return Drawn([(graph, [m]) for graph, m in pairs if not self.method.unfitness(m)])

    def keep(self, store: Store, families: list[Family]) -> list[int]:
        return [molecule.id for _, family in families for molecule in family]
