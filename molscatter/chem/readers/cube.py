"""Gaussian cube files: a molecule, and values on a grid."""

import io
import re
from collections.abc import Iterable, Iterator

import numpy as np
from ase.io import cube
from ase.units import Bohr

from molscatter.chem.readers.records import Draft, Entry, Volume
from molscatter.errors import MolscatterError
from molscatter.molecules.molecule import Molecule


def read_cube(lines: Iterable[str]) -> Iterator[Entry]:
    if (text := "".join(lines)).strip():
        yield Entry("", "", lambda: _parse(text))


def _parse(text: str) -> Draft:
    try:
        content = cube.read_cube(io.StringIO(text))
    except (ValueError, IndexError) as error:
        raise MolscatterError(
            f"it is not a whole cube file with lengths in bohr ({str(error)[:100]})"
        ) from None
    if not np.isfinite(content["data"]).all():
        raise MolscatterError("its grid holds a NaN or an infinite value")
    if (ours := re.match(r"molscatter:\s(\w+)\sdensity", text)) and ours[1] != "total":
        raise MolscatterError(f"it holds a {ours[1]} density; only a total SCF density is imported")
    blur = re.match(r".*blurred\sby\s(\d+\.\d+)\sangstrom", text)
    volume = Volume(
        content["data"] / Bohr**3,
        content["origin"],
        content["spacing"],
        float(blur[1] if blur else 0),
    )
    molecule = Molecule(content["atoms"].numbers, content["atoms"].positions)
    return Draft(molecule, is_vouched_for=True, volume=volume)
