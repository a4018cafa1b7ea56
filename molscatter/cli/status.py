import json
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from molscatter.cli.options import DEFAULT_STORE, JsonOption, StoreOption

LISTED = 10
RUNS_LISTED = 5


def status(
    store: StoreOption = DEFAULT_STORE,
    show_all: Annotated[
        bool, typer.Option("--all", help="List every model with its settings, and every run.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Show the current models, the last runs, and where the store's data came from."""
    from molscatter.output.progress import printable
    from molscatter.steps.status import status
    from molscatter.storage.store import Store

    summary = status(Store.existing(store))
    print(json.dumps(summary) if as_json else "\n".join(map(printable, _lines(summary, show_all))))


def _lines(summary: dict[str, Any], show_all: bool) -> Iterator[str]:
    yield "{store}: {molecules} molecules, {labelled} labelled, {failed} failed".format(**summary)
    if summary["changes"]:
        yield "removed molecules: {removed}; changes in `molscatter history`: {changes}".format(
            **summary
        )
    for loss in summary["lost"]:
        yield f"lost: {loss}"
    models, runs = summary["models"], summary["flow_runs"][::-1]
    current = [model for model in models if model["current"]]
    sections = [
        ("models", models, current, _model_in_full if show_all else _model),
        ("runs of recipes, the latest first", runs, runs[:RUNS_LISTED], _flow_run),
        ("sources", summary["sources"], summary["sources"][-LISTED:], _source),
        ("features", summary["features"], summary["features"][-LISTED:], _features),
    ]
    for title, items, few, describe in sections:
        shown = items if show_all else few
        if items:
            omitted = f" ({len(shown)} of {len(items)}; --all lists the rest)"
            yield from ("", title + (omitted if len(shown) < len(items) else ""))
        for item in shown:
            head, *details = describe(item)
            yield from (f"  {head}", *(f"    {line}" for line in details))


def _flow_run(run: dict[str, Any]) -> Iterator[str]:
    yield "{started}, {recipe}: {state}".format(**run)
    if run["error"]:
        yield f"error: {run['error']}"
    elif run["result"]:
        yield run["result"] if run["state"] == "done" else f"last step: {run['result']}"


def _source(source: dict[str, Any]) -> Iterator[str]:
    if source["is_computed"]:
        yield f"{source['name']}: computed, {source['failed']} failed"
        yield from _provenance(source)
    elif not source["time"]:
        yield f"{source['name']}: found in segments that no manifest described"
    else:
        files = source["files"] or ["Python"]
        more = f" and {len(files) - 3} more" if len(files) > 3 else ""
        yield f"{source['name']}: imported {source['time']} from {', '.join(files[:3])}{more}"
    for known in source["properties"].values():
        unit = f" ({known['unit']})" if known["unit"] else ""
        yield f"{known['name']}{unit}: {known['molecules']} molecules"
    if source["forces"]:
        yield f"forces (kcal/mol/Å): {source['forces']} molecules"
    if source["densities"]:
        yield f"electron_density: {source['densities']} molecules"


def _features(features: dict[str, Any]) -> Iterator[str]:
    yield "{name} [{key}]: {width} features of {molecules} molecules".format(**features)
    yield from _provenance(features)


def _model(model: dict[str, Any]) -> Iterator[str]:
    yield f"{model['target']}, {model['time']}" + (" (current)" if model["current"] else "")
    if "damaged" in model:
        yield f"damaged: {model['damaged']}"
        return
    if "model" in model:
        yield "{model} on {preset}, trained on {n} molecules".format(**model)
    scores, unit = model.get("scores", {}), model.get("unit", "")
    errors = [
        f"{name} {value:.3g} {own_unit}".rstrip()
        for name, value, own_unit in (
            ("MAE", scores.get("mae"), unit),
            ("RMSE", scores.get("rmse"), unit),
            ("MAE of forces", model.get("force_mae"), "kcal/mol/Å"),
            ("MAE from SMILES", model.get("smiles_mae"), unit),
        )
        if value is not None
    ]
    yield f"held-out {', '.join(errors)}" if errors else "its error was not measured"


def _model_in_full(model: dict[str, Any]) -> Iterator[str]:
    yield from _model(model)
    details = {k: v for k, v in model.items() if k not in ("target", "time", "current", "key")}
    yield _pairs({k: v for k, v in details.items() if not isinstance(v, dict | list)})
    yield from (f"{k}: {_pairs(v)}" for k, v in details.items() if isinstance(v, dict) and v)


def _provenance(item: dict[str, Any]) -> Iterator[str]:
    yield f"settings: {_pairs(item['settings'])}"
    for used in item["versions"]:
        yield f"{used['molecules']} computed from {used['since']} by {_pairs(used['packages'])}"


def _pairs(fields: dict[str, Any]) -> str:
    return ", ".join(
        f"{k}={v:.4g}" if isinstance(v, float) else f"{k}={v}" for k, v in fields.items()
    )
