"""Sources, and the spellings that name their properties: `gap`, `gap@qm9`, `gap@all`."""

from collections import Counter
from collections.abc import Container, Iterable
from dataclasses import asdict

from molscatter.errors import MolscatterError, unknown
from molscatter.molecules.quantity import Quantity
from molscatter.storage.manifest import Record
from molscatter.storage.records import Property

EVERY_SOURCE = "all"


def unused(name: str, taken: Container[str]) -> str:
    """`name`, or else the first of `name-2`, `name-3`... that is not taken."""
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name}-{number}"
    return candidate


def list_properties(state: Record) -> list[Property]:
    """Every column of every source, each at the position of its code."""
    entries = state["properties"]
    owners = Counter(entry["column"] for entry in entries)
    qualified = {entry["qualified"] for entry in entries}
    return [
        Property(
            column if owners[column] == 1 and column not in qualified else entry["qualified"],
            entry["qualified"],
            column,
            entry["unit"],
            (state["sources"][entry["source"]]["name"],),
            (code,),
            entry["is_energy"],
            (find_force_column(state, entry["source"], entry["forces"]),),
        )
        for code, entry in enumerate(entries)
        for column in [entry["column"]]
    ]


def headings(state: Record, reserved: Iterable[str]) -> dict[str, Property]:
    """Each property under a name that is neither reserved nor another's."""
    taken, named = set(reserved), {}
    for candidate in list_properties(state):
        name = unused(candidate.qualified if candidate.name in taken else candidate.name, taken)
        taken.add(name)
        named[name] = candidate
    return named


def resolve(state: Record, name: str) -> Property:
    known = list_properties(state)
    for candidate in known:
        if name in (candidate.name, candidate.qualified):
            return candidate
    if rivals := [p.qualified for p in known if p.column == name]:
        raise MolscatterError(
            f"{name!r} comes from {len(rivals)} sources: choose one of {', '.join(rivals[:20])}; "
            f"or, if they are at one level of theory, merge them with {name}@{EVERY_SOURCE}"
        )
    column, _, wanted = name.rpartition("@")
    by_source = {p.sources[0]: p for p in known if p.column == column}
    sources = list(by_source) if wanted == EVERY_SOURCE else wanted.split(",")
    if not sources or not by_source.keys() >= set(sources):
        if not known:
            raise MolscatterError(
                f"the store has no {name!r}, nor any other property; "
                "run `molscatter label`, or add a file that has values"
            )
        raise unknown("property", name, [p.name for p in known])
    parts = [by_source[source] for source in sources]
    if len(units := {p.unit for p in parts} - {""}) > 1:
        raise MolscatterError(f"{name!r} would mix the units {' and '.join(sorted(units))}")
    codes = tuple(p.codes[0] for p in parts)
    return Property(
        name,
        name,
        column,
        "".join(units),
        tuple(sources),
        codes,
        all(p.is_energy for p in parts),
        tuple(p.force_codes[0] for p in parts),
    )


def find_force_column(state: Record, source: int, column: str) -> int | None:
    for code, entry in enumerate(state["force_columns"]):
        if (entry["source"], entry["column"]) == (source, column):
            return code
    return None


def sources_with(state: Record, table: str) -> dict[int, str]:
    """The names of the sources that have `forces`, or `densities`, by code."""
    return {code: s["name"] for code, s in enumerate(state["sources"]) if table in s}


def find_source(state: Record, **fields: str) -> int | None:
    matches = (i for i, source in enumerate(state["sources"]) if fields.items() <= source.items())
    return next(matches, None)


def new_source(state: Record, name: str, **fields: object) -> int:
    taken = {EVERY_SOURCE, *(source["name"] for source in state["sources"])}
    state["sources"].append({"name": unused(name, taken), **fields})
    return len(state["sources"]) - 1


def property_code(state: Record, source: int, column: str, quantity: Quantity) -> int:
    """The code of a source's column, which is registered if it is new."""
    entries, source_name = state["properties"], state["sources"][source]["name"]
    unit = quantity.unit
    for code, entry in enumerate(entries):
        if (entry["source"], entry["column"]) == (source, column):
            if entry["unit"] != unit and (unit or state["sources"][source]["kind"] == "file"):
                raise MolscatterError(
                    f"{entry['qualified']} is stored in {entry['unit'] or 'an unknown unit'}, "
                    f"not {unit or 'an unknown unit'}; "
                    "give these values their own --source"
                )
            entry["forces"] = entry["forces"] or quantity.forces
            return code
    qualified = unused(f"{column}@{source_name}", {entry["qualified"] for entry in entries})
    entries.append(
        {"source": source, "column": column, "qualified": qualified, "count": 0} | asdict(quantity)
    )
    return len(entries) - 1
