"""What became of each flow run, kept beside the store's data for `status`.

A run has a file of JSON lines, which it holds locked. So one that was killed, and could not say so,
is told from one that is still at work.
"""

import fcntl
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Literal

from molscatter.errors import MolscatterError
from molscatter.storage.engine.manifest import MANIFEST
from molscatter.storage.engine.state import now

FOLDER = "flow-runs"
KEPT = 400  # a year of nights

type State = Literal["done", "failed", "running", "interrupted"]


@dataclass(frozen=True, kw_only=True)
class FlowRun:
    """The names of the fields are keys of `status --json`. Times are ISO 8601, in UTC."""

    recipe: str
    started: str
    ended: str | None
    state: State
    result: str
    """The last thing that it achieved."""
    error: str


class _Entry:
    """Nothing is written until the store exists, and a failure to write never fails the run."""

    def __init__(self, store: Path) -> None:
        self.store = store
        self.name = f"{time.time_ns()}.jsonl"
        self.unwritten: dict[str, str] = {}
        self.file: BinaryIO | None = None

    def write(self, **fields: str) -> None:
        self.unwritten |= fields
        with suppress(OSError):
            if self.file is None and (self.store / MANIFEST).exists():
                self._open()
            if self.file:
                self.file.write(f"\n{json.dumps(self.unwritten)}".encode())
                self.unwritten = {}

    def _open(self) -> None:
        (self.store / FOLDER).mkdir(exist_ok=True)
        self.file = (self.store / FOLDER / self.name).open("ab", buffering=0)
        fcntl.flock(self.file, fcntl.LOCK_EX)
        for old in _files(self.store)[:-KEPT]:
            old.unlink()


_entry: ContextVar[_Entry | None] = ContextVar("entry", default=None)


@contextmanager
def recording(store: Path, recipe: Path) -> Iterator[None]:
    """Keep the start of the block, its last `note`, and how it ends."""
    entry = _Entry(store.expanduser())
    entry.write(recipe=str(recipe), started=now())
    try:
        with _entry.set(entry):
            yield
    except Exception as error:
        kind = "" if isinstance(error, MolscatterError | OSError) else f"{type(error).__name__}: "
        entry.write(ended=now(), error=f"{kind}{error}" or repr(error))
        raise
    else:
        entry.write(ended=now())
    finally:
        if entry.file:
            entry.file.close()


def note(result: str) -> None:
    if entry := _entry.get():
        entry.write(result=result)


def flow_runs(store: Path) -> list[FlowRun]:
    """Oldest first."""
    return [run for run in map(_read, _files(store)) if run]


def _files(store: Path) -> list[Path]:
    return sorted((store / FOLDER).glob("*.jsonl"))


def _read(path: Path) -> FlowRun | None:
    fields: dict[str, str] = {}
    with suppress(OSError), path.open("rb") as file:
        is_running = _is_locked(file)
        for line in file:
            with suppress(ValueError, TypeError):  # a line that a crash tore
                fields |= json.loads(line)
    if not fields.keys() >= {"recipe", "started"}:
        return None
    state: State
    if "ended" in fields:
        state = "failed" if "error" in fields else "done"
    else:
        state = "running" if is_running else "interrupted"
    return FlowRun(
        recipe=fields["recipe"],
        started=fields["started"],
        ended=fields.get("ended"),
        state=state,
        result=fields.get("result", ""),
        error=fields.get("error", ""),
    )


def _is_locked(file: BinaryIO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False
