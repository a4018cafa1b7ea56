"""The default for more data than the kernel takes: the network, unless part of them does better.

Just past its limit, the kernel on what it can take is often more accurate than the network on all.
Without this test, more labels would give a worse model.
"""

from collections import Counter
from dataclasses import replace

import numpy as np

from molscatter.models.arrays import Rows
from molscatter.models.bases import ModelBase
from molscatter.models.composition import lowest_state
from molscatter.models.registry import MODELS
from molscatter.models.training import fitting
from molscatter.models.training.blueprint import Blueprint, Fitted, TrainingSet
from molscatter.models.training.cross_validation import predicted_for
from molscatter.models.training.start import Choice, fit_best, started
from molscatter.output.progress import say

OF_EACH_KIND = 20  # molecules of each set of elements, charge and spin, which go in first


def fit_with_rival(
    blueprint: Blueprint, data: TrainingSet, start: ModelBase | None
) -> tuple[Choice, Rows]:
    """`fit_best`, or the kernel if that is a rival and wins; and the rows of `data` that it has."""
    first, all_rows = fit_best(blueprint, data, start), np.arange(len(data))
    if not blueprint.has_rival:
        return first, all_rows
    network = first.fitted
    held = np.flatnonzero(~np.isnan(network.residuals))
    wrong = np.array([label.row for label in network.wrong_labels], np.intp)
    unseen = np.concatenate([held, wrong])
    seen = within_kernel_limits(data, np.setdiff1d(all_rows, unseen))

    say(f"fitting kernel to {len(seen)} of the molecules, which may do better")
    kernel = fit_best(replace(blueprint, model="kernel"), data.take(seen), start)
    model, plan, test = kernel.fitted.model, kernel.blueprint, data.take(unseen)
    if not all(map(model.composition.covers, data.molecules)):
        return first, all_rows
    if plan.start:
        _, test = started(plan, test, plan.start, relax=plan.relaxed)
    errors = (predicted_for(model, test) - test.values)[: len(held)]
    own, other = np.abs(errors).mean(), np.abs(network.residuals[held]).mean()
    say(f"the held-out error is {own:.3g} by the kernel, and {other:.3g} by the network")
    if other <= own:
        return first, all_rows

    rows = np.concatenate([seen, unseen])
    whole = replace(
        data.take(rows),
        molecules=[*kernel.data.molecules, *test.molecules],
        forces=data.forces and [*(kernel.data.forces or ()), *(test.forces or ())],
    )
    residuals = np.full(len(rows), np.nan)
    residuals[len(seen) : len(seen) + len(held)] = errors
    places = enumerate(network.wrong_labels, start=len(seen) + len(held))
    wrong_labels = kernel.fitted.wrong_labels + [label._replace(row=row) for row, label in places]
    fitted = Fitted(replace(model, mae=float(own)), wrong_labels, residuals, force_mae=None)
    return kernel._replace(data=whole, fitted=fitted), rows


def within_kernel_limits(data: TrainingSet, rows: Rows) -> Rows:
    """As many random ones as the kernel takes by default, with some of every kind."""
    rows = np.random.default_rng(0).permutation(rows)
    counts: Counter[object] = Counter()
    sizes, is_common = np.empty(len(rows), int), np.empty(len(rows), bool)
    for place, molecule in enumerate(data.take(rows).molecules):
        kind = frozenset(molecule.numbers.tolist()), lowest_state(molecule)
        counts[kind] += 1
        sizes[place], is_common[place] = len(molecule.numbers), counts[kind] > OF_EACH_KIND
    order = np.argsort(is_common, kind="stable")[: MODELS["kernel"].max_molecules]
    return np.sort(rows[order[sizes[order].cumsum() <= fitting.KERNEL_ATOMS]])
