"""What Python callers may pass for a molecule."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from ase import Atoms

from molscatter.density import Density
from molscatter.errors import MolscatterError
from molscatter.molecules.geometry import check_geometry
from molscatter.molecules.molecule import Molecule

if TYPE_CHECKING:
    from rdkit.Chem import Mol

type MoleculeLike = Atoms | Molecule | str | Mol


def is_single(given: object) -> bool:
    """Whether `given` is one molecule rather than a collection of them."""
    return isinstance(given, Atoms | str) or not isinstance(given, Iterable)


def as_molecules(given: Any, *checks: Callable[[Molecule], object]) -> list[Molecule]:
    """One molecule or many, converted and checked. An error names the molecule by its number."""
    molecules = []
    for number, item in enumerate([given] if is_single(given) else given, start=1):
        with numbered(number):
            molecule = as_molecule(item)
            for check in (check_geometry, *checks):
                check(molecule)
        molecules.append(molecule)
    return molecules


@contextmanager
def numbered(number: int) -> Iterator[None]:
    """Adds a molecule's place, from 1, to an error's message."""
    try:
        yield
    except MolscatterError as error:
        raise MolscatterError(f"molecule {number}: {error}") from None


def as_molecule(item: Any) -> Molecule:
    """SMILES, and an RDKit molecule without a 3D conformer, get the geometry that a file would."""
    if isinstance(item, Molecule):
        return item
    if isinstance(item, Atoms):
        return Molecule.from_atoms(item)
    if isinstance(item, Density):
        charge = round(-item.electrons("deformation"))
        return Molecule(item.numbers, item.positions, charge=charge, density=item)

    from molscatter.chem.readers import from_rdkit, from_smiles

    if isinstance(item, str):
        return from_smiles(item)
    if hasattr(item, "GetAtoms"):  # asked in this way so as not to import RDKit
        return from_rdkit(item)
    raise MolscatterError(
        f"expected ase.Atoms, SMILES or an RDKit molecule, not {type(item).__name__}"
    )
