"""What a store holds, and where it came from."""

from dataclasses import asdict
from typing import Any

from molscatter.storage.manifest import FORMAT
from molscatter.storage.records import Run
from molscatter.storage.segment import DamageError
from molscatter.storage.store import Store


def status(store: Store) -> dict[str, Any]:
    """`labelled` counts molecules with an atomization energy from any source.

    `failed` counts those on which a DFT method failed and has not succeeded since.
    """
    store = store.frozen()
    failures, sources = store.failures(logs=False), [s._legacy() for s in store.sources()]
    for source in sources:
        source["properties"] = {}
        if source["kind"] == "dft":
            source["failed"] = sum(failure.method == source["name"] for failure in failures)
    for known, entry in zip(store.properties(), store.snapshot().state["properties"], strict=True):
        described = {"name": known.name, "unit": known.unit, "molecules": entry["count"]}
        sources[entry["source"]]["properties"][known.column] = described
    current = store.current_runs().values()
    return {
        "store": str(store.path),
        "format": FORMAT,
        "molecules": len(store),
        "labelled": len(store.labelled()),
        "failed": len({failure.id for failure in failures}),
        "sources": sources,
        "features": [asdict(features) for features in store.feature_sets()],
        "models": [_described(run) | {"current": run in current} for run in store.runs()],
    }


def _described(run: Run) -> dict[str, Any]:
    head = {"key": run.key, "target": run.target, "time": run.time, "path": str(run.unchecked_path)}
    try:
        return {name: value for name, value in run.record.items() if name != "curves"} | head
    except DamageError as error:
        return head | {"damaged": str(error)}
