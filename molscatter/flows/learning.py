"""A recipe's [active] and [dynamics] tables, as the parts of a `Learner`."""

from collections.abc import Callable

import numpy as np

from molscatter.flows.recipe import Active, Recipe
from molscatter.models.dynamics import Conditions
from molscatter.steps.active.budget import Budget
from molscatter.steps.active.dynamics_pool import DynamicsPool
from molscatter.steps.active.goal import Goal
from molscatter.steps.active.pools import GeneratedPool, Pool, StoredPool
from molscatter.steps.active.rounds import Learner
from molscatter.steps.active.split import Split
from molscatter.storage.store import Store

FEW_MOLECULES = 25  # a fifth of fewer would be no test set, and might be most of the frames


def learner(
    store: Store,
    recipe: Recipe,
    table: Active,
    *,
    label: Callable[[list[int], float | None], object],
    tell: Callable[[str], object],
) -> Learner:
    return Learner(
        store=store,
        pool=_pool(recipe),
        method=recipe.method,
        label=label,
        budget=Budget(table.count, table.seconds),
        tell=tell,
        goal=Goal(table.mae, table.force_mae),
        split=split_of(store, recipe),
        pool_size=table.pool,
        batch=table.batch,
    )


def split_of(store: Store, recipe: Recipe) -> Split:
    if recipe.candidates == "store":
        return Split(by_frame=len(np.unique(store.column("graph"))) < FEW_MOLECULES)
    return Split(by_frame=recipe.candidates == "dynamics")


def _pool(recipe: Recipe) -> Pool:
    if table := recipe.dynamics:
        conditions = Conditions(temperature=table.temperature, timestep=table.timestep)
        return DynamicsPool(conditions, table.picoseconds)
    if recipe.generate and recipe.candidates == "generated":
        return GeneratedPool(recipe.generate.space, recipe.label.workers)
    return StoredPool(recipe.method)
