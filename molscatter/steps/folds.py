"""Which molecules a run is tested on."""

import numpy as np
from numpy.typing import NDArray

from molscatter.errors import MolscatterError
from molscatter.models.arrays import Rows
from molscatter.models.validation.splits import MIN_GROUPS, assign_folds, hold_out
from molscatter.output.progress import say
from molscatter.storage.store import Store

CROSS_VALIDATED = 2000  # by default; past this many molecules, one test set measures well enough
DEFAULT_FOLDS = 5
MAX_FOLDS = 100
TEST_SHARE = 0.1
MAX_TESTED = 5000


def held_out_sets(
    store: Store, ids: NDArray[np.int64], groups: NDArray[np.int64], folds: int | str | None
) -> list[Rows]:
    """The rows of each test set. `folds` is a count, a stored column, or None for the default."""
    if folds is None and len(ids) > CROSS_VALIDATED:
        tests = [np.flatnonzero(hold_out(groups, TEST_SHARE, MAX_TESTED, seed=1))]
    elif isinstance(folds, str) and not folds.lstrip("-").isdecimal():
        tests = _stored_folds(store, ids, folds)
    else:
        tests = _random_folds(groups, DEFAULT_FOLDS if folds is None else int(folds))
    if any(len(np.setdiff1d(groups, groups[test])) < MIN_GROUPS for test in tests):
        raise MolscatterError(
            f"too few molecules: a fold of these {len(ids)} leaves under {MIN_GROUPS} distinct "
            "ones to train on; add more, or use --folds 0 to fit without a test"
        )
    distinct = len(np.unique(store.column("graph", ids)))
    if distinct < MIN_GROUPS:
        say(
            f"these are geometries of only {distinct} distinct molecules, so the errors hold for "
            "new geometries of those, not for other molecules"
        )
    return tests


def _stored_folds(store: Store, ids: NDArray[np.int64], column: str) -> list[Rows]:
    labels = store.values_of(column, ids)
    missing = np.isnan(labels).sum()
    if missing:
        raise MolscatterError(f"{missing} of the {len(ids)} molecules have no {column}")
    distinct = np.unique(labels)
    if not 2 <= len(distinct) <= MAX_FOLDS:
        raise MolscatterError(
            f"{column} has {len(distinct)} different values; a fold column has 2 to {MAX_FOLDS}"
        )
    return [np.flatnonzero(labels == label) for label in distinct]


def _random_folds(groups: NDArray[np.int64], count: int) -> list[Rows]:
    if count == 0:
        return []
    if not 2 <= count <= MAX_FOLDS:
        raise MolscatterError(f"folds is 0, a count from 2 to {MAX_FOLDS} or a column, not {count}")
    available = len(np.unique(groups))
    if count > available:
        raise MolscatterError(f"too few molecules: {count} folds of {available} distinct ones")
    assigned = assign_folds(groups, count, seed=1)
    return [np.flatnonzero(assigned == fold) for fold in range(count)]
