"""The store as a lazy `xarray.Dataset`."""

import json
import math
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import DTypeLike, NDArray
from xarray.backends import BackendArray, BackendEntrypoint
from xarray.core import indexing

from molscatter.storage.features import FEATURES
from molscatter.storage.manifest import FORMAT
from molscatter.storage.properties import headings, sources_with, unused
from molscatter.storage.snapshot import ABSENT, Ids, Snapshot
from molscatter.storage.store import Store

BLOCK_BYTES = 2**26
Reader = Callable[[Ids], NDArray[Any]]

# By variable: its table, its column, its axes after `atom`, and its unit.
_ATOMWISE = {
    "forces": ("forces", "forces", ["xyz"], "kcal/mol/angstrom"),
    "density_free": ("densities", "free", ["atom_or_core", "width"], "electrons"),
    "density_bonding": ("densities", "bonding", ["deformation_or_spin", "term"], "electrons"),
}


def open_dataset(path: str | Path = "store", chunks: Any = None) -> xr.Dataset:
    """Everything in the store, as it stands now. Values are read, and checked, when they are used.

    Properties and features lie along `molecule`, NaN where there are none. `numbers`, `positions`,
    forces and densities lie along `atom`: each molecule has the next `size` of them. `chunks` is
    xarray's argument for getting Dask arrays.
    """
    return xr.open_dataset(str(path), engine=_Backend, chunks=chunks)


class _Backend(BackendEntrypoint):
    def open_dataset(self, filename_or_obj: Any, *, drop_variables: Any = None) -> xr.Dataset:
        return lazy_dataset(Store.existing(filename_or_obj))


def lazy_dataset(store: Store) -> xr.Dataset:
    store = store.frozen()
    if not len(store):
        return xr.Dataset(coords={"id": ("molecule", store.ids())})
    snapshot = store.snapshot()
    variables = dict(_molecules(snapshot))
    coordinates = {"id": variables.pop("id")}
    sizes = {"molecule": len(store), "run": len(store.runs())}
    for name, (dimension, read) in _TEXTS.items():
        if sizes[dimension]:
            variables[name] = _lazy(partial(read, store), {dimension: sizes[dimension]}, "T")
    variables.update(_atomwise(snapshot))
    for name, features, labels in _feature_sets(store):
        variables[name] = features
        coordinates |= labels
    dimensions = {str(d) for variable in variables.values() for d in variable.dims}
    reserved = {*variables, *coordinates, *dimensions, *_TEXTS, "run"}
    for name, known in headings(snapshot.state, reserved).items():
        read = partial(_values, snapshot, known.codes)
        attributes = {"long_name": known.column, "source": known.sources[0]}
        attributes |= {"units": known.unit} if known.unit else {}
        variables[name] = _lazy(read, {"molecule": len(store)}, np.float64, **attributes)
    sources = json.dumps(snapshot.state["sources"])
    return xr.Dataset(variables, coordinates, {"molscatter_format": FORMAT, "sources": sources})


