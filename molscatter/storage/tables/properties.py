"""The columns of each source, and the spellings that name them: `gap`, `gap@qm9`, `gap@all`."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from molscatter.errors import MolscatterError, unknown
from molscatter.molecules.property_name import EVERY_SOURCE, PropertyName
from molscatter.molecules.quantity import Quantity
from molscatter.storage.engine.state import ColumnEntry, ForceEntry, State, unused
from molscatter.storage.records import Property

LISTED = 20  # names in one error message


def list_properties(state: State) -> list[Property]:
    """Every column that has values, oldest first."""
    entries = {code: entry for code, entry in enumerate(state.columns) if entry.count}
    owners = Counter(entry.column for entry in entries.values())
    qualified = {entry.qualified for entry in entries.values()}
    found = []
    for code, entry in entries.items():
        is_unique = owners[entry.column] == 1 and entry.column not in qualified
        known = Property(
            name=entry.column if is_unique else entry.qualified,
            qualified=entry.qualified,
            column=entry.column,
            unit=entry.quantity.unit,
            sources=(state.sources[entry.source].name,),
            codes=(code,),
            is_energy=entry.quantity.is_energy,
            force_codes=(find_force_column(state, entry.source, entry.quantity.forces),),
        )
        found.append(known)
    return found


def headings(state: State, reserved: Iterable[str]) -> dict[str, Property]:
    """Each property under a name that is neither reserved nor another's."""
    taken, named = set(reserved), {}
    for candidate in list_properties(state):
        name = unused(candidate.qualified if candidate.name in taken else candidate.name, taken)
        taken.add(name)
        named[name] = candidate
    return named


def resolve(state: State, name: str) -> Property:
    known = list_properties(state)
    for candidate in known:
        if name in (candidate.name, candidate.qualified):
            return candidate
    rivals = [p.qualified for p in known if p.column == name]
    if rivals:
        raise MolscatterError(
            f"{name!r} comes from {len(rivals)} sources: choose one of "
            f"{', '.join(rivals[:LISTED])}; or, if they are at one level of theory, merge them "
            f"with {PropertyName(name, EVERY_SOURCE)}"
        )
    wanted = PropertyName.parse(name)
    by_source = {p.sources[0]: p for p in known if p.column == wanted.column}
    sources = list(by_source) if wanted.source == EVERY_SOURCE else wanted.sources
    if sources and by_source.keys() >= set(sources):
        return _merged(name, [by_source[source] for source in sources])
    if any(name in (entry.column, entry.qualified) for entry in state.columns):
        raise MolscatterError(f"every value of {name!r} was removed; see `molscatter history`")
    if not known:
        raise MolscatterError(
            f"the store has no {name!r}, nor any other property; "
            "run `molscatter label`, or add a file that has values"
        )
    raise unknown("property", name, [p.name for p in known])


def unit_in_words(unit: str) -> str:
    return unit or "an unknown unit"


def find_column(state: State, source: int, column: str) -> int | None:
    """Its code. A column that was given another unit has two, and only one has values."""
    codes = [c for c, e in enumerate(state.columns) if (e.source, e.column) == (source, column)]
    return max(codes, key=lambda code: (state.columns[code].count, code), default=None)


def new_column(state: State, source: int, column: str, quantity: Quantity) -> int:
    """Register a column, and return its code."""
    earlier = find_column(state, source, column)
    if earlier is None:
        name = PropertyName(column, state.sources[source].name)
        qualified = unused(str(name), {entry.qualified for entry in state.columns})
    else:
        qualified = state.columns[earlier].qualified
    state.columns.append(ColumnEntry(source, column, qualified, quantity))
    return len(state.columns) - 1


def combined(stored: Quantity, offered: Quantity) -> Quantity:
    """Of values in one unit: what was settled stays, and what was open is filled in."""
    return replace(
        stored,
        unit=stored.unit or offered.unit,
        is_energy=stored.is_energy or offered.is_energy,
        forces=stored.forces or offered.forces,
    )


def find_force_column(state: State, source: int, column: str) -> int | None:
    for code, entry in enumerate(state.force_columns):
        if (entry.source, entry.column) == (source, column):
            return code
    return None


def open_force_column(state: State, source: int, column: str) -> int:
    """Its code, which is registered if it is new."""
    code = find_force_column(state, source, column)
    if code is None:
        code = len(state.force_columns)
        state.force_columns.append(ForceEntry(source, column))
    return code


def _merged(name: str, parts: list[Property]) -> Property:
    units = sorted({unit_in_words(part.unit) for part in parts})
    if len(units) > 1:
        raise MolscatterError(
            f"{name!r} would mix the units {' and '.join(units)}; if one is not stated, "
            "add its file again with --energy-unit and --replace"
        )
    return Property(
        name=name,
        qualified=name,
        column=parts[0].column,
        unit=parts[0].unit,
        sources=tuple(part.sources[0] for part in parts),
        codes=tuple(part.codes[0] for part in parts),
        is_energy=all(part.is_energy for part in parts),
        force_codes=tuple(part.force_codes[0] for part in parts),
    )
