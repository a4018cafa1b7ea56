"""Tables as CSV that is safe to open in a spreadsheet, or in columns for a terminal."""

import csv
import math
from collections.abc import Iterable, Sequence
from itertools import chain, zip_longest
from typing import TextIO

from molscatter.output.progress import printable

FORMULA_STARTS = ("=", "+", "-", "@")


def write_csv(file: TextIO, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Pass numbers as numbers, and open the file with `newline=""`. None and NaN stay empty."""
    writer = csv.writer(file, lineterminator="\n")
    for row in chain([header], rows):
        writer.writerow(map(_cell, row))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """In columns, the first flush left and the others flush right. An empty header is left out."""
    lines = [[_shown(value) for value in row] for row in rows]
    if header:
        lines.insert(0, [_shown(heading) for heading in header])
    widths = [max(map(len, column)) for column in zip_longest(*lines, fillvalue="")]
    for first, *others in lines:
        print(first.ljust(widths[0]), *map(str.rjust, others, widths[1:]), sep="   ")


def _shown(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3g}" if abs(value) < 100 else f"{value:.0f}"
    return "-" if value is None else printable(str(value))


def csv_text(text: str) -> str:
    # Without the escapes a terminal would obey control characters, and a lone \r end the row.
    shown = printable(text)
    return f"'{shown}" if shown.lstrip().startswith(FORMULA_STARTS) else shown


def _cell(value: object) -> object:
    if isinstance(value, str):
        return csv_text(value)
    return None if isinstance(value, float) and math.isnan(value) else value
