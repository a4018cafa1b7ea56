"""Train the density operator on the store's SCF densities, and keep the run."""

import time
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from molscatter.density import DENSITY
from molscatter.errors import MolscatterError
from molscatter.models.densities.model import OPERATOR
from molscatter.models.densities.training import SETTINGS, errors_of, fit_operator
from molscatter.steps.folds import groups_of, held_out_sets
from molscatter.steps.runs import keep_run, run_key
from molscatter.storage.densities import density_source, read_densities, with_density
from molscatter.storage.records import Run
from molscatter.storage.store import Store

MAX_TESTED = 500


def is_density(target: str) -> bool:
    return target.partition("@")[0] == DENSITY


def train_density(store: Store, request: dict[str, Any], ids: ArrayLike | None) -> Run:
    """The first fold is held out for good, so that a model on learned densities can be tested."""
    source = density_source(store, request["target"].partition("@")[2] or None)
    method = store.sources()[source]["name"]
    request = request | {"target": f"{DENSITY}@{method}"}
    used = np.sort(with_density(store, source))
    used = used if ids is None else used[np.isin(used, ids)]
    groups = groups_of(store, used, "a density")
    test = np.concatenate(
        [np.empty(0, int), *held_out_sets(store, used, groups, request["folds"])[:1]]
    )
    rows = np.flatnonzero(~np.isin(groups, groups[test]))
    if run := store.run(key := run_key([SETTINGS, request["target"]], used, test)):
        return run

    start = time.monotonic()
    pairs = zip(store.molecules(used), read_densities(store, source, used), strict=True)
    molecules = [replace(molecule, density=density) for molecule, density in pairs]
    model = fit_operator([molecules[row] for row in rows], method)
    record: dict[str, Any] = {"model": OPERATOR, "preset": "promolecular", "parameters": SETTINGS}
    record |= {
        "request": request,
        "unit": "of the electrons",
        "n": len(rows),
        "folds": min(len(test), 1),
    }
    if len(test):
        if not (tested := [molecules[r] for r in test if model.composition.covers(molecules[r])]):
            raise MolscatterError("no held-out molecule has only elements that the operator saw")
        learned, free = errors_of(model, tested := tested[:MAX_TESTED]).T
        scores = {"mae": learned.mean(), "rmse": np.sqrt(np.mean(learned**2))}
        scores |= {"max_error": learned.max(), "baseline_mae": free.mean()}
        record |= {"scores": {k: float(v) for k, v in scores.items()}, "tested": len(tested)}
    record["seconds"] = round(time.monotonic() - start, 1)
    arrays = {"ids": used[rows]} | ({} if ids is None else {"requested_ids": np.asarray(ids)})
    return keep_run(store, key, record, arrays, model)
