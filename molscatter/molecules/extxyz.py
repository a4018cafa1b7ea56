"""A molecule as a frame of extended XYZ, which ASE and `molscatter add` read."""

import json
import re
from collections.abc import Mapping, Sequence

import numpy as np
from ase.data import chemical_symbols
from numpy.typing import NDArray

from molscatter.molecules.columns import EXPORT_MARK, EXPORTED_QUANTITIES, exported_quantities
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.quantity import Quantity
from molscatter.molecules.state import UNSTATED
from molscatter.molecules.units import KCAL_PER_EV

# ASE would turn these names into numbers or truth values.
_RETYPED = re.compile(r"(?i)([-+.,\s\d_e]|nan|inf(inity)?|true|false|[tf])*|_JSON.*")


def listing(quantities: Mapping[str, Quantity]) -> str:
    """The field that says what each of a frame's values is."""
    return f'{EXPORTED_QUANTITIES}="{exported_quantities(quantities)}"'


def frame(
    molecule: Molecule,
    values: Sequence[str],
    forces: Mapping[str, NDArray[np.float64]] | None = None,
) -> str:
    """The molecule's lines, with `values` as `key=value`, and `forces` in kcal/mol/Å."""
    forces = forces or {}
    layout = "species:S:1:pos:R:3" + "".join(f":{name}:R:3" for name in forces)
    fields = [f"Properties={layout}", f"name={_quoted_name(molecule.name)}"]
    if molecule.smiles:
        fields.append(f"smiles={quoted(molecule.smiles)}")
    fields += [f"geometry={quoted(molecule.geometry)}", f"charge={molecule.charge}"]
    if molecule.multiplicity != UNSTATED:
        fields.append(f"multiplicity={molecule.multiplicity}")
    fields += [*values, "length_unit=angstrom", f"{EXPORT_MARK}=molscatter", 'pbc="F F F"']
    table = np.hstack([molecule.positions, *(own / KCAL_PER_EV for own in forces.values())])
    line = "%-2s" + " %15r" * table.shape[1] + "\n"
    atoms = zip(molecule.numbers.tolist(), table.tolist(), strict=True)
    body = "".join(line % (chemical_symbols[number], *numbers) for number, numbers in atoms)
    return f"{len(table)}\n{' '.join(fields)}\n{body}"


def _quoted_name(name: str) -> str:
    """As JSON, which ASE decodes, where a plain string would not come back as it is."""
    if name and (_RETYPED.fullmatch(name) or "\n" in name or "\r" in name):
        return quoted(f"_JSON {json.dumps(name)}")
    return quoted(name)


def quoted(text: str) -> str:
    """As a key or a value of the comment line."""
    return '"' + re.sub(r'(["\\])', r"\\\1", re.sub(r"[\r\n]+", " ", text)) + '"'
