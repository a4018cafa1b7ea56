from pathlib import Path
from typing import Annotated

import typer

from molscatter.cli.options import DEFAULT_STORE, StoreOption


def rebuild(
    recipe: Annotated[
        Path | None,
        typer.Argument(metavar="[RECIPE.toml]", help="Also train the models that it asks for."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list the work.")] = False,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Recompute the features and models that are stale or damaged. Labels are kept."""
    from molscatter.flows.recipe import load_recipe
    from molscatter.output.progress import printable
    from molscatter.steps.active import split
    from molscatter.steps.rebuild import plan_rebuild
    from molscatter.steps.train import check_choice
    from molscatter.storage.store import Store

    opened, wanted = Store.existing(store), []
    if recipe:
        loaded = load_recipe(recipe)
        for entry in loaded.train:
            check_choice(entry.preset, entry.model, entry.out, entry.target, entry.delta)
            target = loaded.target(opened, entry)
            request = dict(entry, target=target, delta=entry.base(opened))
            if loaded.active:  # only a candidate, which the next run tests
                request |= {
                    "ids": split(opened, target)[0],
                    "promote": False,
                    "out": None,
                }
            wanted.append(request)
    if not (jobs := plan_rebuild(opened, wanted)):
        print("nothing is stale or damaged")
    for job in jobs:
        print(printable(f"would {job.description}" if dry_run else job.description), flush=True)
        if not dry_run:
            job.run()
