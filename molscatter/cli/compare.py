import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from molscatter.cli.options import (
    DEFAULT_STORE,
    DeviceOption,
    FoldsOption,
    JsonOption,
    PictureOption,
    StoreOption,
)
from molscatter.cli.outputs import ForceOption

if TYPE_CHECKING:
    from molscatter.steps.compare import Candidate

POINTS_SHOWN = 7


def compare(
    candidates: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[PRESET[:MODEL[:DELTA]]]...",
            help="Such as planar:sparse coulomb.  [default: scattering beside the baselines]",
        ),
    ] = None,
    target: Annotated[str, typer.Option(help="The property to learn.")] = "atomization_energy",
    folds: FoldsOption = None,
    out: PictureOption = None,
    force: ForceOption = False,
    device: DeviceOption = None,
    as_json: JsonOption = False,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Measure several presets and models on the same folds. The report then shows them too."""
    from molscatter.reports.pictures import check_picture_path, save_picture
    from molscatter.steps.compare import USUAL, compare, picture
    from molscatter.storage.store import Store

    check_picture_path(out, force=force)
    compared = compare(Store(store), candidates or USUAL, target=target, folds=folds)
    if out:
        save_picture(picture(compared), out)
    if as_json:
        print(json.dumps([asdict(candidate) for candidate in compared]))
    else:
        _print(compared)


def _print(candidates: list["Candidate"]) -> None:
    from molscatter.output.tables import print_table

    print_table(
        ["", "MAE", "RMSE", "terms", "ms a molecule", "tested"],
        [
            [c.name, c.mae, c.rmse, c.terms, 1e3 * c.seconds_to_predict, c.tested]
            for c in candidates
        ],
    )
    for against in candidates[0].curves:
        rows = [[c.name, *_some_points(c.curves[against])] for c in candidates if c.curves[against]]
        if rows:
            print(f"\nMAE on the first fold, by {against}")
            print_table([], rows)


def _some_points(curve: list[tuple[int, float]]) -> list[str]:
    """Evenly chosen, and ending with the last."""
    stride = len(curve) // POINTS_SHOWN + 1
    return [f"{n}: {error:.3g}" for n, error in curve[(len(curve) - 1) % stride :: stride]]
