"""Which files there are, and which reader takes each."""

import bz2
import gzip
import lzma
from collections.abc import Callable, Iterable, Iterator
from importlib import import_module
from pathlib import Path

from molscatter.chem.readers.records import Entry
from molscatter.errors import MolscatterError

# Named rather than imported, so that reading XYZ does not load RDKit.
READERS = {
    **dict.fromkeys((".xyz", ".extxyz"), "xyz:read_xyz"),
    **dict.fromkeys((".sdf", ".sd", ".mol"), "connection_tables:read_sdf"),
    **dict.fromkeys((".cube", ".cub"), "cube:read_cube"),
    ".mol2": "connection_tables:read_mol2",
    **dict.fromkeys((".pdb", ".ent"), "pdb:read_pdb"),
    **dict.fromkeys((".smi", ".smiles", ".ism", ".can", ".txt"), "smiles:read_smiles_list"),
    **dict.fromkeys((".csv", ".tsv"), "tables:read_table"),
}
_OPENERS: dict[str, Callable] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def find_files(paths: Iterable[str | Path]) -> list[Path]:
    """The files at `paths`. A folder gives those of a known format, at any depth, by name."""
    files = []
    for path in map(Path, paths):
        if path.is_dir():
            found = sorted(file for file in path.rglob("*") if _is_input(file, path))
            if not found:
                raise MolscatterError(f"{path}: the folder holds no files of molecules")
            files += found
        elif path.exists():
            files.append(path)
        else:
            raise MolscatterError(f"{path}: no such file or folder")
    return files


def entries_of(file: Path) -> Iterator[Entry]:
    if (reader := READERS.get(_unzipped(file).suffix.lower())) is None:
        from molscatter.chem.readers.ase_formats import read_with_ase

        yield from read_with_ase(file)
        return
    module, function = reader.split(":")
    read: Callable[[Iterable[str]], Iterator[Entry]] = getattr(
        import_module(f"{__package__}.{module}"), function
    )
    opener = _OPENERS.get(file.suffix.lower(), open)
    with opener(file, "rt", encoding="utf-8-sig") as lines:
        yield from read(lines)


def stem_of(file: Path) -> str:
    return _unzipped(file).stem


def _unzipped(file: Path) -> Path:
    return file.with_suffix("") if file.suffix.lower() in _OPENERS else file


def _is_input(file: Path, folder: Path) -> bool:
    hidden = any(part.startswith(".") for part in file.relative_to(folder).parts)
    suffix = _unzipped(file).suffix.lower()
    return suffix in READERS and suffix != ".txt" and not hidden and file.is_file()
