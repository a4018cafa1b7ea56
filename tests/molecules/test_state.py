import numpy as np
import pytest
from ase.build import molecule as g2
from hypothesis import given
from hypothesis import strategies as st

from molscatter.errors import MolscatterError
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.state import state_of


def water(**info):
    atoms = g2("H2O")
    atoms.info = info
    return atoms


@pytest.mark.parametrize(
    ("info", "state"),
    [
        ({}, (0, 0)),
        ({"total_charge": np.int64(1), "mult": 2}, (1, 2)),
        ({"Charge": "-1", "spin": 1}, (-1, 2)),
        ({"charge": 1.0, "spin": 0.5}, (1, 2)),
        ({"total_spin": 1}, (0, 1)),
        ({"spin": 1, "multiplicity": 3}, (0, 3)),
        ({"uhf": 2, "chrg": 0}, (0, 3)),
        ({"q": -2, "S": 1}, (-2, 3)),
        ({"q": 1.0, "S": 45.1}, (0, 0)),
    ],
)
def test_keys(info, state):
    assert state_of(water(**info)) == state


def test_sums_over_atoms_and_a_calculators_arguments():
    atoms = water()
    assert state_of(atoms, {"charge": -1}) == (-1, 0)
    atoms.set_initial_charges([0.34, 0.33, 0.32])
    atoms.set_initial_magnetic_moments([[0, 0.6, -0.8], [0, 0, 0], [0, 0, 0]])
    assert state_of(atoms) == (1, 2)
    assert state_of(g2("O2")) == (0, 3)
    with pytest.raises(MolscatterError, match="charge is -1, but the sum of the atoms' charges"):
        state_of(atoms, {"charge": -1})


@pytest.mark.parametrize(
    ("info", "cause"),
    [
        ({"charge": 1, "total_charge": 0}, "charge is 1, but total_charge is 0"),
        ({"spin": 0, "mult": 3}, "mult is 3, but spin is 0"),
        ({"multiplicity": 2}, "impossible with 10 electrons"),
        ({"multiplicity": 0}, "impossible"),
        ({"charge": 11}, "more than its nuclei have"),
        ({"charge": float("nan")}, "whole number"),
        ({"charge": [1, 2]}, "whole number"),
    ],
)
def test_contradictions_are_refused(info, cause):
    with pytest.raises(MolscatterError, match=cause):
        state_of(water(**info))


@given(st.integers(-3, 3), st.integers(0, 2), st.sampled_from(["mmff94", "as given"]))
def test_a_molecule_comes_back_from_atoms(charge, flips, geometry):
    atoms = water()
    multiplicity = 1 + charge % 2 + 2 * flips
    before = Molecule(atoms.numbers, atoms.positions, charge, multiplicity, "w", "O", geometry)
    after = Molecule.from_atoms(before.to_atoms())
    assert (after.id, after.name, after.smiles, after.geometry) == (before.id, "w", "O", geometry)
    assert state_of(after) == (charge, multiplicity)
