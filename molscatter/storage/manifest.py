"""The one file of a store that changes. Replacing it commits a write."""

import json
from pathlib import Path
from typing import Any

from molscatter.errors import MolscatterError
from molscatter.storage.format1 import migrated
from molscatter.storage.segment import Segment, checksum, sync

FORMAT = 1
MANIFEST = "molscatter.json"
DRAFT = "molscatter.json.new"
LOCK = "molscatter.lock"
SEGMENTS = "segments"
Record = dict[str, Any]


def read_manifest(root: Path) -> Record:
    """The committed state; an empty one where nothing was written yet."""
    path = root / MANIFEST
    if root.is_file():
        raise MolscatterError(f"{root} is a file, not a molscatter store; give --store a folder")
    # Listed first: a first writer makes the manifest before it makes anything else.
    names = set() if path.exists() or not root.exists() else {p.name for p in root.iterdir()}
    if not path.exists():
        if SEGMENTS in names:
            raise MolscatterError(f"{path} is missing; restore the whole store from a backup")
        if any(not name.startswith(".") for name in names - {LOCK, DRAFT, "lost+found"}):
            raise MolscatterError(
                f"{root} holds other files and is not a molscatter store; "
                "give --store a new or empty folder"
            )
        return migrated({"tables": {}, "sources": [], "properties": [], "runs": {}, "current": {}})
    try:
        file = json.loads(path.read_bytes())
        newer = file["format"] > FORMAT
        intact = newer or checksum(json.dumps(file["state"]).encode()) == file["checksum"]
    except (ValueError, LookupError, TypeError):
        intact = False
    if not intact:
        raise MolscatterError(f"{path} is altered; restore the whole store from a backup")
    if newer:
        raise MolscatterError(
            f"{root} is in store format {file['format']}, and this molscatter reads up to "
            f"format {FORMAT}; upgrade molscatter"
        )
    return migrated(file["state"])


def write_manifest(root: Path, state: Record) -> None:
    file = {"format": FORMAT, "checksum": checksum(json.dumps(state).encode()), "state": state}
    (root / DRAFT).write_text(json.dumps(file))
    sync(root / DRAFT)
    (root / DRAFT).replace(root / MANIFEST)
    sync(root)


def open_segment(root: Path, entry: Record) -> Segment:
    return Segment(root / SEGMENTS / entry["name"], entry["checksum"])


def segment_entries(state: Record) -> dict[str, tuple[str, Record]]:
    """By name, every segment that a state refers to: its table or run, and its entry."""
    return {
        entry["name"]: (owner, entry)
        for owner, record in [*state["tables"].items(), *state["runs"].items()]
        for entry in [*record["segments"], record.get("labels")]
        if entry
    }
