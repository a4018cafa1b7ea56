"""Writing a file so that it is whole or absent."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from molscatter.errors import MolscatterError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write to, which takes the place of `path` if the block ends well."""
    with TemporaryDirectory(prefix=".molscatter-", dir=path.parent) as folder:
        yield (draft := Path(folder, path.name))
        draft.replace(path)


def check_output(path: Path, *, force: bool, is_ours: Callable[[Path], bool]) -> None:
    """Refuse, before any work, a path that cannot be written or that holds a file of the user's.

    `is_ours` says whether an existing file is an earlier output, which needs no `force`.
    """
    if not path.parent.is_dir():
        raise MolscatterError(f"cannot write {path}: there is no folder {path.parent}")
    if not path.exists():
        return
    if not path.is_file():
        raise MolscatterError(f"{path} is not a regular file; choose another name")
    if path.stat().st_size and not force and not is_ours(path):
        raise MolscatterError(
            f"{path} exists and is not an earlier output of this command; "
            "choose another name, or replace it with --force"
        )
