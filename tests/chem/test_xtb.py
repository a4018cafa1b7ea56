from dataclasses import replace

import numpy as np
import pytest
from ase.build import molecule as g2
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from tblite.ase import TBLite
from tblite.interface import Calculator

from molscatter.chem.methods.computing import compute_free_atoms, compute_labels
from molscatter.chem.xtb import XTB
from molscatter.errors import MolscatterError
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.units import KCAL_PER_EV

ATOMS = compute_free_atoms(XTB(), [1, 6, 7, 8])


def named(name, **fields):
    atoms = g2(name)
    return Molecule(atoms.numbers, atoms.positions, **fields)


def computed(molecule):
    return compute_labels(XTB(), [molecule], free_atoms=ATOMS, forces=True)[0]


@pytest.mark.parametrize(("charge", "multiplicity"), [(0, 1), (1, 2), (-1, 2), (0, 3)])
def test_it_matches_tblites_own_calculator_and_prints_nothing(charge, multiplicity, capfd):
    ours = computed(named("CH3OH", charge=charge, multiplicity=multiplicity))
    assert capfd.readouterr() == ("", "")
    atoms = g2("CH3OH")
    atoms.calc = TBLite(charge=charge, multiplicity=multiplicity, accuracy=0.01, verbosity=0)
    energy = atoms.get_potential_energy() * KCAL_PER_EV
    assert ours.values["total_energy"] == pytest.approx(energy, abs=1e-3)
    assert ours.forces == pytest.approx(atoms.get_forces() * KCAL_PER_EV, abs=1e-2)


@given(st.integers(0, 2**32 - 1), st.integers(-1, 1))
def test_forces_are_the_slope_of_the_energy(seed, charge):
    rng, start = np.random.default_rng(seed), named("CH3CHO", charge=charge)
    start = replace(start, positions=start.positions + rng.normal(0, 0.05, (7, 3)))
    step = rng.normal(0, 1e-4, (7, 3)).round(8)
    ahead, behind = (computed(replace(start, positions=start.positions + s)) for s in (step, -step))
    fall = (behind.values["atomization_energy"] - ahead.values["atomization_energy"]) / 2
    assert np.sum(computed(start).forces * step) == pytest.approx(fall, abs=1e-6)


@given(st.integers(0, 2**32 - 1))
def test_an_ions_values_ignore_its_pose(seed):
    ion = named("H2O", charge=1)
    posed = replace(ion, positions=Rotation.random(rng=seed).apply(ion.positions) + seed % 100)
    assert computed(posed).values == pytest.approx(computed(ion).values, abs=1e-4)


def test_every_free_atom_is_its_own_reference():
    atoms = compute_free_atoms(XTB(), range(1, 87))
    lone = [Molecule([number], [1, 2, 3]) for number in range(1, 87)]
    labels = compute_labels(XTB(), [*lone, replace(lone[5], multiplicity=3)], free_atoms=atoms)
    assert [each.values["atomization_energy"] for each in labels] == pytest.approx(
        [0] * 87, abs=1e-6
    )


@pytest.mark.parametrize(
    ("numbers", "charge", "multiplicity", "cause"),
    [
        ([1, 92], 0, 0, "it holds U"),
        ([1, 1], 0, 2, "multiplicity 2 is impossible"),
        ([1, 1], -4, 0, "cannot hold"),
        ([3, 1], 0, 5, "cannot hold"),
        ([3, 1], 3, 0, "charge and spin"),
        ([64, 8], 0, 9, "no spin can be stated"),
    ],
)
def test_a_state_that_it_cannot_represent_gets_no_number(numbers, charge, multiplicity, cause):
    result = computed(Molecule(numbers, [[0, 0, 0], [0, 0, 1.5]], charge, multiplicity))
    assert isinstance(result, MolscatterError)
    assert cause in str(result)


def test_an_unconverged_energy_is_never_returned(monkeypatch, capfd):
    singlepoint = Calculator.singlepoint

    def hurried(calculator, *arguments):
        calculator.set("max-iter", 2)
        return singlepoint(calculator, *arguments)

    monkeypatch.setattr(Calculator, "singlepoint", hurried)
    assert "did not converge" in str(computed(named("CH3OH")))
    assert capfd.readouterr() == ("", "")
