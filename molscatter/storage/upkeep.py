"""Checking a store, repairing its manifest, reading around damage, and compacting."""

import secrets
from dataclasses import dataclass

import numpy as np

from molscatter.output.progress import progress_bar
from molscatter.storage.engine import recovery
from molscatter.storage.engine.manifest import MANIFEST, manifest_damage, read_commit
from molscatter.storage.engine.salvage import Salvage
from molscatter.storage.engine.segment import DamageError
from molscatter.storage.engine.state import MOLECULES, SEGMENTS, VALUES
from molscatter.storage.engine.transaction import journal
from molscatter.storage.store import Store


@dataclass(frozen=True)
class Damage:
    """One file that is not as it was written."""

    error: DamageError
    segment: str
    """Empty for a manifest."""
    owner: str
    """The table, or the run's key."""
    derived: bool
    """Whether the rest of the store is complete without it."""
    remedy: str


def find_damage(store: Store) -> list[Damage]:
    """Check every file against its checksum. Writers may go on meanwhile."""
    return [*_damaged_manifests(store), *_damaged_segments(store), *_unlisted_segments(store)]


def repair_manifest(store: Store) -> None:
    """Write both manifests anew: from the one that is whole, or else from the segments."""
    if next(manifest_damage(store.path), None):
        with store.transaction(repair=True):
            pass


def drop_damaged(store: Store, damage: list[Damage]) -> None:
    """Forget damaged runs and stretches of features. Nothing else is ever dropped."""
    broken = {item.segment for item in damage}
    with store.transaction() as draft:
        state = draft.state
        for owner in {item.owner for item in damage if item.derived}:
            if owner in state.features and state.features[owner].labels.name not in broken:
                table = state.tables[owner]
                table.segments = [entry for entry in table.segments if entry.name not in broken]
                table.lineage = secrets.token_hex(8)  # the rows have moved
            elif owner in state.features or owner in state.runs:
                state.drop(owner)


def salvaged(store: Store, *, with_lost_molecules: bool) -> tuple[Store, list[str]]:
    """A frozen view of all that can still be read, and what is missing from it, in words.

    Args:
        store: One with damaged segments.
        with_lost_molecules: Whether molecules whose geometry is lost are still listed, so that
            their values can be read.
    """
    damaged = {item.segment for item in _damaged_segments(store)}
    snapshot = Salvage(store.path.absolute(), read_commit(store.path).state, damaged)
    if with_lost_molecules:
        snapshot.add_missing_molecules()
    return store.view_of(snapshot), snapshot.losses


def manifest_losses(store: Store) -> list[str]:
    """In words, what only a lost manifest knew."""
    commit = read_commit(store.path)
    return [f"{commit.loss} ({MANIFEST} is {commit.fault})"] if commit.loss else []


def compact(store: Store) -> tuple[int, int]:
    """Merge small segments. Returns how many segments there were before, and are after."""
    before = store.snapshot().state
    for table in before.tables:
        with store.transaction() as draft:
            if table in draft.state.tables:
                draft.compact(table)
    return len(before.segments()), len(store.snapshot().state.segments())


def _damaged_manifests(store: Store) -> list[Damage]:
    loss = read_commit(store.path).loss
    remedy = "nothing is lost: run `molscatter verify --repair`"
    if loss:
        remedy = f"restore it from a backup, or run `molscatter verify --repair` and lose {loss}"
    return [
        Damage(error, segment="", owner=MANIFEST, derived=not loss, remedy=remedy)
        for error in manifest_damage(store.path)
    ]


def _damaged_segments(store: Store) -> list[Damage]:
    found: dict[str, list[Damage]] = {}
    while True:
        state = read_commit(store.path).state
        todo = {name: owned for name, owned in state.segments().items() if name not in found}
        with progress_bar("verifying", len(todo)) as advance:
            for name, (owner, entry) in todo.items():
                derived = owner in state.features or owner in state.runs
                remedy = "restore it from a backup; `molscatter export` saves the rest"
                if derived:
                    remedy = "run `molscatter rebuild`"
                found[name] = [
                    Damage(error, segment=name, owner=owner, derived=derived, remedy=remedy)
                    for error in entry.open(store.path).damage()
                ]
                advance(1)
        # A segment that was merged away meanwhile is no damage, but its successor is unchecked.
        live = read_commit(store.path).state.segments()
        found = {name: damage for name, damage in found.items() if name in live or not damage}
        if todo.keys() <= found.keys():
            return [damage for damages in found.values() for damage in damages]


def _unlisted_segments(store: Store) -> list[Damage]:
    """Those with molecules or values that the store lacks, as when two stores were mixed."""
    # In this order: a writer's segment is in the journal until it is in the state.
    names = {path.name for path in (store.path / SEGMENTS).glob("*.zarr")}
    names -= journal(store.path)
    snapshot = Store(store.path).snapshot()
    found = []
    for segment in recovery.whole_segments(store.path, names - snapshot.state.segments().keys()):
        table = recovery.table_of(segment)
        if table not in (MOLECULES, VALUES):
            continue
        try:
            keys = snapshot.stored(table, "id")
            if table == VALUES:
                keys = keys ^ snapshot.stored(table, "code")
            is_redundant = np.isin(recovery.row_keys(segment), keys).all()
        except DamageError:
            continue  # deleted meanwhile; or the table is damaged, which is reported
        if not is_redundant:
            damage = Damage(
                DamageError(segment.path, "not in the manifest, and has rows that the store lacks"),
                segment=segment.path.name,
                owner=table,
                derived=True,
                remedy="it is from another copy of the store: restore that one, or move it away",
            )
            found.append(damage)
    return found
