"""Every other format that ASE reads: trajectories, databases, and programs' inputs and outputs."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import ase.db
import ase.io
from ase import Atoms
from ase.io.formats import UnknownFileTypeError, filetype

from molscatter.chem.readers.records import Draft, Entry
from molscatter.errors import MolscatterError
from molscatter.molecules.geometry import check_geometry
from molscatter.molecules.molecule import Molecule

# ASE drops the charge and the spin of these formats.
_STATES = {
    "gaussian-in": r"(?m)^ *(?P<charge>[-+]?\d+)[ ,]+(?P<multiplicity>\d+) *$",
    "gaussian-out": r"Charge = +(?P<charge>-?\d+) Multiplicity = +(?P<multiplicity>\d+)",
    "orca-output": r"Charge[ .]+(?P<charge>-?\d+)\s+Multiplicity +Mult[ .]+(?P<multiplicity>\d+)",
}


def read_with_ase(file: Path) -> Iterator[Entry]:
    for index, atoms in enumerate(_images(file), 1):
        info = atoms.info | atoms.info.get("key_value_pairs", {})
        fields = {key: str(value) for key, value in info.items()}
        yield Entry(f"molecule {index}", fields.pop("name", ""), partial(_parse, atoms, fields))


def _images(file: Path) -> Iterator[Atoms]:
    path = str(file.absolute())  # ASE takes some relative names for a database's address
    try:
        kind = filetype(path)
        if kind in ("db", "json"):  # `iread` leaves out the rows' keys
            for row in ase.db.connect(path, type=kind).select():
                yield row.toatoms(add_additional_information=True)
            return
        state = _STATES.get(kind)
        stated = re.search(state, file.read_text("utf-8-sig")) if state else None
        for atoms in ase.io.iread(path, format=kind, do_not_split_by_at_sign=True):
            atoms.info |= stated.groupdict() if stated else {}
            yield atoms
    except UnknownFileTypeError:
        raise MolscatterError(
            "its format is unknown; use .xyz, .extxyz, .sdf, .mol, .mol2, .pdb, .smi or .csv"
            if file.stat().st_size
            else "it is empty"
        ) from None
    except Exception as error:  # ASE's many parsers raise whatever they run into
        raise MolscatterError(f"ASE cannot read it ({type(error).__name__}: {error})") from None


def _parse(atoms: Atoms, fields: dict[str, str]) -> Draft:
    check_geometry(atoms)
    results = getattr(atoms.calc, "results", {})
    energy = {"energy": repr(float(results["energy"]))} if "energy" in results else {}
    forces = {"forces": results["forces"]} if results.get("forces") is not None else {}
    molecule = Molecule(atoms.numbers, atoms.positions, forces=forces)
    return Draft(
        molecule,
        energy | fields,
        follows_ase=True,
        charges=atoms.get_initial_charges(),
        moments=atoms.get_initial_magnetic_moments(),
    )
