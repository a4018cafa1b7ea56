"""Which files there are, and which reader takes each."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from importlib import import_module
from itertools import islice
from pathlib import Path

from molscatter.chem.readers.formats.text import OPENERS, lines_of
from molscatter.chem.readers.records import Entry
from molscatter.errors import MolscatterError

# Named rather than imported, so that reading XYZ does not load RDKit.
TEXT_READERS = {
    **dict.fromkeys((".xyz", ".extxyz"), "xyz:read_xyz"),
    **dict.fromkeys((".sdf", ".sd", ".mol"), "sdf:read_sdf"),
    **dict.fromkeys((".cube", ".cub"), "cube:read_cube"),
    ".mol2": "mol2:read_mol2",
    **dict.fromkeys((".pdb", ".ent"), "pdb:read_pdb"),
    **dict.fromkeys((".smi", ".smiles", ".ism", ".can", ".txt"), "lists:read_smiles_list"),
    **dict.fromkeys((".csv", ".tsv"), "tables:read_table"),
}
"""By suffix. Each takes a file's lines."""

FILE_READERS = {
    **dict.fromkeys((".xlsx", ".xlsm"), "spreadsheets:read_workbook"),
    ".npz": "archives:read_npz",
    **dict.fromkeys((".h5", ".hdf5"), "archives:read_hdf5"),
    **dict.fromkeys((".db", ".traj", ".json"), "ase_formats:read_with_ase"),
    **dict.fromkeys((".gjf", ".com"), "ase_formats:read_gaussian_input"),
}
"""By suffix. Each takes a path."""

HEAD = 400  # lines, within which a program names itself
_XYZ_START = re.compile(r"\s*\d+ *\n.*\n *\w{1,3}([ \t]+[-+.\dEe]+){3}\s")


def find_files(paths: Iterable[str | Path]) -> list[Path]:
    """The files at `paths`. A folder gives those of the text formats, at any depth, by name."""
    files = []
    for path in map(Path, paths):
        if path.is_dir():
            found = [file for file in _visible_files(path) if _is_input(file)]
            if not found:
                raise MolscatterError(
                    f"{path}: the folder holds no files of molecules; name those of other formats "
                    "one by one"
                )
            files += found
        elif path.exists():
            files.append(path)
        else:
            raise MolscatterError(f"{path}: no such file or folder")
    return files


def passed_over(paths: Iterable[str | Path]) -> list[Path]:
    """The files in the folders among `paths` that `find_files` does not give."""
    folders = [path for path in map(Path, paths) if path.is_dir()]
    return [file for folder in folders for file in _visible_files(folder) if not _is_input(file)]


def entries_of(file: Path) -> Iterator[Entry]:
    """The records of a file, by its suffix or else by its first lines."""
    suffix = _uncompressed(file).suffix.lower()
    if suffix in TEXT_READERS:
        return _reader(TEXT_READERS[suffix])(lines_of(file))
    if suffix in FILE_READERS:
        return _reader(FILE_READERS[suffix])(file)
    if suffix in (".xls", ".ods"):
        raise MolscatterError("this kind of spreadsheet is not read; save it as .xlsx or .csv")
    head: list[str] = []
    try:
        with closing(lines_of(file)) as lines:
            head += islice(lines, HEAD)
    except MolscatterError:
        if file.suffix.lower() in OPENERS:  # ASE would expand it with no limit
            raise
    if _XYZ_START.match("".join(head[:4])):  # xtb's xtbopt.log and xtb.trj
        return _reader(TEXT_READERS[".xyz"])(lines_of(file))

    from molscatter.chem.readers.formats import ase_formats, outputs

    program = outputs.program_of(head, suffix)
    return outputs.read_output(file, program) if program else ase_formats.read_with_ase(file)


def stem_of(file: Path) -> str:
    """The file's name without the suffixes of its format and its compression."""
    return _uncompressed(file).stem


def _reader(name: str) -> Callable[..., Iterator[Entry]]:
    module, function = name.split(":")
    return getattr(import_module(f"{__name__}.{module}"), function)


def _uncompressed(file: Path) -> Path:
    return file.with_suffix("") if file.suffix.lower() in OPENERS else file


def _visible_files(folder: Path) -> list[Path]:
    return sorted(
        file
        for file in folder.rglob("*")
        if not any(part.startswith(".") for part in file.relative_to(folder).parts)
        if file.is_file()
    )


def _is_input(file: Path) -> bool:
    suffix = _uncompressed(file).suffix.lower()
    return suffix in TEXT_READERS and suffix != ".txt"
