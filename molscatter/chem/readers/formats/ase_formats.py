"""Every other format that ASE reads: trajectories, databases, and programs' inputs."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path

import ase.db
import ase.io
import numpy as np
from ase import Atoms
from ase.io.formats import UnknownFileTypeError, filetype
from ase.io.gaussian import read_gaussian_in

from molscatter.chem.readers.formats.text import OPENERS, lines_of
from molscatter.chem.readers.records import Draft, Entry
from molscatter.errors import MolscatterError
from molscatter.molecules.columns import ASE_CONVENTION
from molscatter.molecules.geometry import MAX_ATOMS, out_of_box
from molscatter.molecules.molecule import Molecule

# The molecule's charge and multiplicity, and after them those of its fragments.
_GAUSSIAN_STATE = re.compile(r"\n *+\n *+([-+]?\d++)[ ,]++(\d++)[-+\d ,]*+\n")
_READ_ARRAYS = ("numbers", "positions", "initial_charges", "initial_magmoms")


def read_with_ase(file: Path) -> Iterator[Entry]:
    """Each image, with its keys and its calculator's results."""
    if file.suffix.lower() in OPENERS:
        sum(1 for _ in lines_of(file))  # ASE would expand it with no limit
    path = str(file.absolute())  # ASE takes some relative names for a database's address
    with _naming_failures(file):
        kind = filetype(path)
        if kind in ("db", "json"):  # `iread` leaves out the rows' keys and data
            images = _rows(path, kind)
        else:
            images = ase.io.iread(path, format=kind, do_not_split_by_at_sign=True)
        for index, atoms in enumerate(images, 1):
            name = str(atoms.info.pop("name", ""))
            yield Entry(f"molecule {index}", name, partial(_parse, atoms))


def read_gaussian_input(file: Path) -> Iterator[Entry]:
    """Each job that has a geometry. ASE reads neither fragments nor more than one job."""
    text = "".join(islice(lines_of(file), 100 * MAX_ATOMS))
    jobs = re.split(r"(?im)^ *+--link1-- *+\n", text)
    for index, job in enumerate(jobs, 1):
        if index == 1 or not re.search(r"(?i)geom\w*+ *+[=(][ (]*+(all)?(check|chk)", job):
            yield Entry(f"job {index}" if len(jobs) > 1 else "", "", partial(_parse_job, job, file))


def _parse_job(job: str, file: Path) -> Draft:
    state = _GAUSSIAN_STATE.search(job)
    if state is None:
        raise MolscatterError("it has no line with the charge and the multiplicity")
    job = job[: state.start()] + f"\n\n{state[1]} {state[2]}\n" + job[state.end() :]
    with _naming_failures(file), warnings.catch_warnings(action="ignore"):
        atoms = read_gaussian_in(io.StringIO(re.sub(r"(?i)\(fragment=\d+\)", "", job)))
    atoms.info = {"charge": state[1], "multiplicity": state[2]}
    if re.search(r"(?im)^ *+#.*\bunits? *+[=(][ (]*+(bohr|au)", job):
        atoms.info["length_unit"] = "bohr"
    return _parse(atoms)


@contextmanager
def _naming_failures(file: Path) -> Iterator[None]:
    try:
        yield
    except UnknownFileTypeError:
        raise MolscatterError(
            "its format is unknown; use .xyz, .extxyz, .sdf, .mol, .mol2, .pdb, .smi or .csv"
            if file.stat().st_size
            else "it is empty"
        ) from None
    except Exception as error:  # ASE's many parsers raise whatever they run into
        cause = f"{type(error).__name__}: {error}"[:200]
        raise MolscatterError(f"ASE cannot read it ({cause})") from None


def _rows(path: str, kind: str) -> Iterator[Atoms]:
    database = ase.db.connect(path, type=kind)
    units = None
    for row in database.select():
        if units is None:  # as SchNetPack states them
            listed = dict(database.metadata.get("_property_unit_dict", {}))
            listed["length"] = database.metadata.get("_distance_unit")
            units = {f"{key}_unit": unit for key, unit in listed.items() if isinstance(unit, str)}
        atoms = row.toatoms()
        atoms.info = _together(row.key_value_pairs, dict(row.data), prefix="data_") | units
        yield atoms


def _together(first: dict, second: dict, *, prefix: str) -> dict:
    """A key of `second` that `first` has with another value gets the prefix."""
    merged = dict(first)
    for key, value in second.items():
        is_taken = key in first and not np.array_equal(np.ravel(first[key]), np.ravel(value))
        merged[f"{prefix}{key}" if is_taken else key] = value
    return merged


def _parse(atoms: Atoms) -> Draft:
    positions = out_of_box(atoms.positions, atoms.cell.array, atoms.pbc)
    draft = Draft(
        Molecule(atoms.numbers, positions),
        charges=atoms.arrays.get("initial_charges"),
        moments=atoms.arrays.get("initial_magmoms"),
        convention=ASE_CONVENTION,
    )
    arrays = {key: array for key, array in atoms.arrays.items() if key not in _READ_ARRAYS}
    results = getattr(atoms.calc, "results", {})
    fields, vectors = {}, {}
    for key, value in _together(results, atoms.info | arrays, prefix="data_").items():
        array = np.asarray(value) if isinstance(value, np.ndarray | float | int) else None
        if isinstance(value, list) and all(isinstance(item, list | float) for item in value):
            array = np.asarray(value, object if len({np.shape(v) for v in value}) > 1 else None)
        if array is None or array.dtype.kind not in "fiu":
            fields[str(key)] = str(value)
        elif array.shape == positions.shape:
            vectors[str(key)] = array.astype(float)
        elif array.size == 1 and key not in arrays:
            fields[str(key)] = repr(array.item())
        else:
            draft.leave_out(f"{key}, which is not a single number")
    draft.fields, draft.vectors = fields, vectors
    return draft
