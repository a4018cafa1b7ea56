"""The manifest, whose replacement commits a write.

Each commit has the next generation number, and is written twice: to `molscatter.json`, and to a
new file in `commits/`. Readers take the newest whole one. So neither is lost with the other, and
a backup that is copied over the store cannot hide what was committed since.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from molscatter.errors import MolscatterError
from molscatter.output.files import sync
from molscatter.storage.engine import format1, recovery
from molscatter.storage.engine.segment import DamageError, checksum
from molscatter.storage.engine.state import SEGMENTS, State

FORMAT = 2
MANIFEST = "molscatter.json"
DRAFT = "molscatter.json.new"
COMMITS = "commits"
LOCK = "molscatter.lock"
OUTDATED = "older than the segments"
_HEAD = '{{"format": {format}, "checksum": "{checksum}", "commit": '
_BODY = slice(len(_HEAD.format(format=FORMAT, checksum="0" * 32)), -1)


@dataclass(frozen=True)
class Commit:
    state: State
    """Shared between readers: change only a copy."""
    generation: int = 0
    """0 until a manifest of today's format is written."""
    format: int = FORMAT
    fault: str = ""
    """What is wrong with `molscatter.json`, if the state had to come from elsewhere."""
    loss: str = ""
    """What could not be recovered then."""
    has_catalogue: bool = True
    """False if no manifest could be read, and the state comes from the segments alone."""


def read_commit(root: Path) -> Commit:
    """The latest committed state; an empty one where nothing was written yet."""
    if root.is_file():
        raise MolscatterError(f"{root} is a file, not a molscatter store; give --store a folder")
    while True:
        content = _content(root / MANIFEST)
        own = _parse(content)
        if own is None:
            _refuse_newer(root, content)
        copy = _newest_copy(root, after=own.generation if own else 0)
        if copy:
            return replace(copy, fault=_fault(content))
        if own and own.format == FORMAT:
            return own
        names = _names(root)
        if content == _content(root / MANIFEST):  # else a writer came between
            break
    if SEGMENTS in names:
        return _recovered(root.absolute(), content, frozenset(_names(root / SEGMENTS)))
    if content is None:
        _refuse_foreign(root, names)
    return own or Commit(State())


def write_commit(root: Path, state: State, generation: int) -> None:
    """Needs the lock. The rename of the copy commits; whatever needs room comes before it."""
    body = f'{{"generation": {generation}, "state": {state.to_json()}}}'.encode()
    content = _framed(body)
    folder = root / COMMITS
    folder.mkdir(exist_ok=True)
    for draft in (root / DRAFT, folder / DRAFT):
        draft.write_bytes(content)
        sync(draft)
    copy = (folder / DRAFT).replace(folder / f"{generation}.json")
    sync(folder)
    (root / DRAFT).replace(root / MANIFEST)
    sync(root)
    for path in _copies(root).values():
        if path != copy:
            path.unlink()


def manifest_damage(root: Path) -> Iterator[DamageError]:
    """What is wrong with either copy. Writers may go on meanwhile."""
    commit = read_commit(root)
    if not commit.generation:
        if commit.fault:
            yield DamageError(root / MANIFEST, commit.fault)
        return
    # Between a writer's two renames, which a kill may have parted, the draft is the manifest.
    draft = _parse(_content(root / DRAFT))
    content = _content(root / MANIFEST)
    own = _parse(content)
    is_pending = draft is not None and draft.generation == commit.generation
    if not is_pending and (own is None or own.generation < commit.generation):
        yield DamageError(root / MANIFEST, _fault(content))
    if _newest_copy(root, after=commit.generation - 1) is None:
        path = root / COMMITS / f"{commit.generation}.json"
        yield DamageError(path, "altered" if path.exists() else "missing")


def _framed(body: bytes) -> bytes:
    return _HEAD.format(format=FORMAT, checksum=checksum(body)).encode() + body + b"}"


@lru_cache(maxsize=4)  # every read starts here, and the manifest has seldom changed
def _parse(content: bytes | None) -> Commit | None:
    if content is None:
        return None
    body = content[_BODY]
    if content == _framed(body):
        fields = json.loads(body)
        return Commit(State.from_dict(fields["state"]), fields["generation"])
    state = format1.parse(content)
    return Commit(state, format=1) if state else None


def _newest_copy(root: Path, after: int) -> Commit | None:
    for generation, path in sorted(_copies(root).items(), reverse=True):
        if generation > after:
            content = _content(path)
            if content is None and path not in _copies(root).values():  # a writer came between
                return _newest_copy(root, after)
            commit = _parse(content)
            if commit is None:
                _refuse_newer(root, content)
            elif commit.generation == generation:
                return commit
    return None


def _copies(root: Path) -> dict[int, Path]:
    matches = (re.fullmatch(r"([0-9]+)\.json", name) for name in _names(root / COMMITS))
    return {int(match[1]): root / COMMITS / match[0] for match in matches if match}


@lru_cache(maxsize=4)
def _recovered(root: Path, content: bytes | None, segments: frozenset[str]) -> Commit:
    """The state of a store that has no whole manifest of today's format."""
    own = _parse(content)
    state = own.state if own else None
    if content and state is None:
        state = format1.with_damaged_frame(content) or format1.corrected(content)
    if state is None:
        state = recovery.with_segments(root, State(), segments)
        loss = "the names and units of the properties, their sources, and what was removed"
        return Commit(state, fault=_fault(content), loss=loss, has_catalogue=False)
    # Segments with today's names belong to a writer that has not committed.
    unlisted = set(filter(format1.SEGMENT_NAME.fullmatch, segments)) - state.segments().keys()
    complete = recovery.with_segments(root, state, unlisted) if unlisted else state
    fault = "" if own and complete == state else _fault(content)
    has_names = len(complete.sources) == len(state.sources)
    loss = "" if has_names else "the names and units of the properties that came later"
    return Commit(complete, format=1, fault=fault, loss=loss)


def _fault(content: bytes | None) -> str:
    if content is None:
        return "missing"
    return OUTDATED if _parse(content) else "altered"


def _refuse_newer(root: Path, content: bytes | None) -> None:
    """A later format's checksum must cover its number, which tells it from an altered digit."""
    stated = re.match(rb'\{"format": ([0-9]+)[,}]', content or b"")
    if content and stated and int(stated[1]) > FORMAT:
        is_altered = checksum(content[_BODY]).encode() in content[: _BODY.start]
        if not is_altered and not format1.with_damaged_frame(content):
            raise MolscatterError(
                f"{root} is in store format {int(stated[1])}, and this molscatter reads up to "
                f"format {FORMAT}; upgrade molscatter"
            )


def _refuse_foreign(root: Path, names: set[str]) -> None:
    if any(not name.startswith(".") for name in names - {LOCK, DRAFT, COMMITS, "lost+found"}):
        raise MolscatterError(
            f"{root} holds other files and is not a molscatter store; "
            "give --store a new or empty folder"
        )


def _content(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None


def _names(folder: Path) -> set[str]:
    try:
        return {path.name for path in folder.iterdir()}
    except FileNotFoundError:
        return set()
