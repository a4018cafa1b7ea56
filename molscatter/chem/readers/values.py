"""Numbers, as people and programs spell them."""

import re

MISSING = frozenset({"", "-", "--", "—", "?", "na", "n/a", "#n/a", "nan", "none", "null", "nd"})

_NUMBER = re.compile(r"[-+]?(\d++(\.\d*+)?|\.\d++)(e[-+]?\d++)?")
_DRESSED = re.compile(
    r"[(<>~≈≤≥]?\s*+[-+−]?\d[\d.,]*+([)-]|\s*+(%|[±(].*|[^\W\d][a-zA-Z/]{0,7}|°.))?"
)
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


def is_missing(text: str) -> bool:
    """Whether `text` is one of the ways to write that there is no value."""
    return text.strip().lower() in MISSING


def shown(text: str) -> str:
    """`text` quoted for a message, and cut short if it is long."""
    text = text.strip()
    return repr(text if len(text) <= 60 else text[:57] + "...")
