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
from molscatter.output.files import check_output, replacing
from molscatter.output.seals import BLANK, is_sealed, seal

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
    """Write one density on a grid, in electrons/bohr³.

    Args:
        density: What to write.
        path: The file. An earlier cube is replaced if nobody has changed it.
        kind: One of `molscatter.density.KINDS`, or `LEARNED`.
        spacing: Of the grid, Å.
        force: Whether to replace any other file.
    """
    check_output(path, force=force, is_ours=is_sealed)
    values, lattice = rasterize(density, "total" if kind == LEARNED else kind, spacing)
    atoms = Atoms(density.numbers, density.positions, cell=spacing * np.array(lattice.shape))
    comment = f"{MARK} {kind} density in e/bohr^3, blurred by {BLUR * spacing:.6f} angstrom"
    comment += ", from the fine fit" * density.is_fine
    with replacing(path) as draft:
        with draft.open("w") as file:
            cube.write_cube(
                file,
                atoms,
                data=values * Bohr**3,
                origin=lattice.origin,
                comment=f"{comment}; sha256 {BLANK}",
            )
        seal(draft)


def export_cube(
    store: "Store",
    out: Path,
    *,
    molecule: str | None,
    source: str | None,
    kind: str,
    spacing: float,
    force: bool,
) -> None:
    """Write a stored density. Without `force`, only a cube from this very store is replaced."""
    store.receipts.check(out, force=force)
    density = stored_density(store, molecule, source=source, kind=kind)
    with store.receipts.replacing(out) as draft:
        write_cube(density, draft, kind=kind, spacing=spacing)


def stored_density(
    store: "Store", name: str | None, source: str | None, kind: str = "total"
) -> Density:
    """Of the molecule with that name or id; with neither, of the only one that has a density."""
    from molscatter.storage.densities import density_source, read_densities, with_density

    code = density_source(store.require_molecules(), source)
    ids = with_density(store, code)
    if kind not in KINDS:
        raise unknown("density", kind, KINDS)
    if kind == "spin" and not store.sources()[code].is_computed:
        raise MolscatterError("a density from a cube file has no spin density")
    names = store.column("name", ids)
    found = ids if name is None else ids[np.isin(ids, store.ids_named(name))]
    if name and len(found) > 1:
        listed = ", ".join(map(str, found[:10]))
        raise MolscatterError(f"{len(found)} molecules are named {name!r}; give one's id: {listed}")
    if len(found) != 1:
        cause = f"no molecule named {name!r} has a density" if name else "several have a density"
        raise MolscatterError(f"{cause}; name one with --molecule, such as {names[0]!r}")
    return next(read_densities(store, code, found))


def predict_cubes(
    model: DensityModel,
    records: Iterable[Record],
    remarks: Remarks,
    folder: Path,
    spacing: float,
    *,
    force: bool = False,
) -> Iterator[CubeRow]:
    """Each file is named by its record's place and name, so that no two collide."""
    check_spacing(spacing)
    for place, record in enumerate((record.checked(model.check) for record in records), 1):
        try:
            if record.molecule is None:
                raise MolscatterError(record.error)
            (density,) = model.predict([record.molecule])
            folder.mkdir(parents=True, exist_ok=True)
            path = folder / f"{place}-{re.sub(r'[^A-Za-z0-9_-]+', '_', record.name)[:60]}.cube"
            write_cube(density, path, kind=LEARNED, spacing=spacing, force=force)
        except MolscatterError as error:
            remarks.reject(record, str(error))
            yield CubeRow(record.name, error=str(error))
            continue
        remarks.accept(record)
        yield CubeRow(
            record.name, str(path), round(density.electrons(), 4), "; ".join(record.notes)
        )
    remarks.finish()
