"""Writing a file whole or not at all, and never over a file of the user's."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from molscatter.errors import MolscatterError


def check_output(
    path: Path, *, force: bool, is_ours: Callable[[Path], bool], is_folder: bool = False
) -> None:
    """Refuse, before any work, a path that cannot be written or that holds a file of the user's.

    Args:
        path: Where the output will go.
        force: Whether the user allowed any file to be replaced. It never covers a folder.
        is_ours: Whether an existing path is, for certain, an earlier output that nobody has
            changed. Such a one needs no `force`.
        is_folder: Whether the output is itself a folder.
    """
    if not path.parent.is_dir():
        raise MolscatterError(f"cannot write {path}: there is no folder {path.parent}")
    if not os.access(path.resolve().parent, os.W_OK):
        raise MolscatterError(f"cannot write {path}: its folder is read-only")
    if not path.exists():
        return
    if is_folder and path.is_dir():
        if any(path.iterdir()) and not is_ours(path):
            raise MolscatterError(
                f"{path} is a folder, and not an earlier output that is unchanged; "
                "choose another name, or delete it"
            )
    elif not path.is_file():
        raise MolscatterError(f"{path} is not a regular file; choose another name")
    elif path.stat().st_size and not force and not is_ours(path):
        raise MolscatterError(
            f"{path} exists, and is not an earlier output that is unchanged; "
            "choose another name, or replace it with --force"
        )


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields where to write a file or a folder, which replaces `path` if the block ends well."""
    path = path.resolve()  # a link stays a link
    with TemporaryDirectory(prefix=".molscatter-", dir=path.parent) as folder:
        draft = Path(folder, path.name)
        yield draft
        for written in [*draft.rglob("*"), draft]:
            sync(written)
        if draft.is_dir() and path.exists():
            path.rename(draft.with_name(f"{path.name}.old"))  # a rename replaces no full folder
        draft.replace(path)


def sync(path: Path) -> None:
    """Return once the file, or the folder's list of names, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
