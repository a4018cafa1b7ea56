"""A recipe as a Prefect flow. The store is the only cache, so every task just runs its step."""

from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from prefect import flow, task
from prefect.cache_policies import NO_CACHE

from molscatter.errors import MolscatterError
from molscatter.features.presets import find_preset
from molscatter.flows.labelling import label_molecules
from molscatter.flows.learning import learner
from molscatter.flows.locks import held
from molscatter.flows.recipe import Active, Add, Generate, Recipe, Train
from molscatter.flows.results import publish, tell
from molscatter.models.registry import MODELS
from molscatter.output.progress import say
from molscatter.steps.active.rehearsal import StandIn
from molscatter.steps.add import add
from molscatter.steps.featurize import featurize
from molscatter.steps.generate import count_generated, generate, generated_ids
from molscatter.steps.label import FAILURES_NAMED, headlines
from molscatter.steps.report import build_report
from molscatter.steps.runs import export_model
from molscatter.steps.train import train
from molscatter.storage.records import Run
from molscatter.storage.store import Store


@flow(name="molscatter")
def pipeline(recipe: Recipe, store: Path) -> None:
    carry_out(recipe, store)


def carry_out(recipe: Recipe, path: Path, grow: bool = False) -> None:
    """With `grow`, a recipe without active learning generates its count again, of new molecules."""
    store = Store(path)
    with held(store, "run", wait=True):
        if recipe.add:
            _add(store, recipe.add)
        recipe = recipe.for_store(store)
        if recipe.generate:
            _generate(store, recipe, recipe.generate, grow=grow and not recipe.active)
        _label(store, recipe, _ids_to_label(store, recipe))
        if recipe.active:
            runs = [_learn(store, recipe, recipe.active)]
        else:
            runs = [_train(store, recipe, entry) for entry in recipe.train]
        publish(store, runs, _report(store, [run.target for run in runs]))


@task(name="add", cache_policy=NO_CACHE)
def _add(store: Store, table: Add) -> None:
    result = add(
        store=store,
        paths=table.files,
        smiles=table.smiles,
        units=table.units,
        source=table.source,
        replace=table.replace,
        add_hydrogens=table.add_hydrogens,
    )
    conflicts = result.added.conflicts
    if conflicts:
        first = conflicts[0]
        raise MolscatterError(
            f"[add] met {len(conflicts)} changed values, such as {first.column} of "
            f"{first.molecule}, and no model was trained on the old ones; "
            "set replace = true under [add] to take the new ones"
        )
    replaced = f"; replaced {result.added.replaced} values" if result.added.replaced else ""
    skipped = f"; skipped {result.rejected} bad records" if result.rejected else ""
    tell(f"added {result.added.molecules} molecules{replaced}{skipped}")


@task(name="generate", cache_policy=NO_CACHE)
def _generate(store: Store, recipe: Recipe, table: Generate, grow: bool) -> None:
    count = table.count
    method = recipe.method if table.relax else None
    if grow:  # to the next multiple, so that a killed run is completed before another is begun
        count *= count_generated(store, table.space, method) // count + 1
    done = generate(store, table.space, count=count, method=method, workers=recipe.label.workers)
    tell(str(done))


def _ids_to_label(store: Store, recipe: Recipe) -> ArrayLike | None:
    """None stands for all."""
    if recipe.labels_everything:
        return None
    if recipe.candidates == "store":  # they may lack forces, or a base value
        return store.labelled(recipe.method)
    if recipe.generate:
        return generated_ids(store)
    # Only a Δ base is computed, and only where there is a value to correct it to.
    targets = [recipe.target(store, entry) for entry in recipe.train if entry.base_method]
    return [id_ for target in targets for id_ in store.values(target)[0].tolist()]


def _label(
    store: Store, recipe: Recipe, ids: ArrayLike | None, deadline: float | None = None
) -> None:
    if recipe.active and ids is not None and not np.size(ids):
        return
    for needed in recipe.needed:
        done = label_molecules(store, needed, recipe.label, ids=ids, deadline=deadline)
        for headline in headlines(store, done.failures[:FAILURES_NAMED]):
            say(f"failed: {headline}")
        tell(done.summary(needed.method))


@task(name="featurize", cache_policy=NO_CACHE)
def _featurize(store: Store, preset: str) -> None:
    tell(f"featurized {featurize(store, preset)} molecules with {preset}")


@task(name="train", cache_policy=NO_CACHE)
def _fit(store: Store, target: str, entry: Train) -> Run:
    result = train(store, **vars(entry.request(store, target)), out=entry.out)
    tell(str(result.record))
    return result.stored()


def _train(store: Store, recipe: Recipe, entry: Train) -> Run:
    if entry.preset and _reads_stored_features(entry.preset, entry.model):
        _featurize(store, entry.preset)
    return _fit(store, recipe.target(store, entry), entry)


def _reads_stored_features(preset: str, model: str | None) -> bool:
    """Atomwise models compute their own, and `train` chooses the densities to scatter."""
    descriptor = find_preset(preset)
    takes_features = MODELS[model].takes_features if model else not descriptor.is_atomwise
    return takes_features and not descriptor.density_source


@task(name="active-learning", cache_policy=NO_CACHE)
def _learn(store: Store, recipe: Recipe, table: Active) -> Run:
    """Returns the current model's run."""
    (entry,) = recipe.train
    rounds = learner(store, recipe, table, label=partial(_label, store, recipe), tell=tell)
    rounds.start()
    request = entry.request(store, recipe.target(store, entry))
    stand_in = StandIn.suiting(recipe.method, request) if table.rehearse else None
    verdict = rounds.learn(request, stand_in)
    if entry.out:
        export_model(verdict.run, entry.out)
    return verdict.run


@task(name="report", cache_policy=NO_CACHE)
def _report(store: Store, targets: list[str]) -> list[str]:
    """A page for each target's current model. Returns their summaries in Markdown."""
    summaries = []
    for number, target in enumerate(dict.fromkeys(targets), 1):
        report = build_report(store, target)
        page = report.save(store, store.path / f"report-{number}.html" if number > 1 else None)
        tell(f"report: {page}", for_status=False)
        summaries.append(report.markdown)
    return summaries
