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
    if as_json:
        print(json.dumps(rows))
    else:
        _print(rows)


def _print(rows: list[dict[str, Any]]) -> None:
    from molscatter.output.tables import print_table
    from molscatter.steps.compare import CURVES

    table = []
    for row in rows:
        scores = map(row.get, ("name", "mae", "rmse", "terms"))
        table.append([*scores, 1e3 * row["seconds_to_predict"], row["tested"]])
    print_table(["", "MAE", "RMSE", "terms", "ms a molecule", "tested"], table)
    for label, key in CURVES.items():
        if table := [[row["name"], *_some_points(row[key])] for row in rows if row[key]]:
            print(f"\nMAE on the first fold, by {label}")
            print_table([], table)


def _some_points(curve: list[tuple[int, float]]) -> list[str]:
    """Up to seven, ending with the last."""
    stride = len(curve) // 7 + 1
    return [f"{n}: {error:.3g}" for n, error in curve[(len(curve) - 1) % stride :: stride]]
