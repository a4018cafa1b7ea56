"""A record's fields become its charge, spin and properties, in Å and kcal/mol."""

import math
from dataclasses import replace

from molscatter.chem.readers.records import Draft
from molscatter.chem.readers.values import is_missing, resembles_number, shown, to_number
from molscatter.errors import MolscatterError
from molscatter.molecules.atomization import is_atomization_energy, judge_size, objection
from molscatter.molecules.columns import ASE_CONVENTION, Header, is_unit_key, settle
from molscatter.molecules.declarations import Units
from molscatter.molecules.molecule import AS_GIVEN, Molecule
from molscatter.molecules.state import ElectronicState, meaning_of, read_state, state_keys
from molscatter.molecules.units import LENGTHS

_TEXTS = ("name", "smiles", "geometry", "formula")


def role_of(key: str) -> bool:
    """Whether a key stands for something other than a property."""
    return key.strip().lower() in _TEXTS or is_unit_key(key) or meaning_of(key) is not None


def apply_fields(draft: Draft, name: str, declared: Units) -> tuple[Molecule, str | None]:
    """The molecule, and the unit that was stated for its coordinates."""
    fields = {key: text for key, text in draft.fields.items() if not is_missing(text)}
    of_state = state_keys(fields)
    texts, statements, values = {}, {}, {}
    for key, text in fields.items():
        value = to_number(text)
        if key.strip().lower() in _TEXTS:
            texts[key.strip().lower()] = text
        elif is_unit_key(key):
            statements[key] = text
        elif key in of_state:
            continue
        elif value is not None and math.isfinite(value):
            values[key] = value
        elif key in dict(declared.columns) or key.lower().endswith("energy"):
            draft.faults.append(f"{key} is {shown(text)}, which is not a finite number")
        elif resembles_number(text):
            draft.notes.append(f"values of {key} that are not plain numbers were left out")
    molecule = draft.molecule
    columns = settle(
        Header(
            values=tuple(values),
            vectors=tuple(molecule.forces),
            statements=tuple(statements.items()),
            convention=ASE_CONVENTION if draft.follows_ase else (),
            declared=declared,
        )
    )
    properties, forces = columns.convert(values, molecule.forces)
    if not all(math.isfinite(column.sum()) for column in forces.values()):
        draft.faults.append("a force is NaN or infinite")
    draft.notes += columns.notes
    draft.quantities = columns.quantities
    draft.is_vouched_for |= "geometry" in texts
    given = molecule.geometry == AS_GIVEN
    drawn = ElectronicState(molecule.charge, molecule.multiplicity)
    state = read_state(
        molecule.numbers, fields, charges=draft.charges, moments=draft.moments, default=drawn
    )
    if state.charge != drawn.charge and not given:
        raise MolscatterError(
            f"charge is {state.charge}, but its atoms' charges add up to {drawn.charge}"
        )
    molecule = replace(
        molecule,
        positions=molecule.positions
        * LENGTHS[columns.length if columns.length and given else "angstrom"],
        name=name,
        charge=state.charge,
        multiplicity=state.multiplicity,
        smiles=molecule.smiles or texts.get("smiles", ""),
        geometry=texts.get("geometry", AS_GIVEN) if given else molecule.geometry,
        properties=properties,
        forces=forces,
    )
    for key in filter(is_atomization_energy, properties):
        cause = objection(key, properties[key], judge_size(molecule, properties[key]))
        if cause:
            draft.faults.append(cause)
    return molecule, columns.length
