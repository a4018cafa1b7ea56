import json
from pathlib import Path
from typing import Annotated

import typer

from molscatter.cli.options import (
    DEFAULT_STORE,
    EngineOption,
    JsonOption,
    PresetOption,
    StoreOption,
)


def train(
    target: Annotated[str, typer.Option(help="The property to learn.")] = "atomization_energy",
    preset: PresetOption = None,
    model: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="ridge, pls, sparse, multilinear, kernel or neural.  "
            "[default: the best for the data]",
        ),
    ] = None,
    folds: Annotated[
        str | None,
        typer.Option(
            metavar="K|KEY",
            help="A count, or a stored fold column; 0 only fits.  "
            "[default: 5, or past 2000 molecules one test set]",
        ),
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="MODEL", help="Save the model here.")] = None,
    extensive: Annotated[
        bool | None,
        typer.Option(
            "--extensive/--intensive",
            help="Whether the property adds up over atoms.  [default: by its name and values]",
        ),
    ] = None,
    engine: EngineOption = "torch",
    as_json: JsonOption = False,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Featurize what is missing, cross-validate, and fit a model to all the molecules."""
    from molscatter.progress import printable
    from molscatter.steps.train import describe_run, train
    from molscatter.storage.store import Store

    run = train(Store(store), target, preset, model, folds, out, engine=engine, extensive=extensive)
    path = str(out or run.model_path)
    if as_json:
        shown = ("model", "preset", "unit", "n", "tested", "folds", "terms", "seconds")
        result = {"target": run.target, "mae": None, "rmse": None, **run.record.get("scores", {})}
        result |= {name: run.record[name] for name in shown if name in run.record}
        print(json.dumps(result | {"path": path}))
    else:
        print(printable(describe_run(run)), printable(f"model: {path}"), sep="\n")
