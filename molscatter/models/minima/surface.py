"""An energy surface that takes many molecules in one call."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from molscatter.errors import MolscatterError
from molscatter.models.arrays import Floats
from molscatter.molecules.molecule import Molecule

type Surface = Callable[[Sequence[Molecule]], tuple[Floats, list[Floats]]]
"""Gives the energies in kcal/mol, and each molecule's forces (atoms, 3) in kcal/mol/Å."""

BATCH_ATOMS = 5000  # in step at a time; a call's fixed cost is then a hundredth of it


class Point(NamedTuple):
    """A molecule with its energy and forces."""

    molecule: Molecule
    energy: float
    forces: Floats


def evaluate(surface: Surface, molecules: Sequence[Molecule]) -> list[Point | MolscatterError]:
    """A calculation that fails costs only its own molecule."""
    try:
        energies, forces = surface(molecules) if molecules else ((), ())
    except MolscatterError as error:
        if len(molecules) == 1:
            return [error]
        half = len(molecules) // 2
        return evaluate(surface, molecules[:half]) + evaluate(surface, molecules[half:])
    return [
        Point(molecule, float(energy), np.asarray(force, float))
        if np.isfinite(energy + force.sum())
        else MolscatterError("its energy is not finite; check the geometry")
        for molecule, energy, force in zip(molecules, energies, forces, strict=True)
    ]
