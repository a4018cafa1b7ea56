"""A record's fields become its charge, spin and properties, in Å and kcal/mol."""

import math
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from molscatter.chem.readers.records import Draft
from molscatter.chem.readers.values import is_missing, resembles_number, shown, to_number
from molscatter.errors import MolscatterError
from molscatter.molecules.atomization import is_atomization_energy, judge_size, objection
from molscatter.molecules.columns import (
    EXPORT_MARK,
    Columns,
    Header,
    is_force_column,
    is_unit_key,
    settle,
)
from molscatter.molecules.declarations import Units
from molscatter.molecules.molecule import AS_GIVEN, TEXT_KEYS, Molecule, is_reserved_key
from molscatter.molecules.quantity import FORCES
from molscatter.molecules.state import ElectronicState, Meaning, read_state, state_keys
from molscatter.molecules.units import LENGTHS

_OVERFLOW = re.compile(r"[-+]?(inf(inity)?|\*{2,})", re.IGNORECASE)  # as C and Fortran print one


class Settled(NamedTuple):
    """A draft with its fields applied."""

    molecule: Molecule
    columns: Columns
    declarations: tuple[str, ...]
    """Those of its keys that the user's declarations name."""
    smiles: str
    """What a key beside the atoms gives."""
    states_charge: bool
    is_exported: bool


def apply_fields(draft: Draft, name: str, declared: Units) -> Settled:
    """Sorts the draft's fields into state, text and values, and notes in it what is left out."""
    fields, vectors = dict(draft.fields), dict(draft.vectors)
    _name_unnamed(draft, fields, vectors, declared)
    declarations: tuple[str, ...] = ()
    if declared.renamed or declared.columns:
        declarations = tuple(key for key, _ in declared.renamed if key in fields or key in vectors)
        fields, vectors = _renamed(fields, declared, draft), _renamed(vectors, declared, draft)
        declarations += tuple(key for key, _ in declared.columns if key in fields or key in vectors)

    values, others = _plain_numbers(fields)
    of_state = state_keys(others)
    if draft.is_built:  # beside a SMILES, these are columns like any other
        of_state = {key: meaning for key, meaning in of_state.items() if key not in ("q", "S")}
    texts, statements, stated = {}, {}, {}
    for key, text in others.items():
        if key.strip().lower() in TEXT_KEYS:
            texts[key.strip().lower()] = text
        elif is_missing(text):
            if text.strip().lower() == "nan":
                draft.leave_out(f"{key}, where it is NaN")
        elif key in of_state:
            stated[key] = text
        elif is_unit_key(key) and to_number(text) is None:
            statements[key] = text
        else:
            _read_value(key, text, values, draft, declared)
    if others:
        values = {key: values[key] for key in fields if key in values}  # in the file's order
    for key in [key for key in vectors if not is_force_column(key)]:
        del vectors[key]
        draft.leave_out(f"the atoms' {key}; if they are forces, pass --map {key}=forces:UNIT")

    columns = settle(
        Header(
            values=tuple(values),
            vectors=tuple(vectors),
            statements=tuple(statements.items()),
            convention=draft.convention,
            declared=declared,
        )
    )
    draft.value_notes += columns.notes
    given = draft.molecule
    properties, forces = columns.convert(values, vectors)
    positions = given.positions
    if columns.length not in (None, "angstrom") and given.geometry == AS_GIVEN:
        with np.errstate(over="ignore"):
            positions = positions * LENGTHS[str(columns.length)]
    for key, column in forces.items():
        if not np.isfinite(column).all():
            draft.faults.append(f"a value of {key} is NaN or infinite")

    drawn = ElectronicState(given.charge, given.multiplicity)
    state = read_state(
        given.numbers, stated, charges=draft.charges, moments=draft.moments, default=drawn
    )
    if state.charge != drawn.charge and (drawn.charge or given.geometry != AS_GIVEN):
        raise MolscatterError(
            f"charge is {state.charge}, but its atoms' charges add up to {drawn.charge}"
        )
    if "name" in texts and any(new == "name" for _, new in declared.renamed):
        name = texts["name"]
    elif texts.get("name", name) != name:
        draft.leave_out("its key name, as it has a title too")
    origin = texts.get("geometry", "")
    # The draft's molecule is nobody else's yet, and a second one would cost a twentieth of `add`.
    molecule = given
    vars(molecule).pop("id", None)
    vars(molecule).update(
        positions=positions,
        charge=state.charge,
        multiplicity=state.multiplicity,
        name=name,
        geometry=origin if origin and given.geometry == AS_GIVEN else given.geometry,
        properties=properties,
        forces=forces,
    )
    draft.has_all_atoms |= bool(origin or vectors)
    draft.has_real_lengths |= columns.length is not None
    smiles = texts.get("smiles", "")
    return Settled(
        molecule=molecule,
        columns=columns,
        declarations=declarations,
        smiles="" if is_missing(smiles) else smiles.strip(),
        states_charge=bool(state.charge) or any(of_state[key] is Meaning.CHARGE for key in stated),
        is_exported=EXPORT_MARK in statements,
    )


