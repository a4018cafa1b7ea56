"""Immutable zarr groups, of which every file is checked when it is read."""

import hashlib
import json
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.abc.buffer import Buffer
from zarr.buffer import cpu
from zarr.codecs import BloscCodec
from zarr.storage import MemoryStore, StorePath

from molscatter.errors import MolscatterError
from molscatter.output.files import sync

CHUNK_BYTES = 2**21  # the least that is read and checked to get one row
ROOT_FILE = "zarr.json"
type Arrays = Mapping[str, NDArray[Any]]


class DamageError(MolscatterError):
    """A file of the store is missing, or is not what was written."""

    def __init__(self, path: Path, fault: str) -> None:
        super().__init__(path, fault)
        self.path = path
        self.fault = fault

    def __str__(self) -> str:
        return f"{self.path} is {self.fault}; `molscatter verify` lists the damage and its remedy"


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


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


class Chunked(NamedTuple):
    """An array that is read a stretch of rows at a time."""

    chunk_rows: int
    read_chunk: Callable[[int], NDArray[Any]]


class Segment:
    """Reads one group. A file that is missing or altered raises `DamageError`."""

    def __init__(self, path: Path, root_checksum: str) -> None:
        self.path = path
        self.root_checksum = root_checksum

    @cached_property
    def attributes(self) -> dict[str, Any]:
        return json.loads(self.read_file(ROOT_FILE))["attributes"]

    @property
    def checksums(self) -> dict[str, str]:
        return self.attributes["checksums"]

    def read_file(self, key: str) -> bytes:
        expected = self.root_checksum if key == ROOT_FILE else self.checksums[key]
        try:
            content = (self.path / key).read_bytes()
        except FileNotFoundError:
            raise DamageError(self.path / key, "missing") from None
        if checksum(content) != expected:
            raise DamageError(self.path / key, "altered")
        return content

    @property
    def names(self) -> list[str]:
        """Of its arrays."""
        return list(dict.fromkeys(key.partition("/")[0] for key in self.checksums if "/" in key))

    def chunked(self, name: str) -> Chunked:
        metadata = self._metadata(name)
        shape = metadata["chunk_grid"]["configuration"]["chunk_shape"]

        def read_chunk(number: int) -> NDArray[Any]:
            key = f"{name}/c.{number}" + ".0" * (len(shape) - 1)
            return np.asarray(self._array(name, metadata, keys=[key]).blocks[number])

        return Chunked(shape[0], read_chunk)

    def read(self, name: str) -> NDArray[Any]:
        keys = [key for key in self.checksums if key.startswith(f"{name}/c")]
        return np.asarray(self._array(name, self._metadata(name), keys=keys)[...])

    def read_all(self) -> dict[str, NDArray[Any]]:
        return {name: self.read(name) for name in self.names}

    def _metadata(self, name: str) -> dict[str, Any]:
        return json.loads(self.read_file(f"{name}/{ROOT_FILE}"))

    def _array(self, name: str, metadata: dict[str, Any], keys: list[str]) -> zarr.Array:
        """zarr reads a missing chunk as zeros, so it only ever decodes bytes that we checked."""
        chunks: dict[str, Buffer] = {
            key: cpu.Buffer.from_bytes(self.read_file(key)) for key in keys
        }
        return zarr.Array.from_dict(StorePath(MemoryStore(chunks), name), metadata)

    def damage(self) -> Iterator[DamageError]:
        keys = [ROOT_FILE]
        with suppress(DamageError):  # reported below
            keys += self.checksums
        for key in keys:
            try:
                self.read_file(key)
            except DamageError as error:
                yield error
