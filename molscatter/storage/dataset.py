"""The store as a lazy `xarray.Dataset`."""

import json
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import DTypeLike, NDArray
from xarray.backends import BackendArray, BackendEntrypoint
from xarray.core import indexing

from molscatter.molecules.property_name import PropertyName
from molscatter.storage.engine.manifest import read_commit
from molscatter.storage.engine.snapshot import ABSENT, Ids, Snapshot
from molscatter.storage.engine.state import DENSITIES, FEATURES, FORCES, MOLECULES, PER_ATOM, unused
from molscatter.storage.store import Store
from molscatter.storage.tables.properties import headings

BLOCK_BYTES = 2**26
LONGEST_NAME = 60  # characters, of up to 4 bytes, in a folder's name of at most 255
RUN_FIELDS = ("key", "target", "time", "record", "model_path")
type Reader = Callable[[Ids], NDArray[Any]]


def open_dataset(path: str | Path = "store", chunks: Any = None) -> xr.Dataset:
    """Everything in the store, as it stands now. Values are read, and checked, when they are used.

    Properties and features lie along `molecule`, NaN where there are none. `numbers`, `positions`,
    forces and densities lie along `atom`: each molecule has the next `size` of them.

    Args:
        path: The store's folder.
        chunks: xarray's argument for getting Dask arrays.
    """
    opened = xr.open_dataset(str(path), engine=_Backend, chunks=chunks)
    return StoreDataset(opened.data_vars, coords=opened.coords, attrs=opened.attrs)


class StoreDataset(xr.Dataset):
    """A dataset that can be saved whole, although names like `gap@pbe0/def2-svp` hold a `/`."""

    __slots__ = ()

    def to_zarr(self, *args: Any, **kwargs: Any) -> Any:
        """As in xarray, under the names that `molscatter export` gives."""
        return xr.Dataset.to_zarr(with_portable_names(self), *args, **kwargs)

    def to_netcdf(self, *args: Any, **kwargs: Any) -> Any:
        """Likewise."""
        return xr.Dataset.to_netcdf(with_portable_names(self), *args, **kwargs)


def with_portable_names(dataset: xr.Dataset) -> xr.Dataset:
    """Each variable under a name that can be a folder's, on a disk that may ignore case."""
    taken = {str(dimension).lower() for dimension in dataset.dims}
    names = {}
    for name in dataset.variables:
        if name not in dataset.dims:
            safe = re.sub(r"(_|[^\w@+-])+", "_", str(name))[:LONGEST_NAME] or "_"
            suffix = unused(safe.lower(), taken).removeprefix(safe.lower())
            names[name] = safe + suffix
            taken.add(names[name].lower())
    return dataset.rename_vars(names)


def lazy_dataset(store: Store) -> xr.Dataset:
    store = store.frozen()
    if not len(store):
        return xr.Dataset(coords={"id": ("molecule", store.ids())})
    snapshot, molecules = store.snapshot(), {"molecule": len(store)}
    variables = dict(_molecules(snapshot))
    coordinates = {"id": variables.pop("id")}
    variables["failure"] = _lazy(partial(_failures, store), molecules, "T")
    runs = {"run": len(store.runs())}
    if runs["run"]:
        for name in RUN_FIELDS:
            variables[f"run_{name}"] = _lazy(partial(_run_field, store, name), runs, "T")
    for name, variable in _atomwise(store):
        variables[unused(name, {*variables, *coordinates})] = variable
    for name, features, labels in _feature_sets(store):
        variables[name] = features
        coordinates |= labels
    dimensions = {str(d) for variable in variables.values() for d in variable.dims}
    reserved = {*variables, *coordinates, *dimensions, "run", *(f"run_{f}" for f in RUN_FIELDS)}
    for name, known in headings(snapshot.state, reserved).items():
        attributes = {"long_name": known.column, "source": known.sources[0]}
        if known.unit:
            attributes["units"] = known.unit
        read = partial(_values, snapshot, known.codes)
        variables[name] = _lazy(read, molecules, np.float64, **attributes)
    described = {
        "molscatter_format": read_commit(store.path).format,
        "sources": json.dumps([asdict(source) for source in snapshot.state.sources]),
    }
    return xr.Dataset(variables, coords=coordinates, attrs=described)


class _Backend(BackendEntrypoint):
    def open_dataset(self, filename_or_obj: Any, *, drop_variables: Any = None) -> xr.Dataset:
        return lazy_dataset(Store.existing(filename_or_obj))


