"""Writing: one writer at a time adds segments, and commits them all or none."""

import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from molscatter.storage.manifest import (
    LOCK,
    MANIFEST,
    SEGMENTS,
    Record,
    open_segment,
    read_manifest,
    segment_entries,
    write_manifest,
)
from molscatter.storage.segment import Arrays, DamageError, sync, write_segment
from molscatter.storage.snapshot import Snapshot

MERGED_BYTES = 2**25  # a merge happens in memory, while other writers wait
SMALL_BYTES = 2**16  # below this, a merge costs the same whatever the size
PATIENCE = 10  # seconds of waiting for another writer before saying so


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


class Transaction(Snapshot):
    """A snapshot that can be changed, and that sees its own changes."""

    abandoned = False

    def write(
        self, label: str, arrays: Arrays, attributes: Record, attachments: Mapping[str, bytes] = {}
    ) -> Record:
        """Write a segment. Nobody sees it until the state refers to its entry."""
        folder = self.root / SEGMENTS
        if not folder.exists():
            write_manifest(self.root, read_manifest(self.root))
            folder.mkdir()
            sync(self.root)
            sync(self.root.absolute().parent)
        name = f"{label}-{secrets.token_hex(8)}.zarr"
        checksum = write_segment(folder / name, arrays, attributes, attachments)
        return {"name": name, "checksum": checksum}

    def append(self, table: str, columns: Arrays) -> None:
        if not len(columns["id"]):
            return
        layout = {
            name: {"dtype": "T" if a.dtype.kind == "T" else a.dtype.name, "shape": [*a.shape[1:]]}
            for name, a in columns.items()
        }
        new = {"lineage": secrets.token_hex(8), "columns": layout, "segments": []}
        record = self.state["tables"].setdefault(table, new)
        if record["columns"] != layout:
            raise TypeError(f"{table} has the columns {record['columns']}, not {layout}")
        segments = record["segments"]
        segments.append(self._write_rows(table, columns))
        # Merge the tail once it rivals the segment before it. Sizes then fall geometrically,
        # so that n writes leave O(log n) segments, and a row is rewritten O(log n) times.
        start, total = len(segments) - 1, segments[-1]["bytes"]
        while start and (before := segments[start - 1]["bytes"]) <= max(2 * total, SMALL_BYTES):
            if total + before > MERGED_BYTES:
                break
            start, total = start - 1, total + before
        if len(segments) - start >= 4:
            self._merge(table, start, len(segments))

    def compact(self, table: str) -> None:
        """Merge neighbours into as few segments as the size limit allows."""
        segments, start = self.state["tables"][table]["segments"], 0
        while start < len(segments):
            totals = np.cumsum([entry["bytes"] for entry in segments[start:]])
            if (count := int(np.sum(totals <= MERGED_BYTES))) > 1:
                self._merge(table, start, start + count)
            start += 1

    def _merge(self, table: str, start: int, stop: int) -> None:
        record = self.state["tables"][table]
        parts = [open_segment(self.root, entry) for entry in record["segments"][start:stop]]
        try:
            merged = {
                c: np.concatenate([part.read(c) for part in parts]) for c in record["columns"]
            }
        except DamageError:
            return  # old damage must not cost the new rows; reading it still raises
        record["segments"][start:stop] = [self._write_rows(table, merged)]

    def _write_rows(self, table: str, columns: Arrays) -> Record:
        text = sum(np.strings.str_len(a).sum() for a in columns.values() if a.dtype.kind == "T")
        return self.write(table, columns, {}) | {
            "lengths": {name: len(array) for name, array in columns.items()},
            "bytes": int(text) + sum(array.nbytes for array in columns.values()),
        }

    def _is_current(self, record: Record, latest: Record | None) -> bool:
        return True  # nobody else writes


@contextmanager
def transaction(root: Path, cache: dict[tuple[str, str], Any]) -> Iterator[Transaction]:
    """Commits on leaving, unless by an exception. The system frees a killed writer's lock."""
    read_manifest(root)  # refuses a foreign folder before a lock file is left in it
    lock = FileLock(root / LOCK)
    try:
        lock.acquire(timeout=PATIENCE)
    except Timeout:
        from molscatter.output.progress import say

        say(f"waiting for another molscatter that is writing to {root}")
        lock.acquire()
    try:
        _sweep(root)
        draft = Transaction(root, dict(cache))
        try:
            yield draft
            if not draft.abandoned and draft.state != read_manifest(root):
                write_manifest(root, draft.state)
                cache.update(draft.cache)
        finally:
            _sweep(root)
    except OSError as error:
        error.filename = error.filename or str(root)  # a full disk names no file
        raise
    finally:
        lock.release()


def _sweep(root: Path) -> None:
    """Delete the segments that were merged, or that a failed writer left. Needs the lock."""
    if (root / MANIFEST).exists():
        live = segment_entries(read_manifest(root))
        present = {path.name for path in (root / SEGMENTS).glob("*.zarr")}
        # A manifest that names absent segments may be an old copy, and the others the newer data.
        for name in present - live.keys() if live.keys() <= present else ():
            shutil.rmtree(root / SEGMENTS / name, ignore_errors=True)
