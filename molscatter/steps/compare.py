"""Several presets and models, measured on the same folds."""

from collections.abc import Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from molscatter.errors import MolscatterError
from molscatter.steps.preparing import resolve_base
from molscatter.steps.runs import evaluation_of
from molscatter.steps.train import check_choice, train
from molscatter.steps.train_density import is_density
from molscatter.storage.records import Run
from molscatter.storage.store import Store

if TYPE_CHECKING:
    from matplotlib.figure import Figure

USUAL = ("readout", "readout:sparse", "kymatio-qm7:sparse", "fourier:sparse", "coulomb")
CURVES = {"training molecules": "learning_curve", "terms": "terms_curve"}

Row = dict[str, Any]


def compare(
    store: Store,
    candidates: Sequence[str] = USUAL,
    target: str = "atomization_energy",
    folds: int | str | None = None,
) -> list[Row]:
    """Each candidate is `PRESET[:MODEL[:DELTA]]`. The runs are kept, but none is made current."""
    if str(folds) == "0":
        raise MolscatterError("a comparison needs held-out molecules, so --folds cannot be 0")
    if is_density(target):
        raise MolscatterError("only the operator learns densities, so there is nothing to compare")
    choices = [[part or None for part in f"{text}::".split(":")[:3]] for text in candidates]
    for preset, model, delta in choices:
        check_choice(preset, model, target=target, delta=delta)
    known, ids = store.require_molecules().resolve(target), None
    if bases := [base for *_, delta in choices if (base := resolve_base(store, known, delta))]:
        ids = reduce(np.intersect1d, (store.values(base.qualified)[0] for base in bases))
    return rows_of(
        [train(store, target, p, m, folds, ids=ids, promote=False, delta=d) for p, m, d in choices]
    )


def latest_comparison(runs: Sequence[Run]) -> list[Row]:
    """Of the last split that several of these runs share, if there is one."""
    for split in dict.fromkeys(run.record.get("split") for run in reversed(runs)):
        if split and len(rows := rows_of([r for r in runs if r.record.get("split") == split])) > 1:
            return rows
    return []


def rows_of(runs: Sequence[Run]) -> list[Row]:
    """One for each preset, model and base, from its last run, on the molecules that all tested."""
    named = {_name(run): (run.record, found) for run in runs if (found := evaluation_of(run))}
    shared = reduce(np.intersect1d, (found.ids for _, found in named.values()))
    return [
        {
            "name": name,
            "mae": float(np.abs(errors).mean()),
            "rmse": float(np.sqrt(np.mean(errors**2))),
            "tested": len(errors),
            **{key: record.get(key) for key in ("unit", "terms", "seconds_to_predict")},
            **{key: getattr(found, key) for key in CURVES.values()},
        }
        for name, (record, found) in named.items()
        if len(errors := found.errors[np.isin(found.ids, shared)])
    ]


def _name(run: Run) -> str:
    base = run.record["request"].get("delta") or ""
    parts = (
        run.record["preset"],
        run.record["model"],
        base.removeprefix(run.target.partition("@")[0] + "@"),
    )
    return ":".join(filter(None, parts))


def picture(rows: Sequence[Row]) -> "Figure":
    from molscatter.reports.pictures import curves

    named = {label: {row["name"]: row[key] for row in rows} for label, key in CURVES.items()}
    return curves(named, f"MAE ({rows[0]['unit']})" if rows[0]["unit"] else "MAE")
