"""A store's training runs."""

from pathlib import Path
from typing import Any

from molscatter.storage.engine.segment import Arrays
from molscatter.storage.engine.snapshot import Snapshot
from molscatter.storage.engine.state import RunEntry, now
from molscatter.storage.records import MODEL_FILE, Run
from molscatter.storage.tables.molecules import MoleculeStore
from molscatter.storage.tables.offers import portable


class RunStore(MoleculeStore):
    def add_run(
        self, key: str, target: str, record: dict[str, Any], arrays: Arrays, model: Path
    ) -> Run:
        """Store a run with a copy of its model file. If the key is taken, that run stays."""
        with self.transaction() as draft:
            if key not in draft.state.runs:
                segment = draft.write(
                    "run",
                    portable(arrays),
                    attributes={"record": record},
                    attachments={MODEL_FILE: model.read_bytes()},
                )
                draft.state.runs[key] = RunEntry(target=target, time=now(), segment=segment)
            return _run(draft, key)

    def run(self, key: str) -> Run | None:
        """The run with that key, if there is one."""
        snapshot = self.snapshot()
        return _run(snapshot, key) if key in snapshot.state.runs else None

    def runs(self) -> list[Run]:
        """Oldest first."""
        snapshot = self.snapshot()
        return [_run(snapshot, key) for key in snapshot.state.runs]

    def current_runs(self) -> dict[str, Run]:
        """By target, the run whose model is in use. The one made current last comes last."""
        snapshot = self.snapshot()
        return {target: _run(snapshot, key) for target, key in snapshot.state.current.items()}

    def make_current(self, run: Run) -> None:
        """Put its model in use for its target."""
        with self.transaction() as draft:
            target = draft.state.runs[run.key].target
            draft.state.current.pop(target, None)
            draft.state.current[target] = run.key


def _run(snapshot: Snapshot, key: str) -> Run:
    entry = snapshot.state.runs[key]
    return Run(key, target=entry.target, time=entry.time, segment=entry.segment.open(snapshot.root))
