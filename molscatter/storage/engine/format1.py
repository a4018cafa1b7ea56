"""Reading the manifest of format 1, which molscatter 0.1 wrote. Its segments are like today's."""

import json
import re
import string
from collections import Counter
from hashlib import sha256
from typing import Any

from molscatter.molecules.quantity import ENERGY_UNIT, FORCES
from molscatter.storage.engine.segment import checksum
from molscatter.storage.engine.state import FEATURES, State

SEGMENT_NAME = re.compile(r".*-[0-9a-f]{16}\.zarr")
_HEAD = '{{"format": 1, "checksum": "{}", "state": '
_CHECKSUM = slice(27, 59)
_BODY = slice(len(_HEAD.format("0" * 32)), -1)
SEARCHED_BYTES = 2**35  # hashed in search of a changed character: about half a minute

# Format 1 did not record which columns are energies. These names say what old stores mean, so
# they must not follow later changes to the readers.
_MAIN = {"energy", "free_energy", "total_energy", "atomization_energy"}
_THERMOCHEMICAL = {"u0", "u", "h", "g", "u298", "h298", "g298"}
_NOT_ADDITIVE = re.compile("homo|lumo|gap|orbital|excit|solv|hydration|ioni[sz]|affinity|per_atom")
_PARTIAL = re.compile("disp|corr|exchange|kinetic|nuclear|repulsion|zero_point|zpv?e|vib")


def parse(content: bytes) -> State | None:
    """None unless it is a whole manifest of format 1."""
    try:
        file = json.loads(content)
        if file["format"] == 1 and checksum(json.dumps(file["state"]).encode()) == file["checksum"]:
            return _migrated(file["state"])
    except (ValueError, LookupError, TypeError):
        pass
    return None


def with_damaged_frame(content: bytes) -> State | None:
    """The state, if what is altered is only the text around it, or a digit of its checksum."""
    body = content[_BODY]
    found = checksum(body)
    differing = sum(
        a != b for a, b in zip(found.encode(), content[_CHECKSUM].ljust(32), strict=True)
    )
    return parse(_HEAD.format(found).encode() + body + b"}") if differing <= 1 else None


def corrected(content: bytes) -> State | None:
    """The state, if changing one character makes it match its checksum again.

    Format 1 has no second copy of its manifest, and names and units are nowhere else.
    """
    body, stated = content[_BODY], content[_CHECKSUM].decode(errors="replace")
    if not content.startswith(_HEAD.format(stated).encode()) or not body:
        return None
    common_first = [byte for byte, _ in Counter(body).most_common()]
    alphabet = [*dict.fromkeys([*common_first, *string.printable.encode()])]
    view = memoryview(body)
    for byte in alphabet[: 2 * SEARCHED_BYTES // len(body) ** 2]:
        character, before = bytes([byte]), sha256()
        for place in range(len(body)):
            attempt = before.copy()
            attempt.update(character)
            attempt.update(view[place + 1 :])
            if attempt.hexdigest().startswith(stated):
                place += _BODY.start
                return parse(content[:place] + character + content[place + 1 :])
            before.update(view[place : place + 1])
    return None


def _migrated(old: dict[str, Any]) -> State:
    sources, columns = old["sources"], old["properties"]
    for code in range(len(sources)):
        _add_quantities([entry for entry in columns if entry["source"] == code])
    fields = {
        "tables": old["tables"],
        "sources": [
            {
                "name": source["name"],
                "key": source["key"],
                "time": source["time"],
                "is_computed": source["kind"] == "dft",
                "settings": source.get("settings", {}),
                "atoms": source.get("atoms", {}),
                "versions": source.get("versions", []),
                "densities": source.get("densities", 0),
            }
            for source in sources
        ],
        "columns": columns,
        # Forces had their source's code, so each source gets a column, even an empty one.
        "force_columns": [
            {"source": code, "column": FORCES, "count": source.get("forces", 0)}
            for code, source in enumerate(sources)
        ],
        "features": {
            name: {key: table[key] for key in ("name", "settings", "labels", "versions")}
            for name, table in old["tables"].items()
            if name.startswith(FEATURES)
        },
        "runs": {
            key: {"target": run["target"], "time": run["time"], "segment": run["segments"][0]}
            for key, run in old["runs"].items()
        },
        # In the order of the runs, since format 1 did not note when each was made current.
        "current": {
            run["target"]: key for key, run in old["runs"].items() if key in old["current"].values()
        },
        "changes": [],
        "locations": [],
    }
    return State.from_dict(fields)


def _add_quantities(columns: list[dict[str, Any]]) -> None:
    """Put a quantity in place of the unit, in the columns of one source."""
    names = [re.sub(r"[^a-z0-9]+", "_", entry["column"].lower()) for entry in columns]
    energies = [
        name
        for name, entry in zip(names, columns, strict=True)
        if entry["unit"] == ENERGY_UNIT and _names_energy(name)
    ]
    whole = [name for name in energies if not _PARTIAL.search(name)]
    with_forces = _MAIN.intersection(whole) or (whole if len(whole) == 1 else [])
    for name, entry in zip(names, columns, strict=True):
        unit = entry.pop("unit")
        is_energy = unit == ENERGY_UNIT and name in energies
        forces = FORCES if is_energy and name in with_forces else ""
        entry["quantity"] = {"unit": unit, "is_energy": is_energy, "forces": forces}


def _names_energy(name: str) -> bool:
    if name in _THERMOCHEMICAL:
        return True
    return "energy" in name.split("_") and not _NOT_ADDITIVE.search(name)
