"""Numbers in a table, where only the whole column tells what a comma or a point means."""

import re
from collections import Counter

from molscatter.chem.readers.values import resembles_number, to_number
from molscatter.errors import MolscatterError

_GROUPED = {
    mark: re.compile(rf"[-+−]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+(\{other}\d*)?")
    for mark, other in (",.", ".,")
}
_DIGITS = re.compile(r"[-+−]?\d[\d.,'’\s]*")
_SPACED = re.compile(r"(?<=\d)[ \xa0\u202f\u2009'’](?=\d{3}\b)")
_OTHER = {",": ".", ".": ","}


def is_numeric(texts: list[str]) -> bool:
    plain = [bool(_DIGITS.fullmatch(text)) or to_number(text) is not None for text in texts]
    alike = sum(is_plain or resembles_number(t) for is_plain, t in zip(plain, texts, strict=True))
    return any(plain) and 2 * alike >= len(texts)


def decimal_marks(columns: dict[int, list[str]], usual: str) -> dict[int, str]:
    """Each column's mark. It is empty where the column uses one that nothing explains."""
    everything = [text for texts in columns.values() for text in texts]
    common = _proven_mark(everything) or ("." if "." in "".join(everything) else usual)
    return {
        index: _proven_mark(texts) or ("" if _OTHER[common] in "".join(texts) else common)
        for index, texts in columns.items()
    }


def plain_number(text: str, decimal_mark: str) -> str:
    """`text` without its thousands separators."""
    text = _SPACED.sub("", text)
    for separator, grouped in _GROUPED.items():
        if separator != decimal_mark and grouped.fullmatch(text):
            if not decimal_mark:
                raise MolscatterError(
                    f"where '{separator}' may mark decimals or thousands; write it without "
                    "separators, or with another number of decimals"
                )
            text = text.replace(separator, "")
            break
    if to_number(text) is None:
        raise MolscatterError("which is not a number")
    return text


def _proven_mark(texts: list[str]) -> str:
    """`1,5` and `1.234.567` prove a decimal comma. `1,234` proves nothing."""
    votes: Counter[str] = Counter()
    for text in texts:
        marks = re.findall("[.,]", text)
        if len(set(marks)) > 1 or (marks and not _GROUPED[marks[0]].fullmatch(text)):
            votes[marks[-1]] += 1
        elif len(marks) > 1:
            votes[_OTHER[marks[0]]] += 1
    return votes.most_common(1)[0][0] if votes else ""
