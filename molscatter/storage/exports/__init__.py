"""The formats that a store is exported in, by file suffix."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from molscatter.storage.exports import csv_table, extxyz, zarr_group
from molscatter.storage.exports.rows import Advance
from molscatter.storage.store import Store


class Format(NamedTuple):
    write: Callable[[Store, Path, Advance], None]
    is_folder: bool = False
    needs_geometries: bool = False
    """Whether a molecule's values cannot be written without its atoms."""


FORMATS = {
    ".csv": Format(csv_table.write),
    ".extxyz": Format(extxyz.write, needs_geometries=True),
    ".zarr": Format(zarr_group.write, is_folder=True),
}
