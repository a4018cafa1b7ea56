"""Gaussian cube files: a molecule, and values on a grid."""

import io
import re
from collections.abc import Iterable, Iterator

import numpy as np
from ase.io import cube

from molscatter.chem.readers.records import Draft, Entry, Volume
from molscatter.errors import MolscatterError
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.units import BOHR

MAX_CHARACTERS = 2**28  # a grid of about 270 points a side


def read_cube(lines: Iterable[str]) -> Iterator[Entry]:
    """The file's one molecule, with its grid."""
    text = io.StringIO()
    for line in lines:
        text.write(line)
        if text.tell() > MAX_CHARACTERS:
            raise MolscatterError(f"it is over {MAX_CHARACTERS >> 20} MB; use a coarser grid")
    if text.tell():
        yield Entry("", "", lambda: _parse(text.getvalue()))


def _parse(text: str) -> Draft:
    try:
        content = cube.read_cube(io.StringIO(text))
    except (ValueError, IndexError, OverflowError, MemoryError, AssertionError) as error:
        raise MolscatterError(
            f"it is not a whole cube file with lengths in bohr ({str(error)[:100]})"
        ) from None
    if not np.isfinite(content["data"]).all():
        raise MolscatterError("its grid holds a NaN or an infinite value")
    ours = re.match(r"molscatter:\s(\w+)\sdensity", text)
    if ours and ours[1] != "total":
        raise MolscatterError(f"it holds a {ours[1]} density; only a total SCF density is imported")
    blur = re.match(r".*blurred\sby\s(\d+\.\d+)\sangstrom", text)
    volume = Volume(
        content["data"] / BOHR**3,
        content["origin"],
        content["spacing"],
        float(blur[1] if blur else 0),
        is_fine=bool(blur and text.startswith(", from the fine fit", blur.end())),
    )
    molecule = Molecule(content["atoms"].numbers, content["atoms"].positions)
    return Draft(molecule, has_all_atoms=True, volume=volume)
