"""The container of a model file: NumPy's zip of plain arrays, and a JSON header. No pickle."""

import io
import json
import math
import struct
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from molscatter.errors import MolscatterError
from molscatter.models.arrays import State
from molscatter.output.files import check_output, replacing

FORMAT = 2
HEADER = "molscatter"
MAX_EXPANSION = 100  # of a file that someone has zipped again; ours are not compressed

type Header = dict[str, Any]

# All that zipfile and NumPy raise on altered bytes.
DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
    EOFError,
    LookupError,
    NotImplementedError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


def is_model(path: Path) -> bool:
    """Whether the file is a model, whole or not."""
    try:
        with zipfile.ZipFile(path) as file:
            return f"{HEADER}.npy" in file.namelist()
    except DAMAGE:
        return False


def check_model_path(path: Path, *, force: bool = False) -> None:
    """Refuse a path that a model may not be saved to."""
    check_output(path, force=force, is_ours=is_model)


def write_archive(path: Path, header: Header, arrays: State, *, force: bool = False) -> None:
    check_model_path(path, force=force)
    contents = {**arrays, HEADER: np.array(json.dumps({"format": FORMAT} | header))}
    # Given a name rather than a file, NumPy would add .npz to it.
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, allow_pickle=False, **contents)


def read_archive(path: Path) -> tuple[Header, State]:
    """Raises one of `DAMAGE` if any byte was altered."""
    with zipfile.ZipFile(path) as file:
        entries = file.infolist()
        if sum(entry.file_size for entry in entries) > MAX_EXPANSION * path.stat().st_size:
            raise ValueError("it declares far more data than it holds")
        # `np.load` stops where an array's own header says, and so may never reach the CRC.
        arrays = {
            entry.filename.removesuffix(".npy"): _array(file.read(entry)) for entry in entries
        }
    header = json.loads(arrays.pop(HEADER).item())
    if header["format"] > FORMAT:
        raise MolscatterError(
            f"the model has format {header['format']}, and this molscatter reads up to {FORMAT}; "
            "upgrade molscatter"
        )
    return header, arrays


def prefixed(prefix: str, arrays: State) -> dict[str, Any]:
    return {prefix + name: np.asarray(array) for name, array in arrays.items()}


def under(prefix: str, arrays: State) -> dict[str, Any]:
    """The inverse of `prefixed`."""
    return {name.removeprefix(prefix): a for name, a in arrays.items() if name.startswith(prefix)}


def _array(content: bytes) -> np.ndarray:
    stream = io.BytesIO(content)
    np.lib.format.read_magic(stream)
    shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    if math.prod(shape) * dtype.itemsize != len(content) - stream.tell():
        raise ValueError(f"an array declares the shape {shape}, which its data do not fill")
    stream.seek(0)
    return np.lib.format.read_array(stream, allow_pickle=False)
