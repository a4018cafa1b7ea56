"""Where values come from, and which source a file belongs to."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from molscatter.molecules.property_name import EVERY_SOURCE
from molscatter.storage.engine.snapshot import Snapshot
from molscatter.storage.engine.state import INPUTS, SourceEntry, State, Versions, now, unused
from molscatter.storage.engine.transaction import Transaction
from molscatter.storage.records import Source
from molscatter.storage.tables.offers import Offer, text


def list_sources(snapshot: Snapshot) -> list[Source]:
    state = snapshot.state.copy()
    inputs = list_inputs(snapshot)
    return [
        Source(
            name=entry.name,
            code=code,
            is_computed=entry.is_computed,
            time=entry.time,
            settings=entry.settings,
            versions=tuple(entry.versions),
            files=tuple(path for owner, path in inputs if owner == code),
            counts={c.column: c.count for c in state.columns if c.source == code and c.count},
            forces=max((c.count for c in state.force_columns if c.source == code), default=0),
            densities=entry.densities,
        )
        for code, entry in enumerate(state.sources)
    ]


def list_inputs(snapshot: Snapshot) -> list[tuple[int, str]]:
    """Each imported path, after the code of its source."""
    owners = snapshot.column(INPUTS, "id").tolist()
    return list(zip(owners, snapshot.column(INPUTS, "path").tolist(), strict=True))


def find_source(state: State, key: str, *, is_computed: bool) -> int | None:
    for code, entry in enumerate(state.sources):
        if (entry.key, entry.is_computed) == (key, is_computed):
            return code
    return None


def new_source(state: State, entry: SourceEntry) -> int:
    """Register it under a name that is still free, and return its code."""
    entry.name = unused(entry.name, {EVERY_SOURCE, *(source.name for source in state.sources)})
    entry.key = entry.key or entry.name
    state.sources.append(entry)
    return len(state.sources) - 1


def source_of_files(draft: Transaction, paths: list[str], offers: Sequence[Offer]) -> int | None:
    """The source that already holds one of these files, wherever the project was at the time.

    A file is known by its path; else by its place relative to a store that has moved; else by
    its name together with its values, the first of which are in `offers`.
    """
    inputs = list_inputs(draft)
    here = draft.root.resolve()
    moved = {
        os.path.normpath(Path(location, os.path.relpath(path, here)))
        for location in draft.state.locations
        for path in paths
    }
    names, present = {Path(path).name for path in paths}, set(paths)
    found = [owner for owner, path in inputs if path in present]
    found = found or [owner for owner, path in inputs if path in moved and not Path(path).exists()]
    if found:
        return found[0]
    namesakes = dict.fromkeys(owner for owner, path in inputs if Path(path).name in names)
    return next((owner for owner in namesakes if _repeats(draft, owner, offers)), None)


def note_files(draft: Transaction, source: int, paths: Iterable[str]) -> None:
    held = {path for owner, path in list_inputs(draft) if owner == source}
    fresh = text(path for path in paths if path not in held)
    draft.append(INPUTS, {"id": np.full(len(fresh), source), "path": fresh})
    here = str(draft.root.resolve())
    if len(fresh) and here not in draft.state.locations:
        draft.state.locations.append(here)


def credit(history: list[Versions], packages: Mapping[str, str], count: int) -> None:
    """Note which versions computed the next `count` molecules, in the order they are stored."""
    if count:
        if not history or history[-1].packages != packages:
            history.append(Versions(packages=dict(packages), since=now(), molecules=0))
        history[-1].molecules += count


def _repeats(snapshot: Snapshot, source: int, offers: Sequence[Offer]) -> bool:
    """Whether, in each column that they share, the offers mostly repeat what the source had.

    Only most values need agree, since a file may have been corrected as well as moved.
    """
    verdicts = []
    for offer in offers:
        code = offer.find_code(snapshot.state, source)
        if code is not None:
            rows = np.flatnonzero(snapshot.stored(offer.table, "code") == code)
            held = len(np.unique(snapshot.stored(offer.table, "id")[rows]))
            repeated = np.count_nonzero(offer.equals_any(snapshot, rows))
            verdicts.append(2 * repeated > min(held, len(offer.ids)))
    return bool(verdicts) and all(verdicts)