class _Rows(BackendArray):
    """An array that a function reads by rows."""

    def __init__(self, read: Reader, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self.read = read
        self.shape = shape
        self.dtype = np.dtype(dtype)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> NDArray[Any]:
        support = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._select)

    def _select(self, key: tuple[Any, ...]) -> NDArray[Any]:
        axes = [
            np.arange(*part.indices(size)) if isinstance(part, slice) else np.asarray(part) % size
            for part, size in zip(key, self.shape, strict=True)
        ]
        rows, *others = (axis.ravel() for axis in axes)
        result = np.empty([axis.size for axis in axes], self.dtype)
        # In blocks, so that one column of a wide array does not cost the memory of them all.
        step = max(1, BLOCK_BYTES // (8 * math.prod(self.shape[1:])))
        for start in range(0, len(rows), step):
            block = self.read(rows[start : start + step])
            result[start : start + step] = block[np.ix_(np.arange(len(block)), *others)]
        return result.reshape([axis.size for axis in axes if axis.ndim])


class _Atomwise(NamedTuple):
    """A variable along `atom`, from a table in which not every molecule has a row."""

    name: PropertyName
    table: str
    column: str
    code: int
    axes: tuple[str, ...]
    """After `atom`."""
    units: str


def _lazy(read: Reader, sizes: dict[str, int], dtype: DTypeLike, **attributes: str) -> xr.Variable:
    # Text comes as objects: xarray's `where` fails on numpy's StringDType.
    array = _Rows(read, tuple(sizes.values()), object if dtype == "T" else dtype)
    return xr.Variable(tuple(sizes), indexing.LazilyIndexedArray(array), attributes)


def _atom_count(snapshot: Snapshot) -> int:
    if len(snapshot.hidden(MOLECULES)):
        return int(snapshot.column(MOLECULES, "size").sum())
    return snapshot.length(MOLECULES, "numbers")


def _molecules(snapshot: Snapshot) -> Iterator[tuple[str, xr.Variable]]:
    for name, layout in snapshot.state.tables[MOLECULES].columns.items():
        sizes, attributes = {"molecule": snapshot.count(MOLECULES)}, {}
        if name in PER_ATOM:
            sizes = {"atom": _atom_count(snapshot)}
        if name == "positions":
            sizes["xyz"], attributes["units"] = 3, "angstrom"
        yield (
            name,
            _lazy(partial(_molecule_rows, snapshot, name), sizes, layout.dtype, **attributes),
        )


def _atomwise(store: Store) -> Iterator[tuple[str, xr.Variable]]:
    snapshot = store.snapshot()
    found = [
        _Atomwise(
            name=PropertyName(forces.column, forces.source),
            table=FORCES,
            column="forces",
            code=forces.code,
            axes=("xyz",),
            units="kcal/mol/angstrom",
        )
        for forces in store.force_columns()
    ]
    axes = {"free": ("atom_or_core", "width"), "bonding": ("deformation_or_spin", "term")}
    found += [
        _Atomwise(
            name=PropertyName(f"density_{column}", source.name),
            table=DENSITIES,
            column=column,
            code=code,
            axes=axes[column],
            units="electrons",
        )
        for column in axes
        for code, source in enumerate(snapshot.state.sources)
        if source.densities
    ]
    owners = Counter(each.name.column for each in found)
    for each in found:
        layout = snapshot.state.tables[each.table].columns[each.column]
        sizes = {"atom": _atom_count(snapshot), **dict(zip(each.axes, layout.shape, strict=True))}
        read = partial(_atom_rows, snapshot, each.table, each.column, each.code)
        variable = _lazy(read, sizes, layout.dtype, units=each.units, source=each.name.source)
        if each.table == FORCES and len(store.force_columns()) == 1:
            yield "forces", variable
        else:
            yield each.name.column if owners[each.name.column] == 1 else str(each.name), variable


def _feature_sets(store: Store) -> Iterator[tuple[str, xr.Variable, dict[str, xr.Variable]]]:
    taken: set[str] = set()
    for features in reversed(store.feature_sets()):  # the newest of a name keeps the plain one
        preset = unused(features.name, taken)
        taken.add(preset)
        dimension = f"feature@{preset}"
        read = partial(_feature_rows, store.snapshot(), FEATURES + features.key, features.width)
        sizes = {"molecule": len(store), dimension: features.width}
        variable = _lazy(read, sizes, np.float32, settings=json.dumps(features.settings))
        labels = store.feature_labels(features.key).items()
        coordinates: dict[str, xr.Variable] = {
            f"{name}@{preset}": xr.Variable(dimension, a.tolist()) for name, a in labels
        }
        yield f"features@{preset}", variable, coordinates


def _molecule_rows(snapshot: Snapshot, name: str, places: Ids) -> NDArray[Any]:
    if not len(snapshot.hidden(MOLECULES)):
        return snapshot.take(MOLECULES, name, places)
    if name in PER_ATOM:
        return _atom_rows(snapshot, MOLECULES, name, None, places)
    return snapshot.take(MOLECULES, name, snapshot.rows(MOLECULES)[places])


def _values(snapshot: Snapshot, codes: tuple[int, ...], places: Ids) -> NDArray[np.float64]:
    return snapshot.values(codes, snapshot.column(MOLECULES, "id")[places])


def _feature_rows(snapshot: Snapshot, table: str, width: int, places: Ids) -> NDArray[np.float32]:
    found = snapshot.find(table, snapshot.column(MOLECULES, "id")[places])
    result = np.full((len(places), width), np.nan, np.float32)
    result[found != ABSENT] = snapshot.take(table, "values", found[found != ABSENT])
    return result


def _atom_rows(
    snapshot: Snapshot, table: str, column: str, code: int | None, atoms: Ids
) -> NDArray[Any]:
    ends = np.cumsum(snapshot.column(MOLECULES, "size"))
    owners = np.searchsorted(ends, atoms, side="right")
    found = snapshot.find(table, snapshot.column(MOLECULES, "id")[owners], code)
    shifts = np.cumsum(snapshot.stored(table, "size"))[found] - ends[owners]
    known = snapshot.take(table, column, (atoms + shifts)[found != ABSENT])
    if len(known) == len(atoms):
        return known
    result = np.full((len(atoms), *known.shape[1:]), np.nan, known.dtype)
    result[found != ABSENT] = known
    return result


def _failures(store: Store, places: Ids) -> NDArray[Any]:
    causes = {f.id: f"{f.method}: {f.cause}" for f in store.failures(logs=False)}
    return np.array([causes.get(id_, "") for id_ in store.ids()[places].tolist()], "T")


def _run_field(store: Store, name: str, places: Ids) -> NDArray[Any]:
    runs = store.runs()
    fields = [getattr(runs[place], name) for place in places]
    return np.array([json.dumps(f) if name == "record" else str(f) for f in fields], "T")
