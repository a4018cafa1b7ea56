"""Completing a state from whole segments that no manifest lists.

A merge joins whole segments, so the rows of two segments of a table are disjoint, or those of
one are all in the other. Keeping the largest ones therefore gives every row once.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from molscatter.molecules import quantity
from molscatter.molecules.property_name import PropertyName
from molscatter.storage.engine.segment import ROOT_FILE, DamageError, Segment, checksum
from molscatter.storage.engine.state import (
    DENSITIES,
    FAILURES,
    FORCES,
    INPUTS,
    MOLECULES,
    SEGMENTS,
    VALUES,
    ColumnEntry,
    ForceEntry,
    Layout,
    RunEntry,
    SegmentEntry,
    SourceEntry,
    State,
    Table,
    unused,
)

RECOVERED = "recovered"
RUN = "run"
_PRIMARY = (MOLECULES, VALUES, FORCES, DENSITIES, FAILURES, INPUTS)


def with_segments(root: Path, state: State, names: Iterable[str]) -> State:
    """A copy of `state` with what those segments add. Unknown codes get made-up names."""
    state = state.copy()
    by_table = defaultdict(list)
    for segment in whole_segments(root, names):
        by_table[table_of(segment)].append(segment)
    for table, segments in by_table.items():
        if table == RUN:
            _add_runs(state, segments)
        elif table in _PRIMARY or table in state.tables:
            _add_rows(root, state, table, segments)
    _name_codes(root, state)
    return state


def whole_segments(root: Path, names: Iterable[str]) -> list[Segment]:
    """Those whose files match the checksums that they state themselves, oldest first."""
    found = []
    for name in sorted(names):
        path = root / SEGMENTS / name
        try:
            segment = Segment(path, checksum((path / ROOT_FILE).read_bytes()))
            if next(segment.damage(), None) is None:
                found.append((_time(segment), segment))
        except (OSError, ValueError, LookupError, TypeError):
            continue  # the remains of a writer, or no segment at all
    return [segment for _, segment in sorted(found, key=lambda pair: pair[0])]


def table_of(segment: Segment) -> str:
    return segment.path.name.rpartition("-")[0]


def row_keys(segment: Segment) -> NDArray[np.int64]:
    """A number for each row that is the same wherever the row is stored."""
    keys = segment.read("id")
    if "code" in segment.names:
        keys = keys ^ segment.read("code")
    if "path" in segment.names:
        keys = keys ^ np.array([hash(path) for path in segment.read("path").tolist()])
    return keys


class _Candidate(NamedTuple):
    entry: SegmentEntry
    keys: NDArray[np.int64]


def _add_rows(root: Path, state: State, name: str, segments: list[Segment]) -> None:
    layout = Layout.of_each(segments[0].read_all())
    table = state.tables.setdefault(name, Table(lineage="", columns=layout, segments=[]))
    candidates, unreadable = [], []
    for entry in table.segments:
        try:
            candidates.append(_Candidate(entry, row_keys(entry.open(root))))
        except DamageError:
            unreadable.append(entry)
    for segment in segments:
        entry = SegmentEntry.of_rows(segment.path.name, segment.root_checksum, segment.read_all())
        candidates.append(_Candidate(entry, row_keys(segment)))
    kept, seen = set(), np.empty(0, np.int64)
    for entry, keys in sorted(candidates, key=lambda candidate: -len(candidate.keys)):
        if not np.isin(keys, seen).all():
            kept.add(entry.name)
            seen = np.concatenate([seen, keys])
    listed = {entry.name for entry in table.segments}
    if kept <= listed:
        return
    entries = [entry for entry, _ in candidates if entry.name in kept]
    if len(seen) >= sum(entry.lengths["id"] for entry in table.segments):
        # Those that are gone were merged into the new ones. Other damage stays to be reported.
        unreadable = [entry for entry in unreadable if entry.open(root).path.exists()]
    table.segments = unreadable + entries
    table.lineage = checksum(" ".join(entry.name for entry in table.segments).encode())[:16]


def _add_runs(state: State, segments: list[Segment]) -> None:
    for segment in segments:
        target = segment.attributes["record"].get("request", {}).get("target", RECOVERED)
        state.runs[segment.path.stem] = RunEntry(
            target=target,
            time=_time(segment).isoformat(timespec="seconds"),
            segment=SegmentEntry(segment.path.name, segment.root_checksum),
        )


def _name_codes(root: Path, state: State) -> None:
    """Give each code in the tables an entry in the state, and its count."""
    codes = {table: _counts(root, state, table) for table in _PRIMARY if table != MOLECULES}

    def source_for(code: int) -> int:
        while len(state.sources) <= code:
            name = unused(RECOVERED, {source.name for source in state.sources})
            state.sources.append(SourceEntry(name=name, key=name, time=""))
        return code

    first_unknown = len(state.sources)
    source_for(max([*codes[DENSITIES], *codes[FAILURES], *codes[INPUTS], -1]))
    for code in range(len(state.force_columns), max(codes[FORCES], default=-1) + 1):
        state.force_columns.append(ForceEntry(source_for(code), quantity.FORCES))
    for code in range(len(state.columns), max(codes[VALUES], default=-1) + 1):
        source = source_for(first_unknown)
        name = PropertyName(f"column_{code}", state.sources[source].name)
        state.columns.append(ColumnEntry(source, name.column, str(name), quantity.Quantity()))
    # The larger, because a damaged segment's rows could not be counted.
    for code, count in codes[VALUES].items():
        state.columns[code].count = max(state.columns[code].count, count)
    for code, count in codes[FORCES].items():
        state.force_columns[code].count = max(state.force_columns[code].count, count)
    for code, count in codes[DENSITIES].items():
        state.sources[code].densities = max(state.sources[code].densities, count)


def _counts(root: Path, state: State, table: str) -> Counter[int]:
    counts: Counter[int] = Counter()
    for entry in state.tables[table].segments if table in state.tables else []:
        try:
            counts.update(entry.open(root).read("id" if table == INPUTS else "code").tolist())
        except DamageError:
            continue
    return counts


def _time(segment: Segment) -> datetime:
    return datetime.fromtimestamp((segment.path / ROOT_FILE).stat().st_mtime, UTC)
