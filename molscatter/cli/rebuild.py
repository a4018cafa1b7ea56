from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from molscatter.cli.options import DEFAULT_STORE, DeviceOption, StoreOption

if TYPE_CHECKING:
    from molscatter.steps.rebuild import WantedModel
    from molscatter.storage.store import Store


def rebuild(
    recipe: Annotated[
        Path | None,
        typer.Argument(metavar="[RECIPE.toml]", help="Also train the models that it asks for."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list the work.")] = False,
    device: DeviceOption = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Recompute the features and models that are stale or damaged. Labels are kept."""
    from molscatter.output.progress import printable
    from molscatter.steps.rebuild import plan_rebuild
    from molscatter.storage.store import Store

    opened = Store.existing(store)
    repairs = plan_rebuild(opened, _wanted_by(recipe, opened) if recipe else [])
    if not repairs:
        print("nothing is stale or damaged")
    for repair in repairs:
        print(
            printable(f"would {repair.description}" if dry_run else repair.description), flush=True
        )
        if not dry_run:
            repair.run()


def _wanted_by(path: Path, store: "Store") -> list["WantedModel"]:
    from molscatter.flows.learning import split_of
    from molscatter.flows.recipe import load_recipe
    from molscatter.steps.rebuild import WantedModel
    from molscatter.steps.train import check_training

    recipe = load_recipe(path)
    wanted = []
    for entry in recipe.train:
        request = entry.request(store, recipe.target(store, entry))
        check_training(request, out=entry.out)
        if recipe.active:  # only a candidate, which the next run tests
            training_ids, _ = split_of(store, recipe).parts(store, store.values(request.target)[0])
            wanted.append(WantedModel(request, ids=training_ids, promote=False))
        else:
            wanted.append(WantedModel(request, out=entry.out))
    return wanted
