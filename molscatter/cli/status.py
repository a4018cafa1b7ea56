import json
from collections.abc import Iterator
from typing import Any

from molscatter.cli.options import DEFAULT_STORE, JsonOption, StoreOption

LISTED = 10


def status(store: StoreOption = DEFAULT_STORE, as_json: JsonOption = False) -> None:
    """Show what the store holds, and where it came from."""
    from molscatter.output.progress import printable
    from molscatter.steps.status import status
    from molscatter.storage.store import Store

    summary = status(Store.existing(store))
    print(json.dumps(summary) if as_json else "\n".join(map(printable, _lines(summary))))


def _lines(summary: dict[str, Any]) -> Iterator[str]:
    yield "{store}: {molecules} molecules, {labelled} labelled, {failed} failed".format(**summary)
    if summary["changes"]:
        yield "removed molecules: {removed}; changes in `molscatter history`: {changes}".format(
            **summary
        )
    for loss in summary["lost"]:
        yield f"lost: {loss}"
    describers = {"sources": _source, "features": _features, "models": _model}
    for section, describe in describers.items():
        items = summary[section]
        if items:
            shown = [item for item in items[:-LISTED] if item.get("current")] + items[-LISTED:]
            omitted = f" ({len(shown)} of {len(items)}; --json has all)"
            yield from ("", section + (omitted if len(shown) < len(items) else ""))
            for item in shown:
                head, *details = describe(item)
                yield from (f"  {head}", *(f"    {line}" for line in details))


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
