"""The comment line of an XYZ frame: extended XYZ's keys, and what programs write there."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field

from molscatter.chem.readers.values import to_number
from molscatter.molecules.columns import ASE_CONVENTION, Convention, has_energy_in_name
from molscatter.molecules.state import meaning_of
from molscatter.molecules.units import ATOMIC_UNITS, ENERGIES, spelled

_QUOTED = r'"((?:[^"\\]++|\\.)*+)"'
_PAIR = re.compile(
    rf"""(?<![^\s,;|])(?:{_QUOTED}|([^\s=,;|"]++))\s*+=(?:\s++(?![^\s=]++=))?"""
    rf"""(?:{_QUOTED}|'([^']*+)'|([\[{{][^=]*[\]}}])|((?:[^\s,;]++|[,;](?!\w++=))*+))"""
    r"""(?:[ \t]++[(\[]?((?i:eV|meV|hartrees?|Ha|Eh|a\.?u\.?|k(?:cal|J)(?:/mol)?))[)\]]?"""
    r"""(?![^\s,;|])(?!\s*+=))?"""
)
# What ASE writes, as long as it needs no escapes. The last group is anything else.
_SIMPLE_PAIR = re.compile(r'(\w++)=(?:"([^"\\]*+)"|([\w:.+-]++))(?: |$)|(.)')
_DECIMAL = r"[-+]?\d++\.\d++(?:[EeDd][-+]?\d++)?"
_COLON_PAIR = re.compile(rf"(?<!\S)(\w++):\s*+({_DECIMAL}|[-+]?\d++)(?![^\s,;])")
_LOOSE_NUMBER = re.compile(rf"(?<![^\s:=,;(]){_DECIMAL}(?![^\s,;)])")
_WITH_UNIT = re.compile(rf"({_DECIMAL}|[-+]?\d++) ?([A-Za-z][\w./]*+)")
_CHARGE_AND_MULTIPLICITY = re.compile(r"([-+]?\d)[\s,]+([1-9])")
_QM9_KEYS = "A B C mu alpha homo lumo gap r2 zpve U0 U H G Cv".split()  # noqa: SIM905
_FORMAT_KEYS = ("name", "properties", "lattice", "pbc")

# Each program writes its energy in hartree.
_PROGRAMS = [
    re.compile(rf"energy:\s+(?P<energy>{_DECIMAL})\s+(gnorm:\s+(?P<gnorm>{_DECIMAL})\s+)?xtb:.*"),
    re.compile(rf"SCF done\s+(?P<energy>{_DECIMAL})(\s+(?P<gnorm>{_DECIMAL}))?"),  # xtb's scans
    re.compile(rf"Coordinates from ORCA-job (?P<name>.{{1,300}}?) E\s+(?P<energy>{_DECIMAL})"),
    re.compile(  # CP2K
        rf"i =\s*(?P<i>\d+),(\s*time =\s*(?P<time>{_DECIMAL}),)?\s*E =\s*(?P<energy>{_DECIMAL})"
    ),
]


@dataclass(slots=True)
class Comment:
    """What a frame's second line says."""

    name: str = ""
    fields: dict[str, str] = field(default_factory=dict)
    convention: Convention = ASE_CONVENTION
    unnamed_energy: str | None = None
    """A number that stands alone, as in CREST's files."""
    left_out: list[str] = field(default_factory=list)


def parse_comment(text: str) -> Comment:
    """Reads a comment line, from which the white space at its ends has been taken."""
    if "roperties=" in text:
        return _as_ase_writes(text) or _key_values(text)
    words = text.split()
    if words[:1] == ["gdb"] and len(words) == 17:
        return Comment(" ".join(words[:2]), dict(zip(_QM9_KEYS, words[2:], strict=True)))
    if match := _CHARGE_AND_MULTIPLICITY.fullmatch(text):
        return Comment(fields={"charge": match[1], "multiplicity": match[2]})
    for program in _PROGRAMS:
        if match := program.fullmatch(text):
            fields = {key: value for key, value in match.groupdict().items() if value}
            return Comment(fields.pop("name", ""), fields | {"energy_unit": "energy=hartree"})
    return _key_values(text) if "=" in text else _free_text(text)


def _as_ase_writes(text: str) -> Comment | None:
    """`_key_values` in half the time, or None for a line that needs all of it."""
    fields = {}
    for key, quoted, bare, stray in _SIMPLE_PAIR.findall(text):
        value, plain = bare or quoted, key.lower()
        if plain in _FORMAT_KEYS:
            key = plain
        elif stray or (value[-1:].isalpha() and _WITH_UNIT.fullmatch(value)):
            return None
        if key in fields:
            return None
        fields[key] = value
    return Comment(fields.pop("name", ""), fields) if "properties" in fields else None


def _key_values(text: str) -> Comment:
    comment = Comment()
    fields = comment.fields
    parts = _PAIR.split(text)  # what lies between the pairs, each followed by a pair's groups
    stride = _PAIR.groups + 1
    for start in range(1, len(parts), stride):
        quoted_key, key, quoted, single, array, bare, unit = parts[start : start + _PAIR.groups]
        key = key or _unescaped(quoted_key)
        value = bare.rstrip(",;") if bare else single or array or _unescaped(quoted or "")
        if key.lower() in _FORMAT_KEYS:
            key = key.lower()
        elif unit or (value[-1:].isalpha() and not meaning_of(key)):
            value = _take_unit(key, f"{value} {unit}" if unit else value, fields)
        if fields.setdefault(key, value) != value:
            comment.left_out.append(f"the second value of {key}")
    rest = "".join(parts[::stride]).strip(" \t,;|")
    if "name" in fields or "properties" in fields:
        comment.name = _decoded(fields.pop("name", ""))
        if rest:
            comment.left_out.append("the words in its comment that are no key=value")
    elif any(to_number(value) is not None for value in fields.values()) or "charge" in fields:
        comment.name = rest
    elif fields.keys() & {"geometry", "smiles", "lattice"} or any(map(has_energy_in_name, fields)):
        comment.name = text
    else:
        return _free_text(text)  # such as a SMILES with a double bond
    return comment


def _take_unit(key: str, value: str, fields: dict[str, str]) -> str:
    """Moves the unit of `-76.3 hartree` to a key of its own."""
    match = _WITH_UNIT.fullmatch(value)
    if match and (spelled(match[2]) in ENERGIES or match[2].lower() in ATOMIC_UNITS):
        if key.lower() == "energy":  # `energy_unit` would speak of every energy
            fields["energy_unit"] = f"{fields.get('energy_unit', '')} {key}={match[2]}".strip()
        else:
            fields[f"{key}_unit"] = match[2]
        return match[1]
    return value


def _free_text(text: str) -> Comment:
    pairs = dict(_COLON_PAIR.findall(text))
    if any(has_energy_in_name(key) or meaning_of(key) for key in pairs):
        rewritten = _COLON_PAIR.sub(r"\1=\2", text)
        if _PAIR.search(rewritten) and "=" not in text:
            comment = _key_values(rewritten)
            comment.convention = ()  # ASE does not write this
            return comment
    numbers = _LOOSE_NUMBER.findall(text)
    if not numbers:
        return Comment(name=text)
    # CREST writes the energy, in some files followed by a weight.
    is_bare = text.startswith(numbers[0]) and not re.search(r"[A-Za-z]{2}", text)
    comment = Comment(name="" if is_bare and text[0] == "-" else text)
    if is_bare or len(numbers) == 1:
        comment.unnamed_energy = numbers.pop(0)
    if numbers:
        comment.left_out.append("the numbers in its comment that have no key")
    return comment


def _unescaped(text: str) -> str:
    """Only quotes and backslashes are escaped. ASE leaves a SMILES's backslash as it is."""
    return re.sub(r'\\(["\\])', r"\1", text) if "\\" in text else text


def _decoded(name: str) -> str:
    """ASE's way to keep `007` or a line break in a name."""
    if name.startswith('_JSON "'):
        with suppress(ValueError):
            return str(json.loads(name.removeprefix("_JSON ")))
    return name
