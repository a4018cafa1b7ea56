import json
from typing import Annotated, Any

import typer

from molscatter.cli.options import (
    DEFAULT_STORE,
    FoldsOption,
    JsonOption,
    PictureOption,
    StoreOption,
)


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
    as_json: JsonOption = False,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Measure several presets and models on the same folds. The report then shows them too."""
    from molscatter.reports.pictures import check_picture_path, save_picture
    from molscatter.steps.compare import USUAL, compare, picture
    from molscatter.storage.store import Store

    check_picture_path(out)
    rows = compare(Store(store), candidates or USUAL, target, folds)
    if out:
        save_picture(picture(rows), out)
    print(json.dumps(rows)) if as_json else _print(rows)


def _print(rows: list[dict[str, Any]]) -> None:
    from molscatter.tables import print_table

    print_table(
        ["", "MAE", "RMSE", "terms", "ms a molecule", "tested"],
        [
            [
                *map(row.get, ("name", "mae", "rmse", "terms")),
                1e3 * row["seconds_to_predict"],
                row["tested"],
            ]
            for row in rows
        ],
    )
    for label, key in {"training molecules": "learning_curve", "terms": "terms_curve"}.items():
        if curves := {
            row["name"]: row[key][::-1][:: len(row[key]) // 7 + 1][::-1] for row in rows if row[key]
        }:
            print(f"\nMAE on the first fold, by {label}")
            print_table(
                [], [[name, *(f"{n}: {e:.3g}" for n, e in curve)] for name, curve in curves.items()]
            )
