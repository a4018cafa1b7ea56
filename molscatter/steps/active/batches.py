"""One round's batch: what the model gains most from, and what the test set needs to keep up."""

from collections.abc import Callable

import numpy as np

from molscatter.errors import MolscatterError
from molscatter.models.model import Model
from molscatter.models.selection import choose
from molscatter.molecules.molecule import Molecule
from molscatter.steps.active.pools import Drawn
from molscatter.steps.active.rehearsal import StandIn
from molscatter.steps.active.split import Split, tests_wanted
from molscatter.steps.generate import Family
from molscatter.storage.records import Ids
from molscatter.storage.store import Store

# Labelled molecules that a choice takes into account. Time grows as the square of their atoms.
MAX_KNOWN, MAX_KNOWN_ATOMS = 6000, 150_000


def plan_batch(
    store: Store,
    drawn: Drawn,
    *,
    model: Model,
    labelled: Ids,
    split: Split,
    size: int,
    cost: Callable[[Molecule], float] | None = None,
    stand_in: StandIn | None = None,
) -> list[Family]:
    """Up to `size` candidates, in an order that may be cut short anywhere."""
    training, test = split.parts(store, labelled)
    tests = [family for family in drawn.sample if split.is_tested(family)]
    urgent = [family for family in drawn.urgent if not split.is_tested(family)]
    others = [
        family
        for family in drawn.sample
        if not split.is_tested(family) and _has_features(model, family[1][0])
    ]
    each = geometries_each(drawn)
    lacking = (tests_wanted(len(labelled) + size * each) - len(test)) // each
    tests = tests[: max(min(lacking, size // 2), size - len(urgent) - len(others), 0)]
    urgent = urgent[: (size - len(tests) + 1) // 2]
    known = [*_known(store, model, training), *(family[0] for _, family in urgent)]
    candidates = [family[0] for _, family in others]
    rows = choose(
        model,
        labelled=known,
        candidates=candidates,
        count=size - len(tests) - len(urgent),
        costs=np.array([sum(map(cost, family)) for _, family in others]) if cost else None,
        rehearsal=stand_in.rehearse(store, model, known, candidates) if stand_in else None,
    )
    return _interleaved([*urgent, *(others[row] for row in rows)], tests)


def geometries_each(drawn: Drawn) -> int:
    """How many labels a candidate brings."""
    return round(np.mean([len(family) for _, family in drawn.sample] or [1]))


def _known(store: Store, model: Model, ids: Ids) -> list[Molecule]:
    sample = np.random.default_rng(0).permutation(ids)[:MAX_KNOWN]
    molecules = store.molecules(sample[store.column("size", sample).cumsum() <= MAX_KNOWN_ATOMS])
    return [molecule for molecule in molecules if _has_features(model, molecule)]


def _has_features(model: Model, molecule: Molecule) -> bool:
    """A new element is no obstacle, since the next model will have it."""
    try:
        if model.composition.covers(molecule):
            model.predictor.descriptor.check(molecule)
    except MolscatterError:
        return False
    return True


def _interleaved(first: list[Family], second: list[Family]) -> list[Family]:
    places = [(row + 0.5) / len(part) for part in (first, second) for row in range(len(part))]
    joined = [*first, *second]
    return [joined[row] for row in np.argsort(places, kind="stable")]
