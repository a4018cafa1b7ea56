"""What a store holds, and where it came from."""

from dataclasses import asdict
from typing import Any

from molscatter.steps.journal import flow_runs
from molscatter.storage.engine.manifest import read_commit
from molscatter.storage.records import DamageError, Failure, Run, Source
from molscatter.storage.store import Store
from molscatter.storage.upkeep import manifest_losses


def status(store: Store) -> dict[str, Any]:
    """What `molscatter status --json` prints.

    `labelled` counts molecules with an atomization energy from any source. `failed` counts those
    on which a label method failed and has not succeeded since.
    """
    store = store.frozen()
    failures = store.failures(logs=False)
    current = store.current_runs().values()
    return {
        "store": str(store.path),
        "format": read_commit(store.path).format,
        "molecules": len(store),
        "labelled": len(store.labelled()),
        "failed": len({failure.id for failure in failures}),
        "removed": len(store.including_removed()) - len(store),
        "changes": len(store.changes()),
        "lost": manifest_losses(store),
        "sources": [_source(store, source, failures) for source in store.sources()],
        "features": [asdict(features) for features in store.feature_sets()],
        "models": [_run(run) | {"current": run in current} for run in store.runs()],
        "flow_runs": [asdict(run) for run in flow_runs(store.path)],
    }


def _source(store: Store, source: Source, failures: list[Failure]) -> dict[str, Any]:
    properties = {
        known.column: {
            "name": known.name,
            "unit": known.unit,
            "is_energy": known.is_energy,
            "molecules": source.counts[known.column],
        }
        for known in store.properties()
        if known.sources == (source.name,)
    }
    failed = sum(failure.method == source.name for failure in failures)
    return asdict(source) | {"properties": properties, "failed": failed}


def _run(run: Run) -> dict[str, Any]:
    head = {"key": run.key, "target": run.target, "time": run.time, "path": str(run.unchecked_path)}
    try:
        return {name: value for name, value in run.record.items() if name != "curves"} | head
    except DamageError as error:
        return head | {"damaged": str(error)}
