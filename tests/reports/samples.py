"""Small stores with made-up values, which train in a moment."""

import numpy as np
from ase.collections import g2

from molscatter.molecules.molecule import Molecule
from molscatter.molecules.quantity import Quantity

ENERGY = "atomization_energy"
QUANTITIES = {ENERGY: Quantity("kcal/mol", is_energy=True)}


def labelled(atoms, name):
    apart = atoms.get_all_distances()
    values = {ENERGY: -50 * np.exp(-apart).sum(), "span": apart.max()}
    return Molecule(atoms.numbers, atoms.positions, name=name, properties=values)


def molecules(prefix):
    """The closed-shell molecules of C, H and O in the G2 set."""
    chosen = [atoms for atoms in g2 if {1, 6} <= {*atoms.numbers} <= {1, 6, 8}]
    closed = [atoms for atoms in chosen if atoms.numbers.sum() % 2 == 0]
    return [labelled(atoms, f"{prefix}{index}") for index, atoms in enumerate(closed)]
