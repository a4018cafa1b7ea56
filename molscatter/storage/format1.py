"""What a store of format 1 did not record, worked out from its columns' names."""

import re
from typing import Any

from molscatter.molecules.quantity import ENERGY_UNIT, FORCES

# These lists say what old stores mean. They must not follow later changes to the readers.
_MAIN = {"energy", "free_energy", "total_energy", "atomization_energy"}
_THERMOCHEMICAL = {"u0", "u", "h", "g", "u298", "h298", "g298"}
_NOT_ADDITIVE = re.compile("homo|lumo|gap|orbital|excit|solv|hydration|ioni[sz]|affinity|per_atom")
_PARTIAL = re.compile("disp|corr|exchange|kinetic|nuclear|repulsion|zero_point|zpv?e|vib")


def migrated(state: dict[str, Any]) -> dict[str, Any]:
    if "force_columns" not in state:
        state["force_columns"] = [
            {"source": code, "column": FORCES, "count": source.get("forces", 0)}
            for code, source in enumerate(state["sources"])
        ]
        for code in range(len(state["sources"])):
            _describe([entry for entry in state["properties"] if entry["source"] == code])
    return state


def _describe(columns: list[dict[str, Any]]) -> None:
    """Add `is_energy` and `forces` to the columns of one source."""
    names = [re.sub(r"[^a-z0-9]+", "_", entry["column"].lower()) for entry in columns]
    energies = [
        name
        for name, entry in zip(names, columns, strict=True)
        if entry["unit"] == ENERGY_UNIT and _names_energy(name)
    ]
    whole = [name for name in energies if not _PARTIAL.search(name)]
    with_forces = _MAIN.intersection(whole) or (whole if len(whole) == 1 else [])
    for name, entry in zip(names, columns, strict=True):
        entry["is_energy"] = entry["unit"] == ENERGY_UNIT and name in energies
        entry["forces"] = FORCES if entry["is_energy"] and name in with_forces else ""


def _names_energy(name: str) -> bool:
    if name in _THERMOCHEMICAL:
        return True
    return "energy" in name.split("_") and not _NOT_ADDITIVE.search(name)
