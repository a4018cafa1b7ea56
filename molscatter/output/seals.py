"""A checksum inside a text file, by which an unchanged output is told from a file of the user's."""

import hashlib
from pathlib import Path
from typing import BinaryIO

DIGITS = 16
BLANK = "0" * DIGITS
"""Ends a line of a new file, and holds the checksum's place."""
LONGEST_LINE = 2**20


def seal(path: Path, *, line: int = 0) -> None:
    """Writes the checksum over the `BLANK` that ends a line, counted from 0."""
    with path.open("r+b") as file:
        place, _, found = _checksums(file, line)
        file.seek(place)
        file.write(found)


def is_sealed(path: Path, *, line: int = 0) -> bool:
    """Whether the file is as `seal` left it."""
    with path.open("rb") as file:
        _, stated, found = _checksums(file, line)
    return stated == found


def _checksums(file: BinaryIO, line: int) -> tuple[int, bytes, bytes]:
    """The place of the checksum that ends a line, that checksum, and the one of all the rest."""
    head = b"".join(file.readline(LONGEST_LINE) for _ in range(line + 1)).rstrip()
    digest = hashlib.sha256(head[:-DIGITS])
    for block in iter(lambda: file.read(2**20), b""):
        digest.update(block)
    return len(head) - DIGITS, head[-DIGITS:], digest.hexdigest()[:DIGITS].encode()
