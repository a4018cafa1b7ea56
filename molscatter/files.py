"""Writing a file so that it is whole or absent."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write to, which takes the place of `path` if the block ends well."""
    with TemporaryDirectory(prefix=".molscatter-", dir=path.parent) as folder:
        yield (draft := Path(folder, path.name))
        draft.replace(path)
