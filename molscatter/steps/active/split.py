"""The test set: one molecule in five, by its hash, is never trained on and never chosen."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from molscatter.steps.generate import Family
from molscatter.storage.records import Ids
from molscatter.storage.store import Store

TEST_EVERY = 5
AMPLE = 200  # test molecules give an MAE to a tenth; past them, one label in ten is enough


@dataclass(frozen=True)
class Split:
    by_frame: bool = False
    """Whether geometries of one molecule may be parted. Otherwise its bond graph is hashed."""

    def groups(self, store: Store, ids: Ids) -> NDArray[np.int64]:
        return ids if self.by_frame else store.column("graph", ids)

    def parts(self, store: Store, ids: Ids) -> tuple[Ids, Ids]:
        """Those to train on, and those to test on."""
        is_tested = self.groups(store, ids) % TEST_EVERY == 0
        return ids[~is_tested], ids[is_tested]

    def is_tested(self, family: Family) -> bool:
        graph, molecules = family
        return (molecules[0].id if self.by_frame else graph) % TEST_EVERY == 0


def tests_wanted(labels: int) -> int:
    """The size of the test set among so many labels."""
    return max(min(labels // TEST_EVERY, AMPLE), labels // (2 * TEST_EVERY))
