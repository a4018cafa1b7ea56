"""Export as a zarr group that `xarray.open_zarr` reads."""

import warnings
from pathlib import Path

import zarr

from molscatter.storage.engine.segment import rows_per_chunk
from molscatter.storage.exports.rows import Advance
from molscatter.storage.store import Store

CHUNKS_AT_ONCE = 16  # 32 MiB


def write(store: Store, path: Path, advance: Advance) -> None:
    """Written a stretch at a time: without Dask, xarray would load each variable whole."""
    from molscatter.storage.dataset import lazy_dataset, with_portable_names

    dataset = with_portable_names(lazy_dataset(store).drop_vars("run_model_path", errors="ignore"))
    coordinates = " ".join(map(str, dataset.coords))
    group = zarr.create_group(path, attributes=dataset.attrs | {"coordinates": coordinates})
    for name, variable in dataset.variables.items():
        rows = rows_per_chunk(variable.shape, variable.dtype.itemsize)
        array = group.create_array(
            str(name),
            shape=variable.shape,
            dtype=str if variable.dtype.kind in "OU" else variable.dtype,
            chunks=(rows, *variable.shape[1:]),
            dimension_names=[str(dimension) for dimension in variable.dims],
            attributes=variable.attrs,
        )
        step = CHUNKS_AT_ONCE * rows
        for start in range(0, len(variable), step):
            array[start : start + step] = variable[start : start + step].values
    with warnings.catch_warnings(action="ignore"):  # that version 3 does not specify it yet
        zarr.consolidate_metadata(path)
    advance(len(store))
