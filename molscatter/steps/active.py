"""Active learning: label what the model is least sure of, and keep a model only if it is no worse.

One graph in five, by its hash, belongs to the test set for good. Such a molecule is never trained
on and never chosen, so the test set stays what it was before the first round.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from time import time

import numpy as np
from numpy.typing import NDArray

from molscatter.chem.generation.space import Space
from molscatter.errors import MolscatterError
from molscatter.models.file import load_model
from molscatter.models.model import Model
from molscatter.molecules.molecule import Molecule
from molscatter.output.progress import progress_bar
from molscatter.steps.generate import PREFIX, Family, add_families, generated_ids, new_families
from molscatter.storage.records import Run
from molscatter.storage.store import Store

CHOSEN = f"{PREFIX}active-"
TEST_EVERY = 5
FIRST_BATCH = 16  # under a budget of time, before the pace is known


@dataclass(frozen=True)
class Verdict:
    current: Run
    promoted: bool
    tested: int
    mae: float
    previous_mae: float | None
    """None where no earlier model could be tested fairly."""

    def __str__(self) -> str:
        text = f"test MAE {self.mae:.3g} on {self.tested} molecules"
        if self.previous_mae is not None:
            text += f", against {self.previous_mae:.3g}"
        return f"{text}: the {'new' if self.promoted else 'earlier'} model is the current one"


def split(store: Store, target: str) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The ids of the training molecules and of the test molecules."""
    ids = store.values(target)[0]
    tested = store.column("graph", ids) % TEST_EVERY == 0
    if not tested.any():
        raise MolscatterError(
            f"none of the {len(ids)} labelled molecules is in the test set; raise [generate] count"
        )
    return ids[~tested], ids[tested]


def promote(store: Store, candidate: Run) -> Verdict:
    """Make `candidate` current unless the current model is better on the test set."""
    test = split(store, candidate.target)[1]
    incumbent = store.current_runs().get(candidate.target)
    if incumbent and np.isin(test, incumbent.arrays["ids"]).any():
        incumbent = None  # `molscatter train` made it from everything, so it would always win
    models = [load_model(run.model_path) for run in (candidate, incumbent) if run]
    # A model has no answer for an element that it never saw.
    molecules = [
        m for m in store.molecules(test) if all(model.composition.covers(m) for model in models)
    ]
    if not molecules:
        raise MolscatterError("no test molecule has only trained elements; raise [generate] count")
    reference = store.values_of(candidate.target, [molecule.id for molecule in molecules])
    errors = [float(np.abs(model.assess(molecules).value - reference).mean()) for model in models]
    if incumbent and not errors[0] <= errors[1]:
        return Verdict(incumbent, False, len(molecules), *errors)
    store.make_current(candidate)
    return Verdict(candidate, True, len(molecules), errors[0], errors[1] if incumbent else None)


def uncertainty(model: Model, molecules: Sequence[Molecule]) -> NDArray[np.float64]:
    """Half the width of each prediction's interval; infinite where there is no prediction."""
    widths = np.full(len(molecules), np.inf)
    known = [row for row, molecule in enumerate(molecules) if model.composition.covers(molecule)]
    if known:
        widths[known] = model.assess([molecules[row] for row in known]).half_width
    return widths


def propose(store: Store, run: Run, space: Space, size: int) -> list[Family]:
    """A pool of molecules that the store lacks, those that `run` is least sure of first."""
    fresh = replace(space, seed=hash((space.seed, len(store))))
    pool: list[Family] = []
    with progress_bar("generating a pool", size) as advance:
        for batch in new_families(
            store, fresh, size, advance, admits=lambda k: k % TEST_EVERY != 0
        ):
            pool += batch
    widths = uncertainty(load_model(run.model_path), [family[0] for _, family in pool])
    return [pool[index] for index in np.argsort(-widths, kind="stable")]


def acquire(
    store: Store,
    ranked: list[Family],
    label: Callable[[list[int], float | None], object],
    seconds: float | None = None,
) -> int:
    """Store and `label(ids, deadline)` them in order, as far as the time goes. Returns how many.

    Only about as many are stored as can be labelled, since any later run would label the rest.
    """
    start, taken = time(), 0
    deadline = None if seconds is None else start + seconds
    size = len(ranked) if deadline is None else FIRST_BATCH
    while size and (batch := ranked[taken : taken + size]):
        before = len(np.unique(store.column("graph", generated_ids(store, CHOSEN))))
        label(add_families(store, batch, CHOSEN, before), deadline)
        taken += len(batch)
        if deadline is not None:
            size = max(min(taken, int(taken * (deadline - time()) / (time() - start))), 0)
    return taken
