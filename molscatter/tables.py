"""CSV that is safe to open in a spreadsheet."""

import csv
import math
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import TextIO

from molscatter.progress import printable

FORMULA_STARTS = ("=", "+", "-", "@")


def write_csv(file: TextIO, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Pass numbers as numbers, and open the file with `newline=""`. None and NaN stay empty."""
    writer = csv.writer(file, lineterminator="\n")
    for row in chain([header], rows):
        writer.writerow(map(_cell, row))


def csv_text(text: str) -> str:
    # Without the escapes a terminal would obey control characters, and a lone \r end the row.
    shown = printable(text)
    return f"'{shown}" if shown.lstrip().startswith(FORMULA_STARTS) else shown


def _cell(value: object) -> object:
    if isinstance(value, str):
        return csv_text(value)
    return None if isinstance(value, float) and math.isnan(value) else value
