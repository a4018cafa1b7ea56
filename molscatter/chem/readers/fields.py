"""A record's fields become its charge, spin and properties, in Å and kcal/mol."""

import math
import re
from dataclasses import replace
from functools import lru_cache

from molscatter.chem.readers.records import Draft
from molscatter.chem.readers.units import ENERGIES, LENGTHS, Units, spelled, unit_named
from molscatter.chem.readers.values import (
    is_missing,
    resembles_number,
    shown,
    to_integer,
    to_number,
)
from molscatter.errors import MolscatterError
from molscatter.molecules.molecule import AS_GIVEN, UNSTATED, Molecule
from molscatter.molecules.units import IN_EV_FOR_ASE

_ROLES = {
    **{role: role for role in ("name", "smiles", "geometry", "spin", "formula")},
    **dict.fromkeys(("charge", "total_charge", "net_charge", "chrg"), "charge"),
    **dict.fromkeys(("multiplicity", "mult", "spin_multiplicity"), "multiplicity"),
    **dict.fromkeys(("energy_unit", "energy_units"), "energy_unit"),
    **dict.fromkeys(("length_unit", "length_units"), "length_unit"),
    **dict.fromkeys(("unit", "units"), "unit"),
}
_IN_KCAL = ("energy", "total_energy", "atomization_energy")


@lru_cache(maxsize=1024)
def role_of(key: str) -> str | None:
    """What a key stands for, if it is not a property."""
    return _ROLES.get(re.sub(r"[\s-]+", "_", key.strip().lower()))


@lru_cache(maxsize=1024)
def is_energy(key: str) -> bool:
    """Whether a unit declared for all energies covers `key`. `energy_eV` has its own."""
    return "energy" in re.split(r"[^a-z]+", key.lower()) and not _unit_in(key)


@lru_cache(maxsize=1024)
def _unit_in(key: str) -> str | None:
    named = re.search(
        r"[\s_(\[/](ev|hartrees?|(kcal|kj)(?=[/_ ]mol))([/_ ]mol)?[)\]]?$", key.lower()
    )
    return named and spelled(named[1])


def apply_fields(draft: Draft, name: str, declared: Units) -> tuple[Molecule, Units]:
    """The molecule, and the units that held for it."""
    stated: dict[str, str] = {}
    properties: dict[str, float] = {}
    for key, text in draft.fields.items():
        if is_missing(text):
            continue
        if role := role_of(key):
            stated[role] = text
        elif (value := to_number(text)) is not None and math.isfinite(value):
            properties[key] = value
        elif key in declared.columns or key.lower() in _IN_KCAL:
            draft.faults.append(f"{key} is {shown(text)}, which is not a finite number")
        elif resembles_number(text):
            draft.notes.append(f"values of {key} that are not plain numbers were left out")
    units, molecule = _units(stated, declared), draft.molecule
    for key in properties:
        unit = _unit_of(key, units, draft)
        if stored_in := "kcal/mol" if unit else _unit_in(key):
            draft.units[key] = stored_in
        if unit and unit != "kcal/mol":
            properties[key] *= ENERGIES[unit]
            draft.notes.append(f"{key} converted from {unit} to kcal/mol")
    given = molecule.geometry == AS_GIVEN
    length = LENGTHS[units.length] if units.length and given else 1.0
    forces = {}
    for column, given_forces in molecule.forces.items():
        if not math.isfinite(given_forces.sum()):
            draft.faults.append("a force is NaN or infinite")
        unit = units.columns.get("forces") or _unit_of("energy", units, draft) or "kcal/mol"
        forces[column] = given_forces * ENERGIES[unit] / length
    draft.is_vouched_for |= "geometry" in stated
    charge = _charge(stated, draft)
    electrons = int(molecule.numbers.sum()) - charge
    molecule = replace(
        molecule,
        positions=molecule.positions * length,
        name=name,
        charge=charge,
        multiplicity=_multiplicity(stated, electrons) or molecule.multiplicity,
        smiles=molecule.smiles or stated.get("smiles", ""),
        geometry=stated.get("geometry", AS_GIVEN) if given else molecule.geometry,
        properties=properties,
        forces=forces,
    )
    return molecule, units


def _units(stated: dict[str, str], declared: Units) -> Units:
    """A file that states its units must agree with what the user declared."""
    for word in re.split(r"[\s,]+", stated.get("unit", "")):
        if unit := spelled(word):
            stated.setdefault("length_unit" if unit in LENGTHS else "energy_unit", unit)
    words = stated.get("energy_unit", "").split()
    if own := [word for word in words if "=" in word]:  # of single columns, as in --energy-unit
        stated["energy_unit"] = " ".join(word for word in words if word not in own)
        given = [f"{column}={unit}" for column, unit in declared.columns.items()]
        declared = replace(declared, columns=Units.declared([*given, *own]).columns)
    for kind, known in (("length", LENGTHS), ("energy", ENERGIES)):
        if text := stated.get(f"{kind}_unit"):
            unit, option = unit_named(text, known), getattr(declared, kind)
            if option not in (None, unit):
                raise MolscatterError(f"it states {unit}, but --{kind}-unit says {option}")
            declared = replace(declared, **{kind: unit})  # type: ignore[arg-type]
    return declared


def _unit_of(key: str, units: Units, draft: Draft) -> str | None:
    if key in units.columns:
        return units.columns[key]
    if units.energy and is_energy(key):
        return units.energy
    if draft.follows_ase and key.lower() in IN_EV_FOR_ASE:
        return "eV"
    return "kcal/mol" if key.lower() in _IN_KCAL else None


def _charge(stated: dict[str, str], draft: Draft) -> int:
    drawn = draft.molecule.charge
    charge = to_integer("charge", stated["charge"]) if "charge" in stated else drawn
    if charge != drawn and draft.molecule.geometry != AS_GIVEN:
        raise MolscatterError(f"charge is {charge}, but its atoms' charges add up to {drawn}")
    if charge > draft.molecule.numbers.sum():
        raise MolscatterError(f"charge is {charge}, which is more than its nuclei have")
    return charge


def _multiplicity(stated: dict[str, str], electrons: int) -> int:
    if "multiplicity" in stated:
        multiplicity = to_integer("multiplicity", stated["multiplicity"])
    elif "spin" in stated:
        # Programs mean 2S + 1 or 2S by it. Only one of the two fits the number of electrons.
        spin = to_integer("spin", stated["spin"])
        multiplicity = spin if (spin + electrons) % 2 else spin + 1
    else:
        return UNSTATED
    if not 1 <= multiplicity <= electrons + 1 or (multiplicity + electrons) % 2 == 0:
        raise MolscatterError(
            f"multiplicity {multiplicity} is impossible with {electrons} electrons; "
            "check the charge, the spin and the hydrogens"
        )
    return multiplicity
