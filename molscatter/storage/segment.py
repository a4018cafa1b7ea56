"""Immutable zarr groups, of which every file is checked when it is read."""

import hashlib
import json
import math
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.abc.store import ByteRequest
from zarr.codecs import BloscCodec
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import MemoryStore

from molscatter.errors import MolscatterError

CHUNK_BYTES = 2**21
ROOT_FILE = "zarr.json"
Arrays = Mapping[str, NDArray[Any]]


class DamageError(MolscatterError):
    """A file of the store is missing, or is not what was written."""

    def __init__(self, path: Path, fault: str) -> None:
        super().__init__(path, fault)
        self.path, self.fault = path, fault

    def __str__(self) -> str:
        return f"{self.path} is {self.fault}; `molscatter verify` lists the damage and its remedy"


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def sync(path: Path) -> None:
    """Return once the file, or the folder's list of names, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def rows_per_chunk(shape: tuple[int, ...], itemsize: int) -> int:
    return max(1, min(shape[0], CHUNK_BYTES // max(1, itemsize * math.prod(shape[1:]))))


def write_segment(
    path: Path, arrays: Arrays, attributes: Mapping[str, Any], attachments: Mapping[str, bytes]
) -> str:
    """Write a new group durably. The checksum returned covers those of all its files."""
    encoded: dict[str, Buffer] = {}
    for name, array in arrays.items():
        rows = (rows_per_chunk(array.shape, array.itemsize),) if array.ndim else ()
        zarr.create_array(
            MemoryStore(encoded),
            name=name,
            data=array,
            chunks=rows + tuple(max(1, length) for length in array.shape[1:]),
            compressors=BloscCodec(cname="lz4"),
            chunk_key_encoding={"name": "default", "separator": "."},
            config={"write_empty_chunks": True},
        )
    files = {key: buffer.to_bytes() for key, buffer in encoded.items() if key != ROOT_FILE}
    files |= attachments
    described = {**attributes, "checksums": {key: checksum(files[key]) for key in files}}
    group = {"zarr_format": 3, "node_type": "group", "attributes": described}
    files[ROOT_FILE] = json.dumps(group).encode()
    folders = [path, *(path / name for name in arrays)]
    for folder in folders:
        folder.mkdir()
    for key, content in files.items():
        (path / key).write_bytes(content)
    for written in [*(path / key for key in files), *folders, path.parent]:
        sync(written)
    return checksum(files[ROOT_FILE])


class Segment:
    def __init__(self, path: Path, root_checksum: str) -> None:
        self.path, self._root_checksum = path, root_checksum

    @cached_property
    def attributes(self) -> dict[str, Any]:
        return json.loads(self.read_file(ROOT_FILE))["attributes"]

    @property
    def checksums(self) -> dict[str, str]:
        return self.attributes["checksums"]

    def read_file(self, key: str) -> bytes:
        expected = self._root_checksum if key == ROOT_FILE else self.checksums[key]
        try:
            content = (self.path / key).read_bytes()
        except FileNotFoundError:
            raise DamageError(self.path / key, "missing") from None
        if checksum(content) != expected:
            raise DamageError(self.path / key, "altered")
        return content

    def array(self, name: str) -> zarr.Array:
        metadata = json.loads(self.read_file(f"{name}/{ROOT_FILE}"))
        return zarr.Array.from_dict(zarr.storage.StorePath(_CheckedFiles(self), name), metadata)

    def read(self, name: str) -> NDArray[Any]:
        return np.asarray(self.array(name)[...])

    def read_all(self) -> dict[str, NDArray[Any]]:
        names = dict.fromkeys(key.partition("/")[0] for key in self.checksums if "/" in key)
        return {name: self.read(name) for name in names}

    def damage(self) -> Iterator[DamageError]:
        keys = [ROOT_FILE]
        with suppress(DamageError):  # reported below
            keys += self.checksums
        for key in keys:
            try:
                self.read_file(key)
            except DamageError as error:
                yield error


class _CheckedFiles(MemoryStore):
    """zarr's own stores read a missing chunk as zeros. This one raises."""

    def __init__(self, segment: Segment) -> None:
        super().__init__(read_only=True)
        self._segment = segment

    async def get(
        self,
        key: str,
        prototype: BufferPrototype | None = None,
        byte_range: ByteRequest | None = None,
    ) -> Buffer:
        assert prototype and not byte_range  # without shards, zarr reads whole chunks
        return prototype.buffer.from_bytes(self._segment.read_file(key))
