import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from molscatter.chem.methods import METHODS
from molscatter.cli.options import (
    DEFAULT_STORE,
    DeviceOption,
    EngineOption,
    FoldsOption,
    JsonOption,
    PresetOption,
    StoreOption,
)
from molscatter.cli.outputs import ForceOption
from molscatter.models.registry import MODELS

if TYPE_CHECKING:
    from molscatter.steps.runs import RunRecord

_IN_JSON = (
    "model",
    "preset",
    "unit",
    "n",
    "tested",
    "folds",
    "terms",
    "seconds",
    "smiles_mae",
    "force_mae",
    "started_from",
    "scratch_mae",
    "suspects",
)


def train(
    target: Annotated[
        str, typer.Option(help="A property, or electron_density.")
    ] = "atomization_energy",
    preset: PresetOption = None,
    model: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help=f"{', '.join(MODELS)}.  [default: the best for the data]"
        ),
    ] = None,
    folds: FoldsOption = None,
    out: Annotated[Path | None, typer.Option(metavar="MODEL", help="Save the model here.")] = None,
    extensive: Annotated[
        bool | None,
        typer.Option(
            "--extensive/--intensive",
            help="Whether the property adds up over atoms.  [default: by its values]",
        ),
    ] = None,
    delta: Annotated[
        str | None,
        typer.Option(
            metavar="METHOD|SOURCE|PROPERTY",
            help=f"Learn the difference from a cheaper value: {', '.join(METHODS)}, or an "
            "imported one.",
        ),
    ] = None,
    smiles: Annotated[
        bool,
        typer.Option(
            "--smiles/--no-smiles",
            help="Whether to also learn the geometries that `predict` builds from SMILES.",
        ),
    ] = True,
    from_scratch: Annotated[
        bool, typer.Option("--from-scratch", help="Do not start from the shipped model, organic.")
    ] = False,
    start: Annotated[
        str | None,
        typer.Option(metavar="MODEL", help="A potential to start from, in the place of organic."),
    ] = None,
    engine: EngineOption = "torch",
    device: DeviceOption = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Fit a model to all the molecules, and measure it on held-out ones."""
    from molscatter.output.progress import printable
    from molscatter.steps.train import train
    from molscatter.storage.store import Store

    result = train(
        Store(store),
        target=target,
        preset=preset,
        model=model,
        folds=folds,
        engine=engine,
        extensive=extensive,
        delta=delta,
        smiles=smiles,
        from_scratch=from_scratch,
        start=start,
        out=out,
        force=force,
    )
    path = str(out or result.model_path)
    if as_json:
        print(json.dumps(_summary(result.record) | {"path": path}))
    else:
        print(printable(str(result.record)))
        print(printable(f"model: {path}"))


def _summary(record: "RunRecord") -> dict[str, Any]:
    fields = record.as_json()
    summary = {"target": record.request.target, "mae": None, "rmse": None}
    return summary | fields.get("scores", {}) | {k: fields[k] for k in _IN_JSON if k in fields}