class _Rows(BackendArray):
    """An array that a function reads by rows."""

    def __init__(self, read: Reader, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self.read, self.shape, self.dtype = read, shape, np.dtype(dtype)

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


def _lazy(read: Reader, sizes: dict[str, int], dtype: DTypeLike, **attributes: str) -> xr.Variable:
    # Text comes as objects: xarray's `where` fails on numpy's StringDType.
    array = _Rows(read, tuple(sizes.values()), object if dtype == "T" else dtype)
    return xr.Variable(tuple(sizes), indexing.LazilyIndexedArray(array), attributes)


def _molecules(snapshot: Snapshot) -> Iterator[tuple[str, xr.Variable]]:
    for name, layout in snapshot.state["tables"]["molecules"]["columns"].items():
        dimension = "atom" if name in ("numbers", "positions") else "molecule"
        sizes, attributes = {dimension: snapshot.length("molecules", name)}, {}
        if name == "positions":
            sizes, attributes = sizes | {"xyz": 3}, {"units": "angstrom"}
        read = partial(snapshot.take, "molecules", name)
        yield name, _lazy(read, sizes, layout["dtype"], **attributes)


def _atomwise(snapshot: Snapshot) -> Iterator[tuple[str, xr.Variable]]:
    for name, (table, column, axes, units) in _ATOMWISE.items():
        owners = sources_with(snapshot.state, table)
        if table == "forces":
            sources = snapshot.state["sources"]
            entries = enumerate(snapshot.state["force_columns"])
            owners = {code: sources[e["source"]]["name"] for code, e in entries if e["count"]}
        for code, source in owners.items():
            layout = snapshot.state["tables"][table]["columns"][column]
            sizes = {"atom": snapshot.length("molecules", "numbers")}
            sizes |= zip(axes, layout["shape"], strict=True)
            read = partial(_atom_rows, snapshot, table, column, code)
            variable = _lazy(read, sizes, layout["dtype"], units=units, source=source)
            yield name if len(owners) == 1 else f"{name}@{source}", variable


def _feature_sets(store: Store) -> Iterator[tuple[str, xr.Variable, dict[str, xr.Variable]]]:
    taken: set[str] = set()
    for features in reversed(store.feature_sets()):  # the newest of a name keeps the plain one
        taken.add(preset := unused(features.name, taken))
        dimension = f"feature@{preset}"
        read = partial(_feature_rows, store.snapshot(), FEATURES + features.key, features.width)
        sizes = {"molecule": len(store), dimension: features.width}
        variable = _lazy(read, sizes, np.float32, settings=json.dumps(features.settings))
        labels = store.feature_labels(features.key).items()
        coordinates = {f"{name}@{preset}": xr.Variable(dimension, a.tolist()) for name, a in labels}
        yield f"features@{preset}", variable, coordinates


def _values(snapshot: Snapshot, codes: tuple[int, ...], rows: Ids) -> NDArray[np.float64]:
    return snapshot.values(codes, snapshot.column("molecules", "id")[rows])


def _feature_rows(snapshot: Snapshot, table: str, width: int, rows: Ids) -> NDArray[np.float32]:
    found = snapshot.find(table, snapshot.column("molecules", "id")[rows])
    result = np.full((len(rows), width), np.nan, np.float32)
    result[found != ABSENT] = snapshot.take(table, "values", found[found != ABSENT])
    return result


def _atom_rows(
    snapshot: Snapshot, table: str, column: str, source: int, atoms: Ids
) -> NDArray[Any]:
    ends = np.cumsum(snapshot.column("molecules", "size"))
    owners = np.searchsorted(ends, atoms, side="right")
    found = snapshot.find(table, snapshot.column("molecules", "id")[owners], source)
    shifts = np.cumsum(snapshot.column(table, "size"))[found] - ends[owners]
    known = snapshot.take(table, column, (atoms + shifts)[found != ABSENT])
    result = np.full((len(atoms), *known.shape[1:]), np.nan, known.dtype)
    result[found != ABSENT] = known
    return result


def _failure(store: Store, rows: Ids) -> NDArray[Any]:
    causes = {f.id: f"{f.method}: {f.cause}" for f in store.failures(logs=False)}
    return np.array([causes.get(id_, "") for id_ in store.ids()[rows].tolist()], "T")


def _run_field(name: str, store: Store, rows: Ids) -> NDArray[Any]:
    runs = store.runs()
    fields = [getattr(runs[row], name) for row in rows]
    return np.array([json.dumps(f) if name == "record" else str(f) for f in fields], "T")


_TEXTS: dict[str, tuple[str, Callable[[Store, Ids], NDArray[Any]]]] = {
    "failure": ("molecule", _failure),
    **{
        f"run_{name}": ("run", partial(_run_field, name))
        for name in ("key", "target", "time", "record", "model_path")
    },
}
