"""A store's training runs."""

from pathlib import Path

from molscatter.storage import ingest
from molscatter.storage.manifest import Record, open_segment
from molscatter.storage.molecules import MoleculeStore
from molscatter.storage.records import (
    MODEL_FILE,
    Run,
)
from molscatter.storage.segment import Arrays
from molscatter.storage.snapshot import Snapshot
from molscatter.storage.transaction import now


class RunStore(MoleculeStore):
    def add_run(self, key: str, target: str, record: Record, arrays: Arrays, model: Path) -> Run:
        """Store a run with a copy of its model file. If the key is taken, that run stays."""
        with self.transaction() as draft:
            if key not in draft.state["runs"]:
                attachments = {MODEL_FILE: model.read_bytes()}
                entry = draft.write("run", ingest.portable(arrays), {"record": record}, attachments)
                draft.state["runs"][key] = {"target": target, "time": now(), "segments": [entry]}
            return _run(draft, key)

    def run(self, key: str) -> Run | None:
        snapshot = self.snapshot()
        return _run(snapshot, key) if key in snapshot.state["runs"] else None

    def runs(self) -> list[Run]:
        """Oldest first."""
        snapshot = self.snapshot()
        return [_run(snapshot, key) for key in snapshot.state["runs"]]

    def current_runs(self) -> dict[str, Run]:
        """By target, the run whose model is in use."""
        snapshot = self.snapshot()
        return {target: _run(snapshot, key) for target, key in snapshot.state["current"].items()}

    def make_current(self, run: Run) -> None:
        with self.transaction() as draft:
            draft.state["current"][draft.state["runs"][run.key]["target"]] = run.key


def _run(snapshot: Snapshot, key: str) -> Run:
    record = snapshot.state["runs"][key]
    segment = open_segment(snapshot.root, record["segments"][0])
    return Run(key, record["target"], record["time"], segment)
