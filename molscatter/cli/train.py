import json
from pathlib import Path
from typing import Annotated

import typer

from molscatter.cli.options import (
    DEFAULT_STORE,
    EngineOption,
    FoldsOption,
    JsonOption,
    PresetOption,
    StoreOption,
)


def train(
    target: Annotated[
        str, typer.Option(help="A property, or electron_density.")
    ] = "atomization_energy",
    preset: PresetOption = None,
    model: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="ridge, pls, sparse, multilinear, laplacian, kernel or neural.  "
            "[default: the best for the data]",
        ),
    ] = None,
    folds: FoldsOption = None,
    out: Annotated[Path | None, typer.Option(metavar="MODEL", help="Save the model here.")] = None,
    extensive: Annotated[
        bool | None,
        typer.Option(
            "--extensive/--intensive",
            help="Whether the property adds up over atoms.  [default: by its name and values]",
        ),
    ] = None,
    delta: Annotated[
        str | None,
        typer.Option(
            metavar="SOURCE|PROPERTY",
            help="Learn the difference from a cheaper value, such as that of pbe/sto-3g.",
        ),
    ] = None,
    engine: EngineOption = "torch",
    as_json: JsonOption = False,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Featurize what is missing, cross-validate, and fit a model to all the molecules."""
    from molscatter.output.progress import printable
    from molscatter.steps.runs import describe_run
    from molscatter.steps.train import train
    from molscatter.storage.store import Store

    run = train(
        Store(store),
        target,
        preset,
        model,
        folds,
        out,
        engine=engine,
        extensive=extensive,
        delta=delta,
    )
    path = str(out or run.model_path)
    if as_json:
        shown = ("model", "preset", "unit", "n", "tested", "folds", "terms", "seconds")
        result = {"target": run.target, "mae": None, "rmse": None, **run.record.get("scores", {})}
        result |= {name: run.record[name] for name in shown if name in run.record}
        print(json.dumps(result | {"path": path}))
    else:
        print(printable(describe_run(run)), printable(f"model: {path}"), sep="\n")
