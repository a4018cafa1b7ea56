"""A recipe as a Prefect flow. The store is the only cache, so every task just runs its step."""

from functools import partial
from pathlib import Path

from numpy.typing import ArrayLike
from prefect import flow, task
from prefect.cache_policies import NO_CACHE

from molscatter.chem.generation.space import Space
from molscatter.chem.readers import Units
from molscatter.features.density_integrals import DensityIntegrals
from molscatter.features.presets import find_preset
from molscatter.flows.labelling import label_molecules
from molscatter.flows.locks import held
from molscatter.flows.recipe import Active, Add, Generate, Recipe, Train
from molscatter.flows.results import publish, tell, tell_labelling
from molscatter.steps import active
from molscatter.steps.add import add
from molscatter.steps.featurize import featurize
from molscatter.steps.generate import count_generated, generate, generated_ids
from molscatter.steps.report import build_report
from molscatter.steps.runs import describe_run, export_model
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
        if recipe.generate:
            _generate(store, recipe, recipe.generate, grow and not recipe.active)
        if recipe.runs_dft:
            _label(store, recipe, None if recipe.labels_everything else generated_ids(store))
        if recipe.active and recipe.generate:
            runs = [_learn(store, recipe, recipe.active, recipe.generate.space)]
        else:
            runs = [_train(store, recipe, entry) for entry in recipe.train]
        publish(store, runs, _report(store, [run.target for run in runs]))


@task(name="add", cache_policy=NO_CACHE)
def _add(store: Store, table: Add) -> None:
    units = Units.declared(table.energy_unit, table.length_unit)
    result = add(store, table.files, table.smiles, units, table.source)
    skipped = f"; skipped {result.rejected} bad records" if result.rejected else ""
    tell(f"added {result.added.molecules} molecules{skipped}")


@task(name="generate", cache_policy=NO_CACHE)
def _generate(store: Store, recipe: Recipe, table: Generate, grow: bool) -> None:
    count, method = table.count, recipe.method if table.relax else None
    if grow:  # to the next multiple, so that a killed run is completed before another is begun
        count *= count_generated(store, table.space, method) // count + 1
    tell(str(generate(store, table.space, count, method, recipe.label.workers)))


def _label(
    store: Store, recipe: Recipe, ids: ArrayLike | None, deadline: float | None = None
) -> None:
    for variant in recipe.labellings:
        tell_labelling(variant.method, label_molecules(store, variant, ids, deadline))


@task(name="featurize", cache_policy=NO_CACHE)
def _featurize(store: Store, preset: str) -> None:
    tell(f"featurized {featurize(store, preset)} molecules with {preset}")


@task(name="train", cache_policy=NO_CACHE)
def _fit(store: Store, target: str, entry: Train, ids: ArrayLike | None = None) -> Run:
    """A model of part of the data is a candidate: it is neither made current nor saved."""
    out = entry.out if ids is None else None
    choice = entry.preset, entry.model, entry.folds
    run = train(store, target, *choice, out, ids, promote=ids is None, delta=entry.base(store))
    tell(describe_run(run))
    return run


def _train(store: Store, recipe: Recipe, entry: Train) -> Run:
    # Otherwise `train` picks the features, or their densities, and may need none stored.
    if entry.preset and not isinstance(find_preset(entry.preset), DensityIntegrals):
        _featurize(store, entry.preset)
    return _fit(store, recipe.target(store, entry), entry)


@task(name="active-learning", cache_policy=NO_CACHE)
def _learn(store: Store, recipe: Recipe, budget: Active, space: Space) -> Run:
    """One round. Returns the current model's run."""
    (entry,) = recipe.train
    target = recipe.target(store, entry)

    def retrain() -> tuple[Run, active.Verdict]:
        run = _fit(store, target, entry, active.split(store, target)[0])
        return run, active.promote(store, run)

    # The latest model chooses even if it is not current: it knows what has been labelled since.
    latest, _ = retrain()
    pool = active.propose(store, latest, space, budget.pool)
    chosen = active.acquire(
        store, pool[: budget.count], partial(_label, store, recipe), budget.seconds
    )
    used_up = ", all that is left of the space" if len(pool) < budget.pool else ""
    tell(f"chose {chosen} molecules from a pool of {len(pool)}{used_up}")
    _, verdict = retrain()
    tell(str(verdict))
    if entry.out:
        export_model(verdict.current, entry.out)
    return verdict.current


@task(name="report", cache_policy=NO_CACHE)
def _report(store: Store, targets: list[str]) -> list[str]:
    """A page for each target's current model. Returns their summaries in Markdown."""
    summaries = []
    for number, target in enumerate(dict.fromkeys(targets), 1):
        report = build_report(store, target)
        page = report.save(store, store.path / f"report-{number}.html" if number > 1 else None)
        tell(f"report: {page}")
        summaries.append(report.markdown)
    return summaries
