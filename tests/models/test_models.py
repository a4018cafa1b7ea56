"""What holds for every kind of model."""

from functools import cache

import numpy as np
import pytest
from ase import Atoms, units
from ase.build import molecule
from ase.calculators.fd import calculate_numerical_forces

from molscatter import Calculator, MolscatterError, fit, load_model
from molscatter.models.potential.regressor import Neural
from molscatter.models.registry import MODELS
from tests.samples import dataset, displaced, morse

pytestmark = pytest.mark.filterwarnings("ignore::molscatter.UnfamiliarWarning")

KINDS = [*((name, "readout") for name in MODELS if name != "laplacian"), ("ridge", "kymatio-qm7")]
each_kind = pytest.mark.parametrize("kind", KINDS, ids="-".join)


def quick_fit(name, preset, structures, values, epochs=6, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Neural, "_epochs", lambda self, count: epochs)
        return fit(structures, values, model=name, preset=preset, **options)


@cache
def trained(name, preset):
    return quick_fit(name, preset, *dataset(3 if preset == "readout" else 1))


@each_kind
def test_it_beats_the_composition_on_new_geometries(kind):
    structures, energies = dataset(1, seed=500)
    model = trained(*kind)
    counts = model.composition.columns(structures)
    plain = np.abs(counts @ np.linalg.lstsq(counts, energies)[0] - energies).mean()
    assert np.abs(model.predict(structures) - energies).mean() < 0.35 * plain


@each_kind
def test_distant_molecules_get_the_sum_of_their_energies(kind):
    first, second = molecule("CH3CHO"), molecule("NH3")
    second.translate([30, 0, 5])
    both, *parts = trained(*kind).predict([first + second, first, second])
    assert both == pytest.approx(sum(parts), abs=5e-3)


@each_kind
def test_forces_agree_with_finite_differences(kind):
    atoms = displaced("H2CO", 7)
    atoms.calc = Calculator(trained(*kind))
    forces = atoms.get_forces()
    error = np.abs(forces - calculate_numerical_forces(atoms, 1e-5)).max()
    assert error < 1e-4 * np.abs(forces).max()
    in_kcal = atoms.get_potential_energy() / (units.kcal / units.mol)
    assert in_kcal == pytest.approx(trained(*kind).predict([atoms])[0], abs=0.05)


@each_kind
def test_a_saved_model_gives_the_same_answers(kind, tmp_path):
    path = tmp_path / "model"
    trained(*kind).save(path)
    structures = [molecule("CH3OH"), molecule("HCN"), "CCO"]
    np.testing.assert_array_equal(
        load_model(path).assess(structures), trained(*kind).assess(structures)
    )


def test_an_intensive_property_does_not_grow_with_the_molecule():
    structures, energies = dataset(1)
    sizes = np.array([len(s) for s in structures])
    model = fit(structures, energies / sizes, target="gap")
    one, other = molecule("CH3OH"), molecule("CH3OH")
    other.translate([20, 0, 0])
    assert model.predict([one + other]) == pytest.approx(model.predict([one]), abs=1e-3)
    with pytest.raises(MolscatterError, match="not known to be a molecule's energy"):
        Calculator(model)


@pytest.mark.parametrize("name", ["neural", "kernel", "ridge", "multilinear"])
def test_forces_in_training_improve_forces(name):
    structures = [displaced("H2CO", seed, 0.06) for seed in range(20)]
    energies, forces = zip(*map(morse, structures), strict=True)
    new = [displaced("H2CO", seed, 0.04) for seed in range(50, 55)]

    def force_error(given):
        model = quick_fit(name, "readout", structures, energies, forces=given, epochs=80)
        found = [Calculator(model).get_forces(atoms) / (units.kcal / units.mol) for atoms in new]
        return np.mean(np.abs(np.array(found) - [morse(atoms)[1] for atoms in new]))

    assert force_error(forces) < 0.5 * force_error(None)


@pytest.mark.parametrize("preset", ["coulomb", "coulomb-random"])
def test_coulomb_matrices_learn_with_the_laplacian_kernel(preset, tmp_path):
    fit(*dataset(4), preset=preset).save(tmp_path / "model")
    model, (structures, energies) = load_model(tmp_path / "model"), dataset(1, seed=500)
    counts = model.composition.columns(structures)
    plain = np.abs(counts @ np.linalg.lstsq(counts, energies)[0] - energies).mean()
    assert np.abs(model.predict(structures) - energies).mean() < 0.5 * plain
    with pytest.raises(
        MolscatterError, match=r"30 atoms, and these Coulomb matrices have \d+ rows"
    ):
        model.predict([Atoms("C30", [[1.3 * k, 0, 0] for k in range(30)])])
