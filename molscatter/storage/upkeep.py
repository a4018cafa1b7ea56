"""Checking a store, shedding what is damaged and can be computed again, and compacting."""

import secrets
from dataclasses import dataclass

from molscatter.output.progress import progress_bar
from molscatter.storage.features import FEATURES
from molscatter.storage.manifest import open_segment, read_manifest, segment_entries
from molscatter.storage.segment import DamageError
from molscatter.storage.store import Store


@dataclass(frozen=True)
class Damage:
    error: DamageError
    segment: str
    owner: str
    """The table, or the run's key."""
    derived: bool
    """Whether it can be computed again from the rest of the store."""


def find_damage(store: Store) -> list[Damage]:
    """Check every file against its checksum. Writers may go on meanwhile."""
    found: dict[str, list[Damage]] = {}
    while True:
        state = read_manifest(store.path)
        todo = [
            (owner, entry, derived)
            for name, (owner, entry) in segment_entries(state).items()
            for derived in [owner.startswith(FEATURES) or owner not in state["tables"]]
            if name not in found
        ]
        with progress_bar("verifying", len(todo)) as advance:
            for owner, entry, derived in todo:
                errors = open_segment(store.path, entry).damage()
                found[entry["name"]] = [Damage(e, entry["name"], owner, derived) for e in errors]
                advance(1)
        # A segment that was merged away meanwhile is no damage, but its successor is unchecked.
        live = segment_entries(read_manifest(store.path))
        found = {name: damage for name, damage in found.items() if name in live or not damage}
        if all(entry["name"] in found for _, entry, _ in todo):
            return [damage for damages in found.values() for damage in damages]


def drop_damaged(store: Store, damage: list[Damage]) -> None:
    """Forget damaged runs and stretches of features. Nothing else is ever dropped."""
    broken = {item.segment for item in damage}
    with store.transaction() as draft:
        state = draft.state
        for owner in {item.owner for item in damage if item.derived}:
            if (record := state["tables"].get(owner)) is None:
                state["runs"].pop(owner, None)
                state["current"] = {t: key for t, key in state["current"].items() if key != owner}
            elif record["labels"]["name"] in broken:
                del state["tables"][owner]
            else:
                record["segments"] = [e for e in record["segments"] if e["name"] not in broken]
                record["lineage"] = secrets.token_hex(8)  # the rows have moved


def compact(store: Store) -> tuple[int, int]:
    """Merge small segments. Returns how many segments there were before, and are after."""
    before = segment_entries(store.snapshot().state)
    for table in store.snapshot().state["tables"]:
        with store.transaction() as draft:
            if table in draft.state["tables"]:
                draft.compact(table)
    return len(before), len(segment_entries(store.snapshot().state))
