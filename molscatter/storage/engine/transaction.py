"""Writing: one writer at a time adds segments, and commits them all or none.

A writer notes in a journal each segment that it is about to write or to retire. Only segments
in that journal are ever deleted, so data that a manifest has lost sight of stays on the disk.
"""

import secrets
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from molscatter.errors import MolscatterError
from molscatter.output.files import sync
from molscatter.output.progress import say
from molscatter.storage.engine.manifest import (
    LOCK,
    MANIFEST,
    OUTDATED,
    Commit,
    read_commit,
    write_commit,
)
from molscatter.storage.engine.segment import Arrays, DamageError, write_segment
from molscatter.storage.engine.snapshot import Cache, Snapshot
from molscatter.storage.engine.state import SEGMENTS, Layout, SegmentEntry, State, Table, unused

JOURNAL = "molscatter.journal"
MERGED_BYTES = 2**25  # a merge happens in memory, while other writers wait
SMALL_BYTES = 2**16  # below this, a merge costs the same whatever the size
MERGED_AT_ONCE = 4  # segments, at least: merging fewer would rewrite rows more often
PATIENCE = 10  # seconds of waiting for another writer before saying so


class Transaction(Snapshot):
    """A snapshot that can be changed, and that sees its own changes."""

    abandoned = False
    """Set it to commit nothing."""

    def write(
        self,
        label: str,
        arrays: Arrays,
        attributes: Mapping[str, Any] = {},
        attachments: Mapping[str, bytes] = {},
    ) -> SegmentEntry:
        """Write a segment. Nobody sees it until the state refers to its entry."""
        folder = self.root / SEGMENTS
        if not folder.exists():
            if not (self.root / MANIFEST).exists():  # else these segments would look orphaned
                write_commit(self.root, State(), generation=1)
            folder.mkdir()
            sync(self.root)
            sync(self.root.absolute().parent)
        name = f"{label}-{secrets.token_hex(10)}.zarr"
        note_in_journal(self.root, [name])
        return SegmentEntry(name, write_segment(folder / name, arrays, attributes, attachments))

    def append(self, table: str, columns: Arrays) -> None:
        if not len(columns["id"]):
            return
        layout = Layout.of_each(columns)
        new = Table(lineage=secrets.token_hex(8), columns=layout, segments=[])
        record = self.state.tables.setdefault(table, new)
        if record.columns != layout:
            raise TypeError(f"{table} has the columns {record.columns}, not {layout}")
        segments = record.segments
        segments.append(self._write_rows(table, columns))
        # Merge the tail once it rivals the segment before it. Sizes then fall geometrically,
        # so that n writes leave O(log n) segments, and a row is rewritten O(log n) times.
        start, total = len(segments) - 1, segments[-1].bytes
        while start:
            before = segments[start - 1].bytes
            if before > max(2 * total, SMALL_BYTES) or total + before > MERGED_BYTES:
                break
            start, total = start - 1, total + before
        if len(segments) - start >= MERGED_AT_ONCE:
            self._merge(table, start, len(segments))

    def widen(self, table: str, name: str, width: int) -> None:
        """Rewrite a table whose column has a shorter last axis, with zeros to fill it."""
        record = self.state.tables.get(table)
        if not record or record.columns[name].shape[-1] >= width:
            return
        for place, entry in enumerate(record.segments):
            columns = dict(entry.open(self.root).read_all())
            *leading, last = columns[name].shape
            columns[name] = np.pad(columns[name], [(0, 0)] * len(leading) + [(0, width - last)])
            record.segments[place] = self._write_rows(table, columns)
        record.columns[name].shape[-1] = width

    def compact(self, table: str) -> None:
        """Merge neighbours into as few segments as the size limit allows."""
        segments, start = self.state.tables[table].segments, 0
        while start < len(segments):
            totals = np.cumsum([entry.bytes for entry in segments[start:]])
            count = np.count_nonzero(totals <= MERGED_BYTES)
            if count > 1:
                self._merge(table, start, start + int(count))
            start += 1

    def _merge(self, table: str, start: int, stop: int) -> None:
        record = self.state.tables[table]
        parts = [entry.open(self.root) for entry in record.segments[start:stop]]
        try:
            merged = {
                name: np.concatenate([part.read(name) for part in parts]) for name in record.columns
            }
        except DamageError:
            return  # old damage must not cost the new rows; reading it still raises
        record.segments[start:stop] = [self._write_rows(table, merged)]

    def _write_rows(self, table: str, columns: Arrays) -> SegmentEntry:
        entry = self.write(table, columns)
        return SegmentEntry.of_rows(entry.name, entry.checksum, columns)

    def _is_current(self, record: Table, latest: Table | None) -> bool:
        return True  # nobody else writes


@contextmanager
def transaction(root: Path, cache: Cache, *, repair: bool = False) -> Iterator[Transaction]:
    """Commits on leaving, unless by an exception. The system frees a killed writer's lock.

    With `repair`, both manifests are written anew, even if they must come from the segments alone.
    """
    read_commit(root)  # refuses a foreign folder before a lock file is left in it
    lock = FileLock(root / LOCK)
    try:
        lock.acquire(timeout=PATIENCE)
    except Timeout:
        say(f"waiting for another molscatter that is writing to {root}")
        lock.acquire()
    try:
        base = read_commit(root)
        if not base.has_catalogue and not repair:
            # Labelling would start again, and a manifest from a backup would then come too late.
            raise MolscatterError(
                f"{root / MANIFEST} is {base.fault}; put it back from the latest backup, "
                "or run `molscatter verify --repair` to go on without it"
            )
        if base.fault or repair:
            _rewrite_manifest(root, base)
        _sweep(root)
        draft = Transaction(root, base.state.copy(), dict(cache))
        try:
            yield draft
            if not draft.abandoned and draft.state.to_json() != base.state.to_json():
                note_in_journal(root, base.state.segments().keys() - draft.state.segments().keys())
                write_commit(root, draft.state, generation=read_commit(root).generation + 1)
                cache.update(draft.cache)
        finally:
            _sweep(root)
    except OSError as error:
        error.filename = error.filename or str(root)  # a full disk names no file
        raise
    finally:
        lock.release()


def note_in_journal(root: Path, names: Iterable[str]) -> None:
    """Have those segments deleted, unless the next commit lists them. Needs the lock."""
    with (root / JOURNAL).open("a", encoding="utf-8") as journal:
        journal.writelines(f"{name}\n" for name in names)


def journal(root: Path) -> set[str]:
    try:
        return set((root / JOURNAL).read_text("utf-8", errors="replace").splitlines())
    except FileNotFoundError:
        return set()


def _rewrite_manifest(root: Path, base: Commit) -> None:
    if not base.has_catalogue and (root / MANIFEST).exists():  # its text may still tell the names
        aside = unused(f"{MANIFEST}.damaged", {path.name for path in root.iterdir()})
        shutil.copyfile(root / MANIFEST, root / aside)
    write_commit(root, base.state, generation=base.generation + 1)
    if base.fault:
        cause = "was out of date" if base.fault == OUTDATED else f"was {base.fault}"
        say(f"{root / MANIFEST} {cause}, and has been rebuilt")


def _sweep(root: Path) -> None:
    """Delete the segments that were retired, or that a failed writer left. Needs the lock."""
    names = journal(root)
    if names:
        names -= read_commit(root).state.segments().keys()
        for path in list((root / SEGMENTS).iterdir()):
            if path.name in names:
                shutil.rmtree(path, ignore_errors=True)
    (root / JOURNAL).unlink(missing_ok=True)
