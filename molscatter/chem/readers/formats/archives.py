"""Data sets as arrays of frames: MD17's `.npz`, and ANI's and SPICE's HDF5."""

import math
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from molscatter.chem.readers.elements import SYMBOLS, UNKNOWN
from molscatter.chem.readers.formats.text import check_expansion
from molscatter.chem.readers.records import Draft, Entry
from molscatter.errors import MolscatterError
from molscatter.molecules.columns import Convention, is_force_column
from molscatter.molecules.geometry import MAX_ATOMS
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.units import Unit

MAX_BYTES = 600 * 2**20  # of one `.npz`, or of one HDF5 group; MD17's largest holds about 450 MB
_ELEMENT_KEYS = ("z", "Z", "nuclear_charges", "atomic_numbers", "numbers", "species", "elements")
_POSITION_KEYS = ("R", "coords", "coordinates", "conformations", "positions")
_UNIT_KEYS = {"r_unit": "length_unit", "e_unit": "energy_unit"}  # sGDML's


@dataclass(frozen=True)
class DataSet:
    """A published layout, which is known by the key of its positions."""

    energy: str
    """The unit of its energies. Forces are in that unit per length."""
    length: str = "angstrom"
    names: Mapping[str, str] = field(default_factory=dict)
    """The names that some of its keys are stored under."""
    energy_keys: tuple[str, ...] = ()
    """The endings of the keys that are in its units."""

    def convention(self, keys: list[str]) -> Convention:
        """The units of those of `keys` that it defines."""
        known = [key.lower() for key in keys if key.endswith(self.energy_keys)]
        return tuple((key, Unit(self.energy, self.length)) for key in known)


_PLURAL = {"energies": "energy"}
_LABELS = ("energy", "energies", "forces")
NPZ_SETS = {
    "R": DataSet("kcal/mol", names={"E": "energy", "F": "forces"}, energy_keys=_LABELS),  # MD17
    "coords": DataSet("kcal/mol", names=_PLURAL, energy_keys=_LABELS),  # revised MD17
}
HDF5_SETS = {
    "coordinates": DataSet("hartree", names=_PLURAL, energy_keys=_LABELS),  # ANI
    "conformations": DataSet("hartree", "bohr", energy_keys=("_energy", "_gradient")),  # SPICE
}
_UNKNOWN_SET = DataSet("", names=_PLURAL | {"E": "energy", "F": "forces"})


def read_npz(file: Path) -> Iterator[Entry]:
    """Each frame of an archive that holds one molecule."""
    try:
        with zipfile.ZipFile(file) as archive:
            _check_size(sum(member.file_size for member in archive.infolist()), file)
        arrays: dict[str, Any] = {}
        with np.load(file, allow_pickle=False) as members:
            for key in members:
                try:
                    arrays[key] = np.asarray(members[key])
                except ValueError as error:
                    if "allow_pickle" not in str(error):
                        raise
                    arrays[key] = None  # Python objects are never loaded
    except MolscatterError:
        raise
    except Exception as error:  # zipfile and NumPy raise whatever they run into
        raise MolscatterError(f"it is no whole .npz archive ({str(error)[:100]})") from None
    yield from _frames("", arrays, {}, NPZ_SETS)


def read_hdf5(file: Path) -> Iterator[Entry]:
    """Each frame of each group that holds positions."""
    import h5py

    try:
        with h5py.File(file, "r") as root:
            groups = [root]
            root.visititems(
                lambda _, item: groups.append(item) if isinstance(item, h5py.Group) else None
            )
            found = False
            for group in groups:
                # A link could lead out of the file.
                own = [
                    key for key in group if isinstance(group.get(key, getlink=True), h5py.HardLink)
                ]
                sets = {key: group[key] for key in own if isinstance(group[key], h5py.Dataset)}
                if sets.keys().isdisjoint(_POSITION_KEYS):
                    continue
                _check_size(sum(data.nbytes for data in sets.values()), file)
                arrays = {
                    key: None if data.is_virtual or data.external else np.asarray(data[()])
                    for key, data in sets.items()
                }
                arrays |= {
                    key: np.asarray(value) for key, value in group.attrs.items() if key not in sets
                }
                units = {
                    key: _text(data.attrs["units"])
                    for key, data in sets.items()
                    if "units" in data.attrs
                }
                found = True
                yield from _frames(group.name.rpartition("/")[2], arrays, units, HDF5_SETS)
    except MolscatterError:
        raise
    except Exception as error:  # h5py raises whatever it runs into
        raise MolscatterError(f"it is no whole HDF5 file ({str(error)[:100]})") from None
    if not found:
        raise MolscatterError(f"none of its groups has any of {', '.join(_POSITION_KEYS)}")


def _check_size(size: int, file: Path) -> None:
    check_expansion(size, file.stat().st_size)
    if size > MAX_BYTES:
        raise MolscatterError(
            f"its arrays take {size >> 20} MB; the limit is {MAX_BYTES >> 20}, so split them"
        )


