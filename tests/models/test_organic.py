"""The shipped model, and training that starts from it."""

import csv
import io
from dataclasses import replace
from functools import cache
from itertools import combinations_with_replacement

import numpy as np
import pytest
from ase import Atoms
from ase.build import molecule
from ase.calculators.fd import calculate_numerical_forces

from molscatter import Calculator, MolscatterError, fit, load_model
from molscatter.chem.readers import from_smiles
from molscatter.models import Neural
from molscatter.models.file import ORGANIC_PATH
from molscatter.models.training import rival, start
from molscatter.models.training.blueprint import WrongLabel, blended, fit_model
from molscatter.molecules.bonds import BONDING_RADII
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.quantity import Quantity
from molscatter.molecules.units import DEBYE_PER_E_ANGSTROM
from molscatter.steps.train import train
from molscatter.storage.store import Store
from tests.samples import NAMES, dataset, displaced

pytestmark = pytest.mark.usefixtures("with_organic")

SMILES = ["CC", "CCC", "CO", "CCO", "COC", "CN", "CCN", "CNC", "C=C", "CC=C", "C#C", "CC#N", "C=O"]
SMILES += ["CC=O", "OC=O", "NC=O", "OO", "NN", "C1CC1", "CC(C)O"]


@cache
def organic():
    return load_model("organic")


def another_theory(structures):
    """`organic`, with other energies for the atoms and slightly other bonds."""
    molecules = [Molecule(each.numbers, each.positions) for each in structures]
    energies, forces = organic().surface(molecules)
    shifts = [0.8 * each.numbers.sum() for each in structures]
    return 1.01 * energies + shifts, [1.01 * own for own in forces]


def test_it_is_small_and_knows_the_atomization_energies_of_experiment():
    # Without zero-point energy, from the W4 benchmark.
    known = {"H2O": -233.0, "CH4": -420.4, "NH3": -298.0, "CO2": -390.1, "CH3CH2OH": -811.2}
    found = organic().assess([molecule(name) for name in known])
    assert found.value == pytest.approx(list(known.values()), abs=6)
    assert ORGANIC_PATH.stat().st_size < 10e6


def test_every_pair_of_its_elements_repels_with_no_hole():
    for pair in combinations_with_replacement(organic().composition.elements, 2):
        lengths = np.linspace(0.15, 0.65, 8) * BONDING_RADII[list(pair)].sum()
        dimers = [Molecule(pair, [[0, 0, 0], [0, 0, length]]) for length in lengths]
        assert (np.diff(organic().predictor.function.of_molecules(dimers)) < 0).all(), pair


def test_the_calculator_gives_a_dipole_and_free_atoms():
    water = molecule("H2O")
    water.calc = Calculator("organic")
    dipole = water.get_dipole_moment() * DEBYE_PER_E_ANGSTROM
    assert dipole == pytest.approx([0, 0, -1.9], abs=0.3)
    atoms = Atoms("CO", [[0, 0, 0], [0, 0, 20]])
    assert organic().assess(atoms).value == pytest.approx(0, abs=1e-4)


def test_smiles_are_relaxed_and_given_coordinates_are_not():
    built = from_smiles("OCCO").to_atoms()
    assert organic().assess("OCCO").value < organic().assess(built).value - 0.1
    assert organic().assess("C(O)CO").value == pytest.approx(
        organic().assess("OCCO").value, abs=0.05
    )


def test_the_command_line_knows_it_by_name_and_it_refuses_what_it_never_saw(cli):
    smiles = ["--smiles", "CCO", "--smiles", "[CH3]", "--smiles", "C[SeH]"]
    done = cli("predict", "organic", *smiles)
    ethanol, radical, selenol = csv.DictReader(io.StringIO(done.stdout))
    assert float(ethanol["lower"]) < float(ethanol["prediction"]) == pytest.approx(-811, abs=6)
    assert ethanol["note"].endswith("(mmff94); relaxed to its lowest conformer")
    assert "radical" in radical["error"] and "Se" in selenol["error"] and done.returncode == 3


@pytest.mark.parametrize("model", ["kernel", "pls", "sparse"])
def test_training_starts_from_it_and_the_file_holds_all_it_needs(model, tmp_path, monkeypatch):
    (structures, _), (new, _) = dataset(1), dataset(1, seed=500)
    labels, reference = another_theory(structures)[0], another_theory(new)[0]
    fit(structures, labels, model=model).save(tmp_path / "model")
    alone = fit(structures, labels, model=model, from_scratch=True)
    monkeypatch.setattr("molscatter.models.file.ORGANIC_PATH", tmp_path / "gone")
    errors = [
        np.abs(each.assess(new).value - reference).mean()
        for each in (load_model(tmp_path / "model"), alone)
    ]
    assert errors[0] < 0.2 * errors[1]


def test_labels_that_it_does_not_explain_or_cover_are_learned_alone():
    structures, _ = dataset(2)
    by_composition = [-10.0 * atoms.numbers.sum() for atoms in structures]
    assert fit(structures, by_composition).base is None
    assert fit(*dataset(2), model="kernel").base is None
    radicals = [displaced("CH3", seed) for seed in range(6)]
    assert fit(radicals, np.arange(6.0) - 300).base is None
    with pytest.raises(MolscatterError, match="both start from another and be from scratch"):
        fit(radicals, np.arange(6.0) - 300, start="organic", from_scratch=True)


