"""The formats that a store is exported in. Each can tell its own files from anyone else's."""

import csv
import math
import re
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import zarr
from ase.data import chemical_symbols

from molscatter.molecules.molecule import UNSTATED, Molecule
from molscatter.molecules.units import IN_EV_FOR_ASE, KCAL_PER_EV
from molscatter.output.tables import csv_text, write_csv
from molscatter.storage.properties import headings, sources_with, unused
from molscatter.storage.segment import ROOT_FILE, rows_per_chunk
from molscatter.storage.store import Store

BATCH = 5000
CSV_FIELDS = ["name", "formula"]
XYZ_FIELDS = ["name", "smiles", "geometry", "charge", "multiplicity", "Properties", "pbc"]
XYZ_MARK = "exported_by=molscatter"
Advance = Callable[[int], None]


def _batches(
    store: Store, reserved: list[str], advance: Advance
) -> Iterator[tuple[list[Molecule], list[dict[str, float]]]]:
    """Molecules, and the values of each by heading."""
    snapshot = store.snapshot()
    named = headings(snapshot.state, reserved)
    for batch in store.batches(size=BATCH):
        ids = [molecule.id for molecule in batch]
        rows: list[dict[str, float]] = [{} for _ in batch]
        for name, known in named.items():
            for row, value in zip(rows, snapshot.values(known.codes, ids).tolist(), strict=True):
                if not math.isnan(value):
                    row[name] = int(value) if value.is_integer() and abs(value) < 1e15 else value
        yield batch, rows
        advance(len(batch))


def _write_csv(store: Store, path: Path, advance: Advance) -> None:
    names = [*headings(store.snapshot().state, CSV_FIELDS)]
    rows = (
        [molecule.name, molecule.formula, *map(values.get, names)]
        for batch in _batches(store, CSV_FIELDS, advance)
        for molecule, values in zip(*batch, strict=True)
    )
    with path.open("w", encoding="utf-8", newline="") as file:
        write_csv(file, CSV_FIELDS + names, rows)


def _is_our_csv(store: Store, path: Path) -> bool:
    header = next(csv.reader(_head(path)[:1]), [])
    spellings = {csv_text(name) for p in store.properties() for name in (p.column, p.qualified)}
    return header[:2] == CSV_FIELDS and spellings.issuperset(header[2:])


def _write_extxyz(store: Store, path: Path, advance: Advance) -> None:
    snapshot = store.snapshot()
    sources = sources_with(snapshot.state, "forces")
    columns: dict[str, int] = {}
    for code, source in sources.items():
        name = "forces" if len(sources) == 1 else re.sub(r"\W", "_", f"forces_{source}".lower())
        columns[unused(name, columns)] = code
    with path.open("w", encoding="utf-8") as file:
        for batch, rows in _batches(store, XYZ_FIELDS, advance):
            ids = np.array([molecule.id for molecule in batch])
            forces = {name: snapshot.forces(code, ids) for name, code in columns.items()}
            for molecule, values in zip(batch, rows, strict=True):
                own = {n: by_id[molecule.id] for n, by_id in forces.items() if molecule.id in by_id}
                file.write(_frame(molecule, values, own))


def _frame(molecule: Molecule, values: dict[str, float], forces: dict[str, Any]) -> str:
    layout = "species:S:1:pos:R:3" + "".join(f":{name}:R:3" for name in forces)
    fields = [f"Properties={layout}", f"name={_quoted(molecule.name)}"]
    fields += [f"smiles={_quoted(molecule.smiles)}"] if molecule.smiles else []
    fields += [f"geometry={_quoted(molecule.geometry)}", f"charge={molecule.charge}"]
    fields += [f"multiplicity={molecule.multiplicity}"] if molecule.multiplicity != UNSTATED else []
    for name, value in values.items():
        value = value / KCAL_PER_EV if name in IN_EV_FOR_ASE else value
        fields.append(f"{name if re.fullmatch(r'[A-Za-z0-9_-]+', name) else _quoted(name)}={value}")
    in_ev = [f"{name}=eV" for name in (*IN_EV_FOR_ASE, *forces) if name in values | forces]
    fields += ["length_unit=angstrom", f"energy_unit={_quoted(' '.join(['kcal/mol', *in_ev]))}"]
    table = np.hstack([molecule.positions, *(own / KCAL_PER_EV for own in forces.values())])
    line = "%-2s" + " %15.8f" * 3 + " %r" * (3 * len(forces)) + "\n"
    atoms = zip(molecule.numbers.tolist(), table.tolist(), strict=True)
    body = "".join(line % (chemical_symbols[number], *row) for number, row in atoms)
    return f'{len(table)}\n{" ".join(fields)} {XYZ_MARK} pbc="F F F"\n{body}'


def _quoted(text: str) -> str:
    return '"' + re.sub(r'(["\\])', r"\\\1", " ".join(text.splitlines())) + '"'


def _is_our_extxyz(store: Store, path: Path) -> bool:
    return XYZ_MARK in "".join(_head(path)[1:2])


def _head(path: Path) -> list[str]:
    with path.open(encoding="utf-8", errors="replace") as file:
        return file.read(csv.field_size_limit()).splitlines()


def _write_zarr(store: Store, path: Path, advance: Advance) -> None:
    """Written a chunk at a time: without Dask, xarray would load each variable whole."""
    from molscatter.storage.dataset import lazy_dataset

    dataset = lazy_dataset(store).drop_vars("run_model_path", errors="ignore")
    names: dict[Any, str] = {}
    for name in dataset.variables:  # each becomes a folder, on a disk that may ignore case
        safe = re.sub(r"(_|[^\w@+-])+", "_", str(name))[:60] or "_"
        taken = {str(other).lower() for other in [*names.values(), *dataset.dims]}
        names[name] = safe + unused(safe.lower(), taken).removeprefix(safe.lower())
    listed = {
        "coordinates": " ".join(names[c] for c in dataset.coords),
        "exported": [*names.values()],
    }
    group = zarr.create_group(path, attributes=dataset.attrs | listed)
    for name, variable in dataset.variables.items():
        rows = rows_per_chunk(variable.shape, variable.dtype.itemsize)
        array = group.create_array(
            names[name],
            shape=variable.shape,
            dtype=str if variable.dtype.kind in "OU" else variable.dtype,
            chunks=(rows, *variable.shape[1:]),
            dimension_names=[str(dimension) for dimension in variable.dims],
            attributes=variable.attrs,
        )
        for start in range(0, len(variable), 16 * rows):
            array[start : start + 16 * rows] = variable[start : start + 16 * rows].values
    with warnings.catch_warnings(action="ignore"):  # that version 3 does not specify it yet
        zarr.consolidate_metadata(path)
    advance(len(store))


def _is_our_zarr(store: Store, path: Path) -> bool:
    if not (path / ROOT_FILE).is_file():
        return False
    exported = zarr.open(path, mode="r").attrs.get("exported")
    return isinstance(exported, list) and {p.name for p in path.iterdir()} <= {ROOT_FILE, *exported}


class Format(NamedTuple):
    write: Callable[[Store, Path, Advance], None]
    is_ours: Callable[[Store, Path], bool]


FORMATS = {
    ".csv": Format(_write_csv, _is_our_csv),
    ".extxyz": Format(_write_extxyz, _is_our_extxyz),
    ".zarr": Format(_write_zarr, _is_our_zarr),
}
