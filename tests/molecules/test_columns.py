"""What a column is, settled for `Atoms`. The readers' tests do the same for files."""

import numpy as np
import pytest
from ase import Atoms, units
from ase.build import molecule as g2
from ase.calculators.emt import EMT
from ase.calculators.singlepoint import SinglePointCalculator
from ase.data.g2_1 import data as g2_data

from molscatter.errors import MolscatterError
from molscatter.molecules import units as ours
from molscatter.molecules.atomization import Size, judge_size
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.quantity import Quantity
from molscatter.molecules.tally import labelled_molecules

FORCES = np.arange(9.0).reshape(3, 3)


def test_the_constants_are_ases():
    per_mole = units.mol / units.kcal
    assert (per_mole, units.Hartree, units.Bohr) == (
        ours.KCAL_PER_EV,
        ours.EV_PER_HARTREE,
        ours.BOHR,
    )
    assert pytest.approx(units.kB * per_mole, rel=1e-15) == ours.BOLTZMANN


def test_each_energy_gets_its_own_forces():
    atoms = g2("H2O")
    atoms.info = {"REF_energy": 2.0, "dispersion_energy": 1.0, "gap": 7, "ok": True, "tag": "x"}
    atoms.arrays["REF_forces"] = 2 * FORCES
    atoms.calc = SinglePointCalculator(atoms, energy=1.0, forces=FORCES)
    (molecule,), quantities = labelled_molecules([atoms])
    assert quantities == {
        "REF_energy": Quantity("kcal/mol", is_energy=True, forces="REF_forces"),
        "energy": Quantity("kcal/mol", is_energy=True, forces="forces"),
        "dispersion_energy": Quantity(),
        "gap": Quantity(),
    }
    assert molecule.properties["REF_energy"] == pytest.approx(46.121096)
    assert molecule.forces["REF_forces"] == pytest.approx(FORCES * 46.121096)


def test_results_for_another_geometry_are_not_taken():
    atoms = g2("H2O")
    atoms.calc = EMT()
    atoms.get_forces()
    assert "energy" in Molecule.from_atoms(atoms).properties
    atoms.rattle()
    moved = Molecule.from_atoms(atoms)
    assert (moved.properties, moved.forces) == ({}, {})


def atomization_energies():
    """Of the G2-1 molecules, from their measured heats of formation at 298 K."""
    for name, entry in g2_data.items():
        atoms = g2(name)
        free = sum(g2_data[symbol]["enthalpy"] for symbol in atoms.symbols)
        yield Molecule.from_atoms(atoms), entry["enthalpy"] - free


def test_every_real_atomization_energy_passes():
    for molecule, value in atomization_energies():
        assert judge_size(molecule, value) is Size.PLAUSIBLE
        assert judge_size(molecule, -value) in (Size.PLAUSIBLE, Size.REVERSED)


@pytest.mark.parametrize(
    ("atoms", "charge", "value"),
    [
        (g2("H2O"), 1, 59),
        (g2("CH4"), 2, 450),
        (Atoms("Li"), 1, 124),
        (g2("OH"), -1, -326.7),
        (Atoms("H2", [[0, 0, 0], [0, 0, 3]]), 0, -0.5),
        (Atoms("H2", [[0, 0, 0], [0, 0, 0.41]]), 0, 3),
        (Atoms("N2", [[0, 0, 0], [0, 0, 3]]), 0, 500),
        (Atoms("Ar2", [[0, 0, 0], [0, 0, 3.8]]), 0, -0.28),
        (g2("CH4"), 0, 0),
    ],
)
def test_ions_and_distorted_geometries_pass(atoms, charge, value):
    assert judge_size(Molecule(atoms.numbers, atoms.positions, charge), value) is Size.PLAUSIBLE


@pytest.mark.parametrize("value", [-35.1, 35.1, -1.29, -3389, 3389, -97300, -4219])
def test_other_units_and_total_energies_are_refused(value):
    ethanol = g2("CH3CH2OH")
    ethanol.info["atomization_energy"] = value
    with pytest.raises(MolscatterError, match=r"molecule 1: atomization_energy is .* the size of"):
        labelled_molecules([ethanol])


def test_the_other_sign_is_kept_but_is_no_energy():
    ethanol = g2("CH3CH2OH")
    ethanol.info["atomization_energy"] = 810
    assert labelled_molecules([ethanol])[1] == {"atomization_energy": Quantity("kcal/mol")}