@dataclass
class _Frames:
    """One molecule's arrays, sorted by what they are for."""

    numbers: NDArray[np.int64]
    positions: NDArray[np.floating]
    shared: dict[str, str] = field(default_factory=dict)
    values: dict[str, NDArray[Any]] = field(default_factory=dict)
    vectors: dict[str, NDArray[np.floating]] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)
    convention: Convention = ()

    def draft(self, index: int) -> Draft:
        fields = self.shared | {key: _text(values[index]) for key, values in self.values.items()}
        vectors = {key: vectors[index].astype(float) for key, vectors in self.vectors.items()}
        molecule = Molecule(self.numbers[index], self.positions[index])
        draft = Draft(molecule, fields=fields, convention=self.convention, has_all_atoms=True)
        # ANI marks what it did not compute with NaN.
        draft.vectors = {key: array for key, array in vectors.items() if not np.isnan(array).all()}
        for key in self.left_out:
            draft.leave_out(f"{key}, which is not a single number for each frame")
        return draft


def _frames(
    name: str, arrays: dict[str, Any], units: dict[str, str], sets: Mapping[str, DataSet]
) -> Iterator[Entry]:
    place = f"group {name}, " if name else ""
    try:
        frames = _sorted(arrays, units, sets)
    except MolscatterError as error:
        yield Entry(place.rstrip(", "), name, partial(_fail, error))
        return
    name = frames.shared.pop("name", name)
    for index in range(len(frames.positions)):
        title = f"{name}#{index + 1}" if name and index else name
        yield Entry(f"{place}frame {index + 1}", title, partial(frames.draft, index))


def _fail(error: MolscatterError) -> Draft:
    raise error


def _sorted(arrays: dict[str, Any], units: dict[str, str], sets: Mapping[str, DataSet]) -> _Frames:
    position_key, element_key = (
        next((key for key in keys if arrays.get(key) is not None), None)
        for keys in (_POSITION_KEYS, _ELEMENT_KEYS)
    )
    if position_key is None or element_key is None:
        wanted = _ELEMENT_KEYS if position_key else _POSITION_KEYS
        raise MolscatterError(f"it has none of the arrays {', '.join(wanted)}")
    positions = arrays.pop(position_key)
    if positions.ndim not in (2, 3) or positions.shape[-1] != 3 or positions.dtype.kind not in "fi":
        raise MolscatterError(f"{position_key} must be numbers of shape (frames, atoms, 3)")
    positions = positions[None] if positions.ndim == 2 else positions
    count, atoms = positions.shape[:2]
    if not 0 < atoms <= MAX_ATOMS:
        raise MolscatterError(f"it has {atoms} atoms; a molecule has 1 to {MAX_ATOMS}")
    frames = _Frames(_numbers(element_key, arrays.pop(element_key), count, atoms), positions)
    known = sets.get(position_key, _UNKNOWN_SET)
    if position_key in units or known.length != "angstrom":
        frames.shared["length_unit"] = units.get(position_key, known.length)

    for key, array in arrays.items():
        name = _UNIT_KEYS.get(key) or known.names.get(key, key)
        name = key if name != key and name in arrays else name
        kind = "" if array is None else array.dtype.kind
        if kind in ("S", "U", "O") and (array.size == 1 or (key == "smiles" and array.ndim == 1)):
            frames.shared[name] = "".join(map(_text, array.ravel()))  # ANI-1 has a letter a cell
            continue
        if kind not in ("f", "i", "u") or not array.size:
            frames.left_out.append(key)
        elif array.size == count and array.shape[:1] in ((), (count,)):
            frames.values[name] = array.reshape(count)
        elif array.size == 1:
            frames.shared[name] = _text(array.ravel()[0])
        elif array.shape[-2:] == (atoms, 3) and array.size == positions.size:
            frames.vectors[name] = array.reshape(positions.shape)
        else:
            frames.left_out.append(key)
        if key in units and (name in frames.values or is_force_column(name)):
            frames.shared[f"{name}_unit"] = units[key]
    frames.convention = known.convention([*frames.values, *frames.vectors])
    return frames


def _numbers(key: str, array: NDArray[Any], count: int, atoms: int) -> NDArray[np.int64]:
    if array.shape not in ((atoms,), (count, atoms)):
        raise MolscatterError(f"{key} has the shape {array.shape}, but there are {atoms} atoms")
    if array.dtype.kind in "SUO":
        numbers = [SYMBOLS.get(_text(symbol), UNKNOWN) for symbol in array.ravel()]
        array = np.reshape(numbers, array.shape)
    if array.dtype.kind not in "fiu" or not np.isin(array, range(256)).all():
        raise MolscatterError(f"{key} must be atomic numbers or symbols")
    return np.broadcast_to(array.astype(np.int64), (count, atoms))


def _text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, np.floating):
        return "" if math.isnan(value) else repr(float(value))
    return str(value)
