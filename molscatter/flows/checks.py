"""What can be refused in a recipe before anything is stored or any server is asked."""

import asyncio
from datetime import UTC, datetime
from importlib.util import find_spec

import numpy as np
from ase.data import atomic_numbers

from molscatter.chem.methods.computing import check_request
from molscatter.chem.readers.formats import find_files
from molscatter.density import DENSITY
from molscatter.errors import MolscatterError
from molscatter.flows.recipe import Needed, Recipe, Schedule
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.property_name import PropertyName
from molscatter.steps.densities import is_density
from molscatter.steps.runs import TrainingRequest
from molscatter.steps.train import check_training
from molscatter.storage.store import Store


def check(recipe: Recipe, store: Store) -> None:
    """Raises `MolscatterError` for the first fault. It does not import Prefect."""
    if recipe.add:
        find_files(recipe.add.files)
        _ = recipe.add.units
    elif not recipe.generate:
        store.require_molecules()
    for needed in recipe.needed:
        _check_method(needed, recipe.generate.space.elements if recipe.generate else ())
    if recipe.label.dask and not find_spec("prefect_dask"):
        raise MolscatterError("[label] dask needs prefect-dask; install molscatter's `dask` extra")
    _check_models(recipe, store)


def check_schedule(schedule: Schedule | None) -> None:
    """By Prefect's own parser, so call it only after `server.connect`."""
    if not (schedule and schedule.cron):
        return
    from prefect.schedules import Cron
    from prefect.server.schemas.schedules import CronSchedule

    try:
        Cron(schedule.cron)
        # The parser lets 30 February pass, and the scheduler would then wait in silence.
        upcoming = CronSchedule(cron=schedule.cron).get_dates(n=1, start=datetime.now(UTC))
        asyncio.run(upcoming)
    except ValueError:
        raise MolscatterError(
            f"[schedule] cron: {schedule.cron!r} is no time that Prefect can schedule; "
            "the fields are minute, hour, day, month and weekday, as in '0 2 * * 5'"
        ) from None


def _check_method(needed: Needed, elements: tuple[str, ...]) -> None:
    needed.method.check()
    check_request(needed.method, forces=needed.forces, density=needed.density)
    for symbol in elements:
        cause = needed.method.unfitness(Molecule(np.array([atomic_numbers[symbol]]), np.zeros(3)))
        if cause:
            raise MolscatterError(cause)


def _check_models(recipe: Recipe, store: Store) -> None:
    has_operator = any(is_density(target) for target in store.current_runs())
    sources = {str(needed.method) for needed in recipe.needed}
    sources |= {source.name for source in store.sources()}
    if "label" in recipe.model_fields_set:
        sources.add(str(recipe.method))
    written = set()
    for entry in recipe.train:
        has_operator |= is_density(entry.target)
        if entry.preset == "learned" and not has_operator:
            raise MolscatterError(f"the preset 'learned' needs an earlier [[train]] of {DENSITY}")
        for name in (entry.target, entry.delta or ""):
            spelled = PropertyName.parse(name)
            is_known = spelled.source in sources or sources.issuperset(spelled.sources)
            if "/" in spelled.source and not is_known:
                raise MolscatterError(
                    f"{name}: neither the store nor the recipe has {spelled.source}"
                )
        request = TrainingRequest(
            target=entry.target, preset=entry.preset, model=entry.model, delta=entry.delta
        )
        check_training(request, out=entry.out)
        if entry.start and entry.start not in written and not entry.start.is_file():
            raise MolscatterError(f"[train] start: there is no model {entry.start}")
        written.add(entry.out)
