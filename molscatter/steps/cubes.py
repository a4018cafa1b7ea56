"""Write densities as cube files: one from the store, or those that a model predicts."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from ase import Atoms
from ase.io import cube
from ase.units import Bohr

from molscatter.chem.readers import Record, Remarks
from molscatter.density import KINDS, Density
from molscatter.errors import MolscatterError, unknown
from molscatter.features.rasterizing import BLUR, check_spacing, rasterize
from molscatter.models.densities.model import DensityModel
from molscatter.output.files import replacing
from molscatter.steps.predict import admitted

if TYPE_CHECKING:
    from molscatter.storage.store import Store

MARK = "molscatter:"
LEARNED = "learned"  # a total density, marked so that it is never imported as a reference


class CubeRow(NamedTuple):
    name: str
    prediction: str = ""
    """The file."""
    electrons: float | None = None
    note: str = ""
    error: str = ""


def write_cube(
    density: Density, path: Path, kind: str, spacing: float, force: bool = False
) -> None:
    """An earlier cube of ours is replaced. Any other file needs `force`."""
    if not path.parent.is_dir():
        raise MolscatterError(f"cannot write {path}: there is no folder {path.parent}")
    if path.exists() and not (path.is_file() and (force or _is_ours(path))):
        raise MolscatterError(
            f"{path} exists and is not a cube of molscatter's; choose another name"
        )
    values, lattice = rasterize(density, "total" if kind == LEARNED else kind, spacing)
    atoms = Atoms(density.numbers, density.positions, cell=spacing * np.array(lattice.shape))
    comment = f"{MARK} {kind} density in e/bohr^3, blurred by {BLUR * spacing:.6f} angstrom"
    with replacing(path) as draft, draft.open("w") as file:
        cube.write_cube(file, atoms, values * Bohr**3, lattice.origin, comment)


def stored_density(
    store: "Store", name: str | None, source: str | None, kind: str = "total"
) -> Density:
    """Of the molecule with that name or id; with neither, of the only one that has a density."""
    from molscatter.storage.densities import density_source, read_densities, with_density

    ids = with_density(store, code := density_source(store.require_molecules(), source))
    if kind not in KINDS:
        raise unknown("density", kind, KINDS)
    if kind == "spin" and store.sources()[code]["kind"] != "dft":
        raise MolscatterError("a density from a cube file has no spin density")
    names = store.column("name", ids)
    found = ids if name is None else ids[(names == name) | (ids.astype(str) == name)]
    if name and len(found) > 1:
        listed = ", ".join(map(str, found[:10]))
        raise MolscatterError(f"{len(found)} molecules are named {name!r}; give one's id: {listed}")
    if len(found) != 1:
        cause = f"no molecule named {name!r} has a density" if name else "several have a density"
        raise MolscatterError(f"{cause}; name one with --molecule, such as {names[0]!r}")
    return next(read_densities(store, code, found))


def predict_cubes(
    model: DensityModel, records: Iterable[Record], remarks: Remarks, folder: Path, spacing: float
) -> Iterator[CubeRow]:
    """Each file is named by its record's place and name, so that no two collide."""
    check_spacing(spacing)
    for place, record in enumerate((admitted(model, record) for record in records), 1):
        try:
            if record.molecule is None:
                raise MolscatterError(record.error)
            (density,) = model.predict([record.molecule])
            folder.mkdir(parents=True, exist_ok=True)
            path = folder / f"{place}-{re.sub(r'[^A-Za-z0-9_-]+', '_', record.name)[:60]}.cube"
            write_cube(density, path, LEARNED, spacing)
        except MolscatterError as error:
            remarks.reject(record, str(error))
            yield CubeRow(record.name, error=str(error))
            continue
        remarks.accept(record)
        yield CubeRow(
            record.name, str(path), round(density.electrons(), 4), "; ".join(record.notes)
        )
    remarks.finish()


def _is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        return MARK.encode().startswith(file.read(len(MARK)))
