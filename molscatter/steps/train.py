"""Cross-validate and fit a model on the store's molecules, and keep the run."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from molscatter.errors import MolscatterError
from molscatter.features.descriptor import Descriptor
from molscatter.features.presets import DEFAULT_PRESET, PRESETS, find_preset
from molscatter.models.atomwise.kernel.regressor import fits_kernel
from molscatter.models.atomwise.regressor import AtomwiseRegressor
from molscatter.models.composition import is_extensive
from molscatter.models.densities.model import OPERATOR
from molscatter.models.densities.training import SETTINGS
from molscatter.models.file import is_model
from molscatter.models.model import Model, Target
from molscatter.models.registry import MODELS, default_model, new_regressor
from molscatter.models.training import Training
from molscatter.molecules.molecule import Molecule
from molscatter.output.progress import say
from molscatter.steps import preparing
from molscatter.steps.featurize import complete_features, feature_settings
from molscatter.steps.folds import groups_of, held_out_sets
from molscatter.steps.runs import export_model, keep_run, run_key, stored_evaluation
from molscatter.steps.train_density import is_density, train_density
from molscatter.storage.records import Property, Run
from molscatter.storage.store import Store

TIMED = 32  # molecules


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
    delta: str | None = None,
) -> Run:
    """A run with the same data and settings is reused. `promote` makes its model the current one.

    `folds` is a count, 0 for no test, or a stored column. `ids` limits the molecules. `delta` is a
    property, or a source of the target's column, which the model learns to correct.
    """
    check_choice(preset, model, out, target, delta)
    store.require_molecules()
    request = {"preset": preset, "model": model, "folds": folds, "engine": engine}
    request |= {"target": target, "extensive": extensive, "delta": delta}
    run = (train_density if is_density(target) else _train_regressor)(store, request, ids)
    if promote and store.current_runs().get(run.target) != run:
        store.make_current(run)
    if out:
        export_model(run, out)
    return run


def _train_regressor(store: Store, request: dict[str, Any], ids: ArrayLike | None) -> Run:
    engine, extensive = request["engine"], request["extensive"]
    known = store.resolve(request["target"])
    base = preparing.resolve_base(store, known, request["delta"])
    request = request | {"target": known.qualified, "delta": base and base.qualified}
    molecules, values = _training_set(store, known, base, ids)
    used = np.array([molecule.id for molecule in molecules], np.int64)
    groups = groups_of(store, used, known.name)
    tests = held_out_sets(store, used, groups, request["folds"])
    split = run_key(known.qualified, used, values, *tests)  # runs that share it can be compared

    sizes = [len(molecule.numbers) for molecule in molecules]
    elements = np.unique(np.concatenate([molecule.numbers for molecule in molecules])).tolist()
    preset = request["preset"] or preparing.default_preset(store, base, request["model"], used)
    descriptor = find_preset(preset).for_data(elements, max(sizes))
    descriptor = preparing.with_origin(store, descriptor, elements, base, known)
    tests = preparing.unseen_by_operator(store, descriptor, groups, tests)
    if extensive is None:
        extensive = is_extensive(known.column, molecules, values)
    unit = known.unit or ("kcal/mol" if known.column.endswith("energy") else "")
    # Forces are the gradient of an energy, not of the other properties from the same source.
    is_energy = extensive and known.column.endswith("energy")
    takes_forces = is_energy and descriptor.has_gradient and not base
    forces = store.forces(known.qualified, used) if takes_forces else {}
    components = sum(own.size for own in forces.values())
    model = request["model"] or default_model(descriptor, sum(sizes), components)
    if model == "neural" and not (request["model"] or forces) and fits_kernel(molecules):
        say("--model kernel would be about a quarter more accurate here, and far slower to predict")
    record = _settings(descriptor, model, engine) | {"preset": preset, "extensive": extensive}
    names = [known.qualified, *([base.qualified] if base else [])]
    key = run_key([record, *names], used, values, np.sort([*forces]), *tests)
    if run := store.run(key):
        return run

    start, features = time.monotonic(), None
    if record["features"]:
        complete_features(store, preset, descriptor, engine, used)
        features = store.features(record["features"], used)
    job = Training(
        Target(known.name, unit, extensive),
        *(preset, descriptor, model, molecules, values, groups, features),
        [forces.get(molecule.id) for molecule in molecules] if forces else [],
        preparing.preparation_for(store, descriptor, base, known),
    )
    record |= {"request": request, "unit": unit, "n": len(used), "folds": len(tests)}
    arrays = {"ids": used} | ({} if ids is None else {"requested_ids": np.asarray(ids)})
    if tests:
        evaluation = job.evaluate(tests, used)
        record |= {"scores": evaluation.scores(), "tested": len(evaluation.ids), "split": split}
        arrays |= stored_evaluation(evaluation, record)
    say(f"fitting {model} to all {len(used)} molecules")
    fitted = job.fit(np.arange(len(used)))
    if terms := int(fitted.learned.state.get("terms_", 0)):
        record["terms"] = terms
    record["seconds"] = round(time.monotonic() - start, 1)
    if tests:
        record["seconds_to_predict"] = _pace(store, fitted, molecules)
    return keep_run(store, key, record, arrays, fitted)


def _training_set(
    store: Store, known: Property, base: Property | None, ids: ArrayLike | None
) -> tuple[list[Molecule], np.ndarray]:
    """In order of id, so that the result does not depend on the order in which labels arrived."""
    used = np.sort(store.values(known.qualified)[0])
    used = used if ids is None else used[np.isin(used, ids)]
    if base and len(lacking := np.setdiff1d(used, store.values(base.qualified)[0])):
        say(f"left out: {len(lacking)} molecules that have no {base.name}")
        used = np.setdiff1d(used, lacking)
    molecules = list(store.molecules(used))
    if base:
        pairs = zip(molecules, store.values_of(base.qualified, used).tolist(), strict=True)
        molecules = [replace(m, properties={base.qualified: value}) for m, value in pairs]
    return molecules, store.values_of(known.qualified, used)


def _pace(store: Store, model: Model, molecules: list[Molecule]) -> float:
    """Seconds to predict for one molecule among many. DFT counts as it did when labelling."""
    sample, needs = molecules[:: len(molecules) // TIMED + 1], model.preparation
    if needs.density == "scf":
        sample = preparing.with_densities(store, model.learned.descriptor, sample)
    model.predict(sample[:1])
    start = time.perf_counter()
    model.predict(sample)
    seconds = (time.perf_counter() - start) / len(sample)
    if needs.method:
        name = store.label_name(needs.method, "dft_seconds")
        seconds += float(store.values_of(name, [m.id for m in molecules]).mean())
    return seconds


def check_choice(
    preset: str | None,
    model: str | None,
    out: Path | None = None,
    target: str = "",
    delta: str | None = None,
) -> None:
    """Refuse what is wrong whatever the data, before any work is done."""
    descriptor = find_preset(preset or DEFAULT_PRESET)
    if is_density(target) and (preset or model or delta):
        raise MolscatterError(
            f"{target} is learned by the operator, with no preset, model or delta"
        )
    if model:
        new_regressor(model, descriptor)
    if out and not out.parent.is_dir():
        raise MolscatterError(f"cannot save the model as {out}: there is no folder {out.parent}")
    if out and out.exists() and (out.is_dir() or (out.stat().st_size and not is_model(out))):
        raise MolscatterError(f"{out} exists and is not a molscatter model; choose another name")


def is_stale(run: Run) -> bool:
    """Whether its preset or its model has changed since."""
    record = run.record
    if record["model"] == OPERATOR:
        return record["parameters"] != SETTINGS
    if record["preset"] not in PRESETS or record["model"] not in MODELS:
        return True
    descriptor = PRESETS[record["preset"]].like(record["descriptor"])
    settings = _settings(descriptor, record["model"], record["request"]["engine"])
    return any(record[name] != value for name, value in settings.items())


def _settings(descriptor: Descriptor, model: str, engine: str) -> dict[str, Any]:
    regressor, features = new_regressor(model, descriptor), feature_settings(descriptor, engine)
    if (atomic := isinstance(regressor, AtomwiseRegressor)) and engine != "torch":
        raise MolscatterError(f"the engine {engine!r} needs --preset kymatio-qm7")
    return {
        "model": model,
        "parameters": regressor.parameters() | {"algorithm_version": regressor.algorithm_version},
        "descriptor": descriptor.describe(),
        # Read-outs of single atoms are faster to compute than to read, so none are stored.
        "features": None if atomic else features.key,
    }
