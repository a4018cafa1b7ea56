"""One run, and one schedule, to a store at a time."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from filelock import FileLock, Timeout

from molscatter.errors import MolscatterError
from molscatter.output.progress import say
from molscatter.storage.store import Store


@contextmanager
def held(store: Store, command: str, wait: bool) -> Iterator[None]:
    """A file lock goes with its process, however that ends; a limit in Prefect would stay taken."""
    file = store.path / f".{command}.lock"
    is_new = not store.path.exists()
    try:
        lock = FileLock(file).acquire(blocking=False)
    except Timeout:
        busy = f"another `molscatter {command}` is using {store.path}"
        if not wait:
            raise MolscatterError(f"{busy}; stop that first") from None
        say(f"{busy}; waiting for it")
        lock = FileLock(file).acquire()
    try:
        with lock:
            yield
    finally:
        with suppress(OSError):  # a command that stored nothing leaves no folder
            if is_new and list(store.path.iterdir()) in ([], [file]):
                file.unlink(missing_ok=True)
                store.path.rmdir()
