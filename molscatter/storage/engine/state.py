"""What a manifest holds: the segments of each table, and what the tables' codes stand for.

The names of the fields are those on disk.
"""

import json
from collections.abc import Container
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

import numpy as np

from molscatter.molecules.quantity import Quantity
from molscatter.storage.engine.segment import Arrays, Segment

SEGMENTS = "segments"

# The tables. Those in the first group have a molecule's id in their `id` column.
MOLECULES = "molecules"
VALUES = "values"  # code: a place in `State.columns`
FORCES = "forces"  # code: a place in `State.force_columns`
DENSITIES = "densities"  # code: a place in `State.sources`
FAILURES = "failures"  # likewise
FEATURES = "features-"  # followed by the descriptor's key

INPUTS = "inputs"  # id: a place in `State.sources`
WANTED = "wanted"  # id: a row of FAILURES
HISTORY = "history"  # id: a `Change.number`
REMOVABLE = (MOLECULES, VALUES, FORCES, DENSITIES, FAILURES)
"""The history's `table` column holds a place in this."""
PER_ATOM = ("numbers", "positions", "forces", "free", "bonding")
"""Columns with an entry for each atom. Each row has the next `size` of them."""


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def unused(name: str, taken: Container[str]) -> str:
    """`name`, or else the first of `name-2`, `name-3`... that is not taken."""
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name}-{number}"
    return candidate


@dataclass
class SegmentEntry:
    name: str
    checksum: str
    lengths: dict[str, int] = field(default_factory=dict)
    """By column, in a table."""
    bytes: int = 0
    """In memory."""

    @classmethod
    def of_rows(cls, name: str, checksum: str, columns: Arrays) -> Self:
        size = sum(array.nbytes for array in columns.values())
        texts = (array for array in columns.values() if array.dtype.kind == "T")
        size += sum(int(np.strings.str_len(array).sum()) for array in texts)
        return cls(name, checksum, {key: len(array) for key, array in columns.items()}, size)

    def open(self, root: Path) -> Segment:
        return Segment(root / SEGMENTS / self.name, self.checksum)


@dataclass
class Layout:
    dtype: str
    shape: list[int]
    """Of one entry."""

    @classmethod
    def of_each(cls, columns: Arrays) -> dict[str, Self]:
        return {
            name: cls("T" if array.dtype.kind == "T" else array.dtype.name, [*array.shape[1:]])
            for name, array in columns.items()
        }


@dataclass
class Table:
    lineage: str
    """Changes whenever row numbers change their meaning."""
    columns: dict[str, Layout]
    segments: list[SegmentEntry]


@dataclass
class Versions:
    """The software that computed a stretch of molecules, in the order they are stored."""

    packages: dict[str, str]
    since: str
    """ISO 8601, UTC."""
    molecules: int


@dataclass
class SourceEntry:
    name: str
    key: str
    """A label method's key, or the name that the user gave to imported files."""
    time: str
    is_computed: bool = False
    settings: dict[str, Any] = field(default_factory=dict)
    atoms: dict[str, Any] = field(default_factory=dict)
    """A label method's free atoms, by symbol."""
    versions: list[Versions] = field(default_factory=list)
    densities: int = 0


@dataclass
class ColumnEntry:
    source: int
    column: str
    qualified: str
    quantity: Quantity
    count: int = 0


@dataclass
class ForceEntry:
    source: int
    column: str
    count: int = 0


@dataclass
class FeatureEntry:
    name: str
    settings: dict[str, Any]
    labels: SegmentEntry
    versions: list[Versions] = field(default_factory=list)


@dataclass
class RunEntry:
    target: str
    time: str
    segment: SegmentEntry


@dataclass
class Change:
    """One removal or replacement. The rows that it concerns are in the history table."""

    number: int
    """From 1."""
    time: str
    """ISO 8601, UTC."""
    description: str
    reason: str = ""
    """In the user's words."""
    undone: str = ""
    """When it was undone, if it was."""


@dataclass
class State:
    tables: dict[str, Table] = field(default_factory=dict)
    sources: list[SourceEntry] = field(default_factory=list)
    columns: list[ColumnEntry] = field(default_factory=list)
    force_columns: list[ForceEntry] = field(default_factory=list)
    features: dict[str, FeatureEntry] = field(default_factory=dict)
    """By table."""
    runs: dict[str, RunEntry] = field(default_factory=dict)
    current: dict[str, str] = field(default_factory=dict)
    """By target, the key of the run whose model is in use."""
    changes: list[Change] = field(default_factory=list)
    locations: list[str] = field(default_factory=list)
    """Where the store has been when files were imported."""

    def to_json(self) -> str:
        return json.dumps(self, default=vars)

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        return cls(
            tables={name: _table(table) for name, table in fields["tables"].items()},
            sources=[SourceEntry(**_with_versions(source)) for source in fields["sources"]],
            columns=[
                ColumnEntry(**column | {"quantity": Quantity(**column["quantity"])})
                for column in fields["columns"]
            ],
            force_columns=[ForceEntry(**column) for column in fields["force_columns"]],
            features={table: _features(entry) for table, entry in fields["features"].items()},
            runs={
                key: RunEntry(**run | {"segment": SegmentEntry(**run["segment"])})
                for key, run in fields["runs"].items()
            },
            current=fields["current"],
            changes=[Change(**change) for change in fields["changes"]],
            locations=fields["locations"],
        )

    def copy(self) -> Self:
        return self.from_dict(json.loads(self.to_json()))

    def segments(self) -> dict[str, tuple[str, SegmentEntry]]:
        """By name, every segment that the state refers to: its table or run, and its entry."""
        owned = [(name, entry) for name, table in self.tables.items() for entry in table.segments]
        owned += [(table, features.labels) for table, features in self.features.items()]
        owned += [(key, run.segment) for key, run in self.runs.items()]
        return {entry.name: (owner, entry) for owner, entry in owned}

    def drop(self, owner: str) -> None:
        """Forget a feature table, or the run with that key."""
        self.tables.pop(owner, None)
        self.features.pop(owner, None)
        self.runs.pop(owner, None)
        self.current = {target: key for target, key in self.current.items() if key != owner}


def _table(fields: dict[str, Any]) -> Table:
    return Table(
        lineage=fields["lineage"],
        columns={name: Layout(**layout) for name, layout in fields["columns"].items()},
        segments=[SegmentEntry(**entry) for entry in fields["segments"]],
    )


def _features(fields: dict[str, Any]) -> FeatureEntry:
    fields = _with_versions(fields)
    fields["labels"] = SegmentEntry(**fields["labels"])
    return FeatureEntry(**fields)


def _with_versions(fields: dict[str, Any]) -> dict[str, Any]:
    return fields | {"versions": [Versions(**each) for each in fields["versions"]]}
