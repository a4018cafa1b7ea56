"""Cross-validate and fit a model on the store's molecules, and keep the run."""

import hashlib
import json
import shutil
import time
from dataclasses import fields
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from molscatter.errors import MolscatterError
from molscatter.features.descriptor import Descriptor
from molscatter.features.presets import DEFAULT_PRESET, PRESETS, find_preset
from molscatter.files import replacing
from molscatter.models.atomic import AtomicRegressor
from molscatter.models.baseline import is_extensive
from molscatter.models.catalogue import MODELS, default_model, new_regressor
from molscatter.models.evaluation import Evaluation
from molscatter.models.model import Target
from molscatter.models.saved import is_model, save_model
from molscatter.models.splits import assign_folds, hold_out
from molscatter.models.training import MIN_GROUPS, Rows, Training
from molscatter.progress import say
from molscatter.steps.featurize import complete_features, feature_settings
from molscatter.storage.records import Run, versions_of
from molscatter.storage.store import Store

CROSS_VALIDATED = 2000  # by default; past this many molecules, one test set measures well enough
MAX_FOLDS = 100


def train(
    store: Store,
    target: str = "atomization_energy",
    preset: str | None = None,
    model: str | None = None,
    folds: int | str | None = None,
    out: Path | None = None,
    ids: ArrayLike | None = None,
    promote: bool = True,
    engine: str = "torch",
    extensive: bool | None = None,
) -> Run:
    """A run with the same data and settings is reused. `promote` makes its model the current one.

    `folds` is a count, 0 for no test, or a stored column. `ids` limits the molecules.
    """
    request = {"preset": preset, "model": model, "folds": folds, "engine": engine}
    check_choice(preset, model, out)
    known = store.require_molecules().resolve(target)
    request |= {"target": known.qualified, "extensive": extensive}
    used, values = store.values(known.qualified)
    if ids is not None:
        used, values = used[chosen := np.isin(used, ids)], values[chosen]
    # In order of id, the result does not depend on the order in which labels arrived.
    used, values = np.sort(used), values[np.argsort(used)]
    groups = _groups(store, used, known.name)
    tests = _tests(store, used, groups, folds)

    molecules = list(store.molecules(used))
    numbers = np.concatenate([molecule.numbers for molecule in molecules])
    preset = preset or DEFAULT_PRESET
    descriptor = find_preset(preset).for_elements(np.unique(numbers))
    if extensive is None:
        extensive = is_extensive(known.column, molecules, values)
    unit = known.unit or ("kcal/mol" if known.column.endswith("energy") else "")
    # Forces are the gradient of an energy, not of the other properties from the same source.
    is_energy = extensive and known.column.endswith("energy")
    forces = store.forces(known.qualified, used) if is_energy else {}
    model = model or default_model(descriptor, len(numbers), sum(f.size for f in forces.values()))
    record = _settings(descriptor, model, engine)
    record |= {"preset": preset, "extensive": extensive}
    key = _key([record, known.qualified], used, values, np.sort([*forces]), *tests)

    if (run := store.run(key)) is None:
        start, features = time.monotonic(), None
        if record["features"]:
            complete_features(store, preset, descriptor, engine, used)
            features = store.features(record["features"], used)
        job = Training(
            Target(known.name, unit, extensive),
            *(preset, descriptor, model, molecules, values, groups, features),
            [forces.get(molecule.id) for molecule in molecules] if forces else [],
        )
        record |= {"request": request, "unit": unit, "n": len(used), "folds": len(tests)}
        record["versions"] = versions_of("torch", "numpy")
        arrays = {"ids": used} | ({} if ids is None else {"requested_ids": np.asarray(ids)})
        if tests:
            evaluation = job.evaluate(tests, used)
            record |= {"scores": evaluation.scores(), "tested": len(evaluation.ids)}
            arrays |= _stored(evaluation, record)
        say(f"fitting {model} to all {len(used)} molecules")
        fitted = job.fit(np.arange(len(used)))
        if terms := getattr(fitted.regressor, "terms_", None):
            record["terms"] = terms
        record["seconds"] = round(time.monotonic() - start, 1)
        with TemporaryDirectory() as folder:
            save_model(fitted, path := Path(folder, "model"))
            run = store.add_run(key, known.qualified, record, arrays, path)
    if promote and store.current_runs().get(run.target) != run:
        store.make_current(run)
    if out:
        export_model(run, out)
    return run


