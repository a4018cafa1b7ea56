"""Remembering outputs by their checksums, to tell them later from the user's files."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from molscatter.output.files import check_output, replacing


@dataclass(frozen=True)
class Receipts:
    """A folder with an empty file for each output, named by a hash of its name and content.

    An output is still recognised in a project that was moved, and no longer once it is edited.
    """

    folder: Path

    def is_ours(self, path: Path) -> bool:
        """Whether the file or folder is as `replacing` left it."""
        return self._receipt(path).exists()

    def check(self, path: Path, *, force: bool) -> None:
        """`check_output`, for a file that `replacing` will write."""
        check_output(path, force=force, is_ours=self.is_ours)

    @contextmanager
    def replacing(self, path: Path) -> Iterator[Path]:
        """As `molscatter.output.files.replacing`, and keeps a receipt."""
        with replacing(path) as draft:
            yield draft
            # Before the rename, so that an interruption leaves no output without its receipt.
            with suppress(OSError):  # a read-only store can be exported; the next time needs force
                self.folder.mkdir(exist_ok=True)
                self._receipt(draft).touch()

    def _receipt(self, path: Path) -> Path:
        path = path.resolve()
        digest = hashlib.sha256()
        for member in [path, *sorted(path.rglob("*"))]:
            digest.update(os.fsencode(member.relative_to(path.parent)) + b"\0")
            if member.is_file():
                with member.open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
        return self.folder / digest.hexdigest()[:32]
