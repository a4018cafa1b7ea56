"""Which molecules a run is tested on."""

import numpy as np
from numpy.typing import NDArray

from molscatter.errors import MolscatterError
from molscatter.models.arrays import Rows
from molscatter.models.validation.splits import MIN_GROUPS, assign_folds, hold_out
from molscatter.output.progress import say
from molscatter.storage.store import Store

CROSS_VALIDATED = 2000  # by default; past this many molecules, one test set measures well enough
MAX_FOLDS = 100


def groups_of(store: Store, ids: NDArray[np.int64], target: str) -> NDArray[np.int64]:
    """Geometries with one bond graph form a group, which is never split."""
    if len(ids) < MIN_GROUPS:
        raise MolscatterError(
            f"too few molecules: {len(ids)} have {target}, and training needs {MIN_GROUPS} or more"
        )
    graphs = store.column("graph", ids)
    if (distinct := len(np.unique(graphs))) >= MIN_GROUPS:
        return graphs
    say(
        f"these are geometries of only {distinct} distinct molecules, so the errors hold for new "
        "geometries of those, not for other molecules"
    )
    return ids


def held_out_sets(
    store: Store, ids: NDArray[np.int64], groups: NDArray[np.int64], folds: int | str | None
) -> list[Rows]:
    """The rows of each test set."""
    if folds is None and len(ids) > CROSS_VALIDATED:
        tests = [np.flatnonzero(hold_out(groups, 0.1, 5000, seed=1))]
    elif isinstance(folds, str) and not folds.lstrip("-").isdecimal():
        labels = store.values_of(folds, ids)
        distinct = np.unique(labels)
        if missing := np.isnan(labels).sum():
            raise MolscatterError(f"{missing} of the {len(ids)} molecules have no {folds}")
        if not 2 <= len(distinct) <= MAX_FOLDS:
            raise MolscatterError(
                f"{folds} has {len(distinct)} different values; a fold column has 2 to {MAX_FOLDS}"
            )
        tests = [np.flatnonzero(labels == label) for label in distinct]
    elif (count := 5 if folds is None else int(folds)) == 0:
        tests = []
    elif not 2 <= count <= MAX_FOLDS:
        raise MolscatterError(f"folds is 0, a count from 2 to {MAX_FOLDS} or a column, not {count}")
    elif count > (available := len(np.unique(groups))):
        raise MolscatterError(f"too few molecules: {count} folds of {available} distinct ones")
    else:
        tests = [np.flatnonzero(assign_folds(groups, count, seed=1) == k) for k in range(count)]
    if any(len(np.setdiff1d(groups, groups[test])) < MIN_GROUPS for test in tests):
        raise MolscatterError(
            f"too few molecules: a fold of these {len(ids)} leaves under {MIN_GROUPS} distinct "
            "ones to train on; add more, or use --folds 0 to fit without a test"
        )
    return tests
