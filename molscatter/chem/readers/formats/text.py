"""A file's lines, decompressed and decoded, within limits."""

import bz2
import gzip
import io
import lzma
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Any

from molscatter.errors import MolscatterError

OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
ENCODINGS = ["utf_8", "utf_16", "cp1252"]

BLOCK = 2**24  # bytes that are decoded at a time, and so the limit for a file in UTF-16
MAX_LINE = 200_000  # characters
MAX_RECORD = 2**24  # characters; a molecule of 5000 atoms takes a fiftieth of it
# Compressed data may expand this many times, and to FREE_BYTES whatever its size. Coordinates
# shrink about 4 times, and a run of one character 1000 times.
MAX_EXPANSION = 100
FREE_BYTES = 2**25


def lines_of(file: Path) -> Generator[str, None, None]:
    """The lines of a text file, which may be compressed, each ending in `\\n`."""
    rest = ""
    for block in _blocks(file):
        text = io.StringIO(rest + _decoded(block), newline=None)
        rest = ""
        while lines := text.readlines(MAX_LINE):
            # Only the line that passes the hint can be too long, or have no end.
            last = lines.pop()
            yield from lines
            if len(last) > MAX_LINE:
                raise MolscatterError(f"it has a line of over {MAX_LINE:,} characters, the limit")
            if last.endswith("\n"):
                yield last
            else:
                rest = last
    if rest:
        yield rest + "\n"


def check_expansion(expanded: int, stored: int) -> None:
    """Raises `MolscatterError` if `stored` bytes hold too many `expanded` ones."""
    if expanded > FREE_BYTES + MAX_EXPANSION * stored:
        raise MolscatterError(
            f"it expands to over {MAX_EXPANSION} times its size, the limit; if it is what it "
            "should be, store it uncompressed"
        )


def _blocks(file: Path) -> Iterator[bytes]:
    """They end with a line, so that no character is cut in two."""
    with file.open("rb") as raw:
        opener = OPENERS.get(file.suffix.lower())
        stream = opener(raw) if opener else raw
        expanded = 0
        while block := stream.read(BLOCK):
            block += stream.readline(4 * MAX_LINE)
            expanded += len(block)
            if opener:
                check_expansion(expanded, raw.tell())
            yield block


def _decoded(block: bytes) -> str:
    from charset_normalizer import from_bytes

    # With no sampling and no threshold, whatever is valid UTF-8 is read as that, however odd.
    match = from_bytes(
        block,
        cp_isolation=ENCODINGS,
        steps=1,
        chunk_size=1,
        threshold=100,
        preemptive_behaviour=False,
    ).best()
    if match is None:
        raise MolscatterError(
            f"it is not text in UTF-8, Windows-1252 or, up to {BLOCK >> 20} MB, UTF-16; "
            "save it as UTF-8"
        )
    return str(match)
