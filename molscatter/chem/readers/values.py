"""Numbers and element symbols, as people and programs spell them."""

import re
from functools import lru_cache

from ase.data import atomic_numbers

from molscatter.errors import MolscatterError

MISSING = frozenset({"", "-", "--", "—", "?", "na", "n/a", "#n/a", "nan", "none", "null", "nd"})

_ELEMENTS = {symbol: number for symbol, number in atomic_numbers.items() if number}
_ELEMENTS |= {"D": 1, "T": 1}
_LABEL = re.compile(r"([A-Za-z]{1,2})[-_(]?\d*\)?")
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?")
_DRESSED = re.compile(r"[(<>~≈≤≥]?\s*[-+−]?\d[\d.,]*([)-]|\s*(%|[±(].*|[^\W\d][a-zA-Z/]{0,7}|°.))?")
_EXPONENT = re.compile(r"\*\^|d(?=[-+]\d)")  # Mathematica's and Fortran's


def to_number(text: str) -> float | None:
    """The value of `text`, or None if it is no number. A comma is a decimal comma."""
    if _NUMBER.fullmatch(text):
        return float(text)
    plain = _EXPONENT.sub("e", text.strip().lower().replace("−", "-").replace(",", "."))
    return float(plain) if _NUMBER.fullmatch(plain) else None


def resembles_number(text: str) -> bool:
    """True also of `<0.5`, `1.2 eV` and `(3.4)`, which must not be dropped without a word."""
    return bool(_DRESSED.fullmatch(text.strip()))


def to_integer(key: str, text: str) -> int:
    value = to_number(text)
    if value is None or abs(value) > 1e4 or abs(value - round(value)) > 0.01:
        raise MolscatterError(f"{key} is {shown(text)}, which is not a small whole number")
    return round(value)


def is_missing(text: str) -> bool:
    return text.strip().lower() in MISSING


@lru_cache(maxsize=1024)
def to_element(label: str) -> int | None:
    """The atomic number of `Cl`, `CL`, `17` or `Cl2`, or None if `label` is no element."""
    if match := _LABEL.fullmatch(label):
        return _ELEMENTS.get(match[1].capitalize())
    value = to_number(label)
    return int(value) if value is not None and 1 <= value <= 118 and value.is_integer() else None


def shown(text: str) -> str:
    """`text` quoted for a message, and cut short if it is long."""
    text = text.strip()
    return repr(text if len(text) <= 60 else text[:57] + "...")