def value_faults(molecule: Molecule) -> list[str]:
    """What is wrong with the size of a checked molecule's values."""
    faults = []
    for key, value in molecule.properties.items():
        if not math.isfinite(value):
            faults.append(f"{key} is too large to convert")
        elif is_atomization_energy(key):
            faults.append(objection(key, value, judge_size(molecule, value)))
    return [fault for fault in faults if fault]


def _plain_numbers(fields: dict[str, str]) -> tuple[dict[str, float], dict[str, str]]:
    """The properties that need no second look, which most are, and the other fields."""
    values, others = {}, {}
    for key, text in fields.items():
        try:
            value = float(text) if _is_property(key) and "_" not in text else math.nan
        except ValueError:
            value = math.nan
        if math.isfinite(value):
            values[key] = value
        else:
            others[key] = text
    return values, others


@lru_cache(maxsize=4096)
def _is_property(key: str) -> bool:
    return not is_reserved_key(key) and key not in ("q", "S")


def _read_value(
    key: str, text: str, values: dict[str, float], draft: Draft, declared: Units
) -> None:
    value = to_number(text)
    is_wanted = key.lower() in ("energy", "total_energy") or is_atomization_energy(key)
    if value is not None and math.isfinite(value):
        values[key] = value
    elif value or is_wanted or _OVERFLOW.fullmatch(text.strip()) or key in dict(declared.columns):
        draft.faults.append(f"{key} is {shown(text)}, which is not a finite number")
    elif resembles_number(text):
        draft.leave_out(f"values of {key} that are not plain numbers")
    elif key.lower() != "formula":  # it follows from the atoms
        draft.leave_out(f"{key}, which is not a single number")


def _name_unnamed(
    draft: Draft, fields: dict[str, str], vectors: dict[str, np.ndarray], declared: Units
) -> None:
    if draft.unnamed_energy is None and draft.unnamed_forces is None:
        return
    columns = dict(declared.columns)
    if draft.unnamed_energy is not None:
        if declared.energy or "energy" in columns:
            fields["energy"] = draft.unnamed_energy
        else:
            draft.leave_out("the number in its comment; if it is the energy, pass --energy-unit")
    if draft.unnamed_forces is not None:
        if FORCES in columns or ("energy" in fields and (declared.energy or "energy" in columns)):
            vectors[FORCES] = draft.unnamed_forces
        else:
            draft.leave_out(
                "three columns after the coordinates; if they are forces, pass --energy-unit"
                + ("" if draft.unnamed_energy or "energy" in fields else f" {FORCES}=UNIT")
            )


def _renamed[Value](items: Mapping[str, Value], declared: Units, draft: Draft) -> dict[str, Value]:
    names = dict(declared.renamed)
    moved = {names[key]: value for key, value in items.items() if key in names}
    for key in items:
        if key in moved and key not in names:
            draft.leave_out(f"its own {key}, as --map gives that name to another key")
    return {key: value for key, value in items.items() if key not in names} | moved
