"""Export as a zarr group that `xarray.open_zarr` reads."""

import re
import warnings
from pathlib import Path
from typing import Any

import zarr

from molscatter.storage.exports.rows import Advance
from molscatter.storage.properties import unused
from molscatter.storage.segment import ROOT_FILE, rows_per_chunk
from molscatter.storage.store import Store


def write(store: Store, path: Path, advance: Advance) -> None:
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


def is_ours(store: Store, path: Path) -> bool:
    if not (path / ROOT_FILE).is_file():
        return False
    exported = zarr.open(path, mode="r").attrs.get("exported")
    return isinstance(exported, list) and {p.name for p in path.iterdir()} <= {ROOT_FILE, *exported}