def check_choice(preset: str | None, model: str | None, out: Path | None = None) -> None:
    """Refuse what is wrong whatever the data, before any work is done."""
    descriptor = find_preset(preset or DEFAULT_PRESET)
    if model:
        new_regressor(model, descriptor)
    if out and not out.parent.is_dir():
        raise MolscatterError(f"cannot save the model as {out}: there is no folder {out.parent}")
    if out and out.exists() and (out.is_dir() or (out.stat().st_size and not is_model(out))):
        raise MolscatterError(f"{out} exists and is not a molscatter model; choose another name")


def export_model(run: Run, out: Path) -> None:
    with replacing(out) as draft:
        shutil.copyfile(run.model_path, draft)


def describe_run(run: Run) -> str:
    record = run.record
    text = f"{record['model']} on {record['preset']}, for {run.target} of {record['n']} molecules"
    if scores := record.get("scores"):
        text += ": held-out MAE {mae:.3g}, RMSE {rmse:.3g} {unit}".format(
            **record, **scores
        ).rstrip()
        text += f" (from the composition alone, MAE {scores['baseline_mae']:.3g})"
    return text


def is_stale(run: Run) -> bool:
    """Whether its preset or its model has changed since."""
    record = run.record
    if record["preset"] not in PRESETS or record["model"] not in MODELS:
        return True
    descriptor = PRESETS[record["preset"]].for_elements(record["descriptor"]["elements"])
    settings = _settings(descriptor, record["model"], record["request"]["engine"])
    return any(record[name] != value for name, value in settings.items())


def evaluation_of(run: Run) -> Evaluation | None:
    """None if the run tested nothing."""
    if not run.record.get("scores"):
        return None
    arrays: dict[str, Any] = {
        k.removeprefix("test_"): a for k, a in run.arrays.items() if k.startswith("test_")
    }
    return Evaluation(**arrays, **run.record["curves"][0])


def _stored(evaluation: Evaluation, record: dict[str, Any]) -> dict[str, NDArray[Any]]:
    """Returns the evaluation's arrays, and puts the rest of it in the record."""
    parts = {field.name: getattr(evaluation, field.name) for field in fields(evaluation)}
    record["curves"] = [{k: v for k, v in parts.items() if not isinstance(v, np.ndarray)}]
    return {f"test_{k}": v for k, v in parts.items() if isinstance(v, np.ndarray)}


def _settings(descriptor: Descriptor, model: str, engine: str) -> dict[str, Any]:
    regressor, features = new_regressor(model, descriptor), feature_settings(descriptor, engine)
    if (atomic := isinstance(regressor, AtomicRegressor)) and engine != "torch":
        raise MolscatterError(f"the engine {engine!r} needs --preset kymatio-qm7")
    return {
        "model": model,
        "parameters": regressor.parameters() | {"algorithm_version": regressor.algorithm_version},
        "descriptor": descriptor.describe(),
        # Read-outs of single atoms are faster to compute than to read, so none are stored.
        "features": None if atomic else features.key,
    }


def _key(settings: object, *arrays: NDArray[Any]) -> str:
    digest = hashlib.blake2b(json.dumps(settings, sort_keys=True).encode(), digest_size=8)
    for array in arrays:
        digest.update(len(array).to_bytes(8) + array.tobytes())
    return digest.hexdigest()


def _groups(store: Store, ids: NDArray[np.int64], target: str) -> NDArray[np.int64]:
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


def _tests(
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
