"""The formats that a store is exported in, by file suffix."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from molscatter.storage.exports import csv_table, extxyz, zarr_group
from molscatter.storage.exports.rows import Advance
from molscatter.storage.store import Store


class Format(NamedTuple):
    write: Callable[[Store, Path, Advance], None]
    is_ours: Callable[[Store, Path], bool]


FORMATS = {
    ".csv": Format(csv_table.write, csv_table.is_ours),
    ".extxyz": Format(extxyz.write, lambda _, path: b"exported_by=molscatter" in path.read_bytes()),
    ".zarr": Format(zarr_group.write, zarr_group.is_ours),
}
