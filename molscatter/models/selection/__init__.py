"""Which molecules to label next, judged in a model's own features."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from molscatter.models.arrays import Floats, Rows, least_squares
from molscatter.models.model import Model
from molscatter.models.selection.design import most_informative
from molscatter.models.selection.similarity import similarity
from molscatter.molecules.molecule import Molecule

STRANGERS_AT_ONCE = 5  # enough that the next model covers them, and can rank the rest


class Rehearsal(NamedTuple):
    """The labels, and a cheap method's estimates of them. All are less the model's base."""

    labels: Floats
    of_labelled: Floats
    of_candidates: Floats


def choose(
    model: Model,
    *,
    labelled: Sequence[Molecule],
    candidates: Sequence[Molecule],
    count: int,
    costs: Floats | None = None,
    rehearsal: Rehearsal | None = None,
) -> Rows:
    """The rows of the `count` candidates that are best labelled together, the best first.

    Candidates with an element, a charge or a spin that the model never saw have no features. They
    lead, in the order given, and take at least their share of the batch.

    Args:
        model: Its features measure how alike two molecules are.
        labelled: The molecules that the next model is trained on anyway.
        candidates: A fair sample of the molecules that the model is meant for.
        count: How many to choose. There may be fewer candidates.
        costs: (candidates,), in any unit. With them, a label is judged by its worth over its cost.
        rehearsal: It shows where the model will fail, before any label is paid for.
    """
    is_covered = np.array([model.composition.covers(molecule) for molecule in candidates], bool)
    covered, strangers = np.flatnonzero(is_covered), np.flatnonzero(~is_covered)
    share = count * len(strangers) // max(len(candidates), 1)
    strangers = strangers[: min(count, max(share, STRANGERS_AT_ONCE, count - len(covered)))]
    count = min(count - len(strangers), len(covered))
    if not count:
        return strangers
    known = np.flatnonzero([model.composition.covers(molecule) for molecule in labelled])
    molecules = [labelled[row] for row in known.tolist()]
    molecules += [candidates[row] for row in covered.tolist()]
    remainders = None
    if rehearsal:
        labels = _beyond_baseline(model, molecules[: len(known)], rehearsal.labels[known])
        estimates = np.concatenate([rehearsal.of_labelled[known], rehearsal.of_candidates[covered]])
        remainders = labels, _beyond_baseline(model, molecules, estimates)
    rows = most_informative(
        similarity(model, molecules),
        known=len(known),
        count=count,
        costs=None if costs is None else costs[covered],
        rehearsal=remainders,
    )
    return np.concatenate([strangers, covered[rows]])


def _beyond_baseline(model: Model, molecules: Sequence[Molecule], values: Floats) -> Floats:
    """The part that a regressor has to learn. A missing value has none."""
    values = values * model.target.scales(molecules)
    columns, known = model.composition.columns(molecules), np.isfinite(values)
    return np.where(known, values - columns @ least_squares(columns[known], values[known]), 0)
