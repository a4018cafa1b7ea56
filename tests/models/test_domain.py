"""An answer is in the model's domain, or says that it is not."""

import warnings

import ase.io
import numpy as np
import pytest
from ase import Atoms
from ase.build import molecule
from ase.calculators.calculator import PropertyNotImplementedError

from molscatter import Calculator, MolscatterError, UnfamiliarWarning, fit
from molscatter.models.geometries import are_displaced
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.units import KCAL_PER_EV
from tests.samples import NAMES, dataset, displaced, morse


@pytest.fixture(scope="module")
def model():
    return fit(*dataset(4), target="atomization_energy", model="ridge")


@pytest.fixture(scope="module")
def of_minima():
    minima = [molecule(name) for name in NAMES]
    return fit(minima, [morse(atoms)[0] for atoms in minima], model="ridge", smiles=False)


def crushed_benzene():
    atoms = molecule("C6H6")
    atoms.positions *= 0.8
    return atoms


@pytest.mark.parametrize("name", ["kernel", "ridge"])
def test_intervals_cover_nine_in_ten(name):
    """On new geometries of molecules like those that were held out."""
    structures, energies = dataset(6)
    names = np.array([atoms.info["name"].partition("-")[0] for atoms in structures])
    inside = []
    for fold in range(4):
        tested = np.isin(names, NAMES[fold::4])
        fitted = fit(np.array(structures, object)[~tested], energies[~tested], model=name)
        rows = [r for r in np.flatnonzero(tested) if fitted.composition.covers(structures[r])]
        found = fitted.assess([structures[row] for row in rows])
        inside += list(np.abs(found.value - energies[rows]) < found.half_width)
    assert 0.8 < np.mean(inside) < 0.97


def test_predict_warns_where_assess_flags(model):
    found = model.assess([molecule("C6H6"), crushed_benzene()])
    assert found.unfamiliar.tolist() == [False, True]
    assert found.half_width[1] > 1.5 * found.half_width[0]
    with warnings.catch_warnings(action="error"):
        model.predict(molecule("C6H6"))
    with pytest.warns(UnfamiliarWarning, match="molecule 2: it is unlike the training set"):
        model.predict([molecule("C6H6"), crushed_benzene()])


@pytest.mark.parametrize(
    ("atoms", "message"),
    [
        (molecule("CH3SH"), "molecule 2: the model never saw S; it was trained on H, C, N, O"),
        (molecule("H2O", info={"charge": 1}), r"never saw charge \+1"),
        (molecule("H2O", info={"total_charge": -1}), "never saw charge -1"),
        (molecule("H2O", charges=[-2, 0, 0]), "never saw charge -2"),
        (molecule("C2H4", info={"mult": 5}), "never saw charge 0 with multiplicity 5"),
        (molecule("C2H4", info={"spin": 4}), "never saw charge 0 with multiplicity 5"),
        (molecule("C2H4", magmoms=[2, 2, 0, 0, 0, 0]), "never saw charge 0 with multiplicity 5"),
        (molecule("C2H6")[:-1], "never saw charge 0 as a radical"),
        ("CC[CH2]", "never saw charge 0 as a radical"),
    ],
)
def test_what_the_model_never_saw_is_refused(model, atoms, message):
    with pytest.raises(MolscatterError, match=message):
        model.predict([molecule("H2O"), atoms])


def test_one_radical_in_the_training_set_does_not_vouch_for_others():
    structures, energies = dataset(1)
    methyl = displaced("CH3", 0)
    fitted = fit([*structures, methyl], [*energies, morse(methyl)[0]], model="ridge")
    with pytest.warns(UnfamiliarWarning, match="as a radical in fewer than 5 molecules"):
        fitted.predict(methyl)


def test_a_free_atoms_atomization_energy_is_zero(model):
    found = model.assess([Atoms("C"), molecule("N"), "[H]", "[Cl]"])
    assert not np.any([found.value, found.half_width, found.unfamiliar])
    atom = Atoms("O", calculator=Calculator(model))
    assert atom.get_potential_energy() == 0 and not atom.get_forces().any()
    for excited in ({"charge": 1}, {"multiplicity": 5}):
        with pytest.raises(MolscatterError, match="never saw"):
            model.predict(Atoms("C", info=excited))


def test_displaced_geometries_are_told_from_minima():
    minima = [Molecule.from_atoms(molecule(name)) for name in NAMES]
    frames = [Molecule.from_atoms(displaced("H2O", seed, 0.02)) for seed in range(10)]
    assert are_displaced(frames) and not are_displaced(minima * 2)


def test_a_model_of_minima_gives_energies_but_no_forces(of_minima, tmp_path):
    atoms = molecule("CH3OH", calculator=Calculator(of_minima))
    assert atoms.get_potential_energy() * KCAL_PER_EV == pytest.approx(of_minima.predict(atoms))
    with pytest.raises(PropertyNotImplementedError, match="trained on minima alone"):
        atoms.get_forces()
    ase.io.write(tmp_path / "methanol.traj", atoms)
    assert set(ase.io.read(tmp_path / "methanol.traj").calc.results) == {"energy", "free_energy"}


def test_smiles_are_flagged_by_a_model_that_did_not_learn_them(of_minima):
    with pytest.warns(UnfamiliarWarning, match="built from its bonds"):
        of_minima.predict("CO")


def test_the_calculator_keeps_its_uncertainty_and_warns_once(model, tmp_path):
    atoms = molecule("C6H6", calculator=Calculator(model))
    atoms.get_forces()
    results = atoms.calc.results
    assert results["uncertainty"] * KCAL_PER_EV == pytest.approx(model.assess(atoms).half_width)
    assert not results["unfamiliar"] and results["atom_novelty"].shape == (12,)
    for name in ("a.extxyz", "a.traj", "a.db"):
        ase.io.write(tmp_path / name, atoms)
    with pytest.warns(UnfamiliarWarning, match="left the model's domain") as caught:
        for _ in range(3):
            atoms.positions *= 0.8 if atoms.get_distance(0, 1) > 1.3 else 0.99
            atoms.get_forces()
    assert len(caught) == 1 and atoms.calc.results["unfamiliar"]
    assert caught[0].filename == __file__


def test_the_calculator_reads_charge_and_spin_wherever_they_are_stated(model):
    atoms = molecule("H2O", calculator=Calculator(model))
    assert atoms.get_potential_energy() < 0
    atoms.info["charge"] = -1
    with pytest.raises(MolscatterError, match="never saw charge -1"):
        atoms.get_potential_energy()
    atoms = molecule("H2O", calculator=Calculator(model))
    atoms.get_potential_energy()
    atoms.calc.set(charge=2)
    with pytest.raises(MolscatterError, match=r"never saw charge \+2"):
        atoms.get_potential_energy()
    with pytest.raises(MolscatterError, match="never saw charge -1"):
        Calculator(model, charge=-1).get_potential_energy(molecule("H2O"))
    with pytest.raises(MolscatterError, match="no option 'chrage'"):
        Calculator(model, chrage=-1)