def test_a_network_with_forces_is_fine_tuned_and_keeps_its_dipole(monkeypatch):
    monkeypatch.setattr(Neural, "_epochs", lambda self, frames: 25)
    frames = [displaced("CH3OH", seed) for seed in range(16)]
    energies, forces = another_theory(frames)
    model = fit(frames[1:], energies[1:], forces=forces[1:])
    assert model.base is None and len(model.predictor.descriptor.elements) == 12
    found = model.surface([Molecule.from_atoms(frames[0])])[1][0]
    assert np.abs(found - forces[0]).mean() < 0.1 * np.abs(forces[0]).mean()
    dipoles = [Calculator(each).get_dipole_moment(frames[0]) for each in (model, organic())]
    assert dipoles[0] == pytest.approx(dipoles[1], abs=0.05)


@pytest.mark.parametrize("is_relaxed", [True, False])
def test_labels_of_smiles_are_learned_at_the_geometries_that_they_belong_to(is_relaxed, tmp_path):
    built = [from_smiles(smiles) for smiles in SMILES]
    labels = organic().assess(built if is_relaxed else [m.to_atoms() for m in built]).value
    labels += np.random.default_rng(0).normal(0, 0.02, len(labels))
    for each, label in zip(built, labels, strict=True):
        each.properties["atomization_energy"] = label
    store = Store(tmp_path / "store")
    store.add(built, quantities={"atomization_energy": Quantity("kcal/mol", is_energy=True)})
    result = train(store, folds=2)
    model = load_model(result.model_path)
    assert model.geometries.relax_built == is_relaxed
    assert result.record.started_from == "organic" and result.record.scratch_mae > 1
    assert np.abs(model.assess(SMILES).value - labels).mean() < 0.1


def test_by_default_few_labels_are_learned_on_its_invariants_and_that_beats_the_read_outs():
    structures, new = dataset(2)[0], dataset(1, seed=500)[0]
    labels, expected = another_theory(structures)[0], another_theory(new)[0]
    default, kernel = (fit(structures, labels, model=name) for name in (None, "kernel"))
    assert (default.predictor.model, kernel.predictor.model) == ("transfer", "kernel")
    errors = [np.abs(model.assess(new).value - expected).mean() for model in (default, kernel)]
    assert errors[0] < errors[1]


def test_many_minima_get_a_blend_with_the_kernel_which_a_refit_repeats(tmp_path, monkeypatch):
    monkeypatch.setattr(start, "FEWEST_FOR_SHARE", 0)
    choices = []

    def recorded(*arguments):
        choices.append(start.fit_best(*arguments))
        return choices[-1]

    monkeypatch.setattr(rival, "fit_best", recorded)
    minima = [molecule(name) for name in NAMES]
    labels = 0.5 * another_theory(minima)[0]
    fit(minima, labels, smiles=False).save(tmp_path / "model")
    model, new = load_model(tmp_path / "model"), [displaced("CH3OH", seed, 0.01) for seed in (0, 1)]
    share = model.base.share
    assert 0 < share < 1

    refitted = fit_model(choices[0].blueprint, choices[0].data).model
    kernel = fit(minima, labels, smiles=False, from_scratch=True)
    whole = replace(choices[0].blueprint, base=replace(model.base, share=1.0))
    transfer = fit_model(whole, choices[0].data).model
    expected = share * transfer.assess(new).value + (1 - share) * kernel.assess(new).value
    for blend in (model, refitted):
        assert blend.assess(new).value == pytest.approx(expected, abs=1e-3)

    first, both, second = (WrongLabel(row, 0.0, 1.0) for row in range(3))
    halves = (
        choices[0].fitted._replace(model=half, wrong_labels=dropped)
        for half, dropped in ((transfer, [first, both]), (kernel, [both, second]))
    )
    assert blended(*halves, choices[0].data, model.base).wrong_labels == [both]


def test_a_share_of_it_keeps_its_whole_forces_and_survives_saving(tmp_path, monkeypatch):
    monkeypatch.setattr("molscatter.models.training.start.FEWEST_FOR_SHARE", 0)
    minima = [molecule(name) for name in NAMES]
    fit(minima, 0.5 * another_theory(minima)[0], model="kernel", smiles=False).save(
        tmp_path / "model"
    )
    model, probe = load_model(tmp_path / "model"), displaced("CH3OH", 0, 0.01)
    assert model.base.share == pytest.approx(0.5, abs=0.051) and model.mae < 1
    probe.calc = Calculator(model)
    forces = probe.get_forces()
    assert forces == pytest.approx(Calculator("organic").get_forces(probe), abs=1e-6)
    numerical = calculate_numerical_forces(probe, 1e-4, force_consistent=True)
    assert forces == pytest.approx(numerical, abs=1e-4)


def test_a_model_of_minima_answers_smiles_at_its_own_minima():
    minima = [molecule(name) for name in NAMES]
    model = fit(minima, another_theory(minima)[0])
    assert model.from_smiles.geometries.relax_built
    assert model.assess("CCO").value == pytest.approx(
        model.assess(molecule("CH3CH2OH")).value, abs=1
    )
