import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
from ase import Atoms, units
from ase.build import molecule
from ase.calculators.fd import calculate_numerical_forces

from molscatter import Calculator, MolscatterError, load_model
from molscatter.features.engine import compute_features
from molscatter.features.presets import PRESETS
from molscatter.models.atomwise.kernel.sums import SmallGram, add_gram
from molscatter.models.atomwise.neural.regressor import Neural
from molscatter.models.file import save_model
from molscatter.models.model import Target
from molscatter.models.registry import MODELS
from molscatter.models.training import Training
from tests.samples import dataset, displaced, morse

ENERGY = Target("energy", "kcal/mol", extensive=True)
KINDS = [*((name, "readout") for name in MODELS if name != "laplacian"), ("ridge", "kymatio-qm7")]
each_kind = pytest.mark.parametrize("kind", KINDS, ids="-".join)
FIXTURES = Path(__file__).parent / "format-1"


def fit(name, preset, structures, values, target=ENERGY, forces=(), epochs=25):
    descriptor = PRESETS[preset].for_elements(np.concatenate([s.numbers for s in structures]))
    matrix = None if name in ("kernel", "neural") else compute_features(descriptor, structures)
    rows = np.arange(len(values))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Neural, "_epochs", lambda self, count: epochs)
        job = Training(target, preset, descriptor, name, structures, values, rows, matrix, forces)
        return job.fit(rows)


@cache
def trained(name, preset):
    return fit(name, preset, *dataset(4 if preset == "readout" else 1))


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
    # The integrals' grid turns with the molecule, which their gradient leaves out.
    tolerance = 1e-4 if kind[1] == "readout" else 0.05
    forces = atoms.get_forces()
    assert (
        np.abs(forces - calculate_numerical_forces(atoms, 1e-4)).max()
        < tolerance * np.abs(forces).max()
    )
    in_kcal = atoms.get_potential_energy() / (units.kcal / units.mol)
    assert in_kcal == pytest.approx(trained(*kind).predict([atoms])[0], abs=0.05)


@each_kind
def test_a_saved_model_gives_the_same_answers(kind, tmp_path):
    save_model(trained(*kind), path := tmp_path / "model")
    structures = [molecule("CH3OH"), Atoms("H"), molecule("HCN")]
    np.testing.assert_array_equal(
        load_model(path).assess(structures), trained(*kind).assess(structures)
    )


@pytest.mark.parametrize("name", ["kernel", "ridge"])
def test_intervals_cover_nine_in_ten(name):
    structures, energies = dataset(10, seed=500)
    found = trained(name, "readout").assess(structures)
    assert 0.8 < np.mean(np.abs(found.value - energies) < found.half_width) < 0.97
    assert found.unfamiliar.mean() < 0.05


def test_a_strange_molecule_is_flagged_and_gets_a_wider_interval():
    crushed = molecule("C6H6")
    crushed.positions *= 0.8
    found = trained("kernel", "readout").assess([molecule("C6H6"), crushed])
    assert found.unfamiliar.tolist() == [False, True]
    assert found.half_width[1] > 1.5 * found.half_width[0]


@pytest.mark.parametrize(
    ("name", "info", "message"),
    [
        ("CH3SH", {}, "molecule 2: the model never saw S; it was trained on H, C, N, O"),
        ("H2O", {"charge": 1}, r"never saw charge \+1"),
        ("C2H4", {"multiplicity": 3}, "never saw charge 0 with multiplicity 3"),
    ],
)
def test_what_the_model_never_saw_is_refused(name, info, message):
    atoms = molecule(name)
    atoms.info = info
    with pytest.raises(MolscatterError, match=message):
        trained("ridge", "readout").predict([molecule("H2O"), atoms])


def test_the_calculator_notices_a_change_of_charge():
    atoms = molecule("H2O", calculator=Calculator(trained("ridge", "readout")))
    assert atoms.get_potential_energy() < 0
    atoms.info["charge"] = -1
    with pytest.raises(MolscatterError, match="never saw charge -1"):
        atoms.get_potential_energy()


def test_an_intensive_property_does_not_grow_with_the_molecule():
    structures, energies = dataset(1)
    sizes = np.array([len(s) for s in structures])
    model = fit(
        "kernel", "readout", structures, energies / sizes, Target("gap", "", extensive=False)
    )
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
        model = fit(name, "readout", structures, np.array(energies), forces=given, epochs=80)
        return np.mean([np.abs(model.energy_and_forces(a)[1] - morse(a)[1]) for a in new])

    assert force_error(forces) < 0.5 * force_error(())


@pytest.mark.parametrize("preset", ["coulomb", "coulomb-random"])
def test_coulomb_matrices_learn_with_the_laplacian_kernel(preset, tmp_path):
    save_model(fit("laplacian", preset, *dataset(4)), tmp_path / "model")
    model, (structures, energies) = load_model(tmp_path / "model"), dataset(1, seed=500)
    counts = model.composition.columns(structures)
    plain = np.abs(counts @ np.linalg.lstsq(counts, energies)[0] - energies).mean()
    assert np.abs(model.predict(structures) - energies).mean() < 0.5 * plain
    with pytest.raises(MolscatterError, match="30 atoms, and these Coulomb matrices have 29 rows"):
        model.predict([Atoms("C30", [[1.3 * k, 0, 0] for k in range(30)])])


def test_kernel_sums_equal_the_plain_double_sum():
    points = torch.randn(1500, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    owners = torch.arange(1500) // 7 * 2  # every other molecule lacks the element
    members = torch.nn.functional.one_hot(owners).double()
    expected = members.T @ (1 / (1 + torch.cdist(points, points) ** 2)) @ members
    gram = torch.zeros_like(expected)
    add_gram(gram, points, owners, 2.0)
    torch.testing.assert_close(gram.tril(), 2 * expected.tril())
    torch.testing.assert_close(SmallGram.apply(points, owners, len(gram)), expected)
    assert torch.autograd.gradcheck(SmallGram.apply, (points[:9].requires_grad_(), owners[:9], 4))


def test_files_that_are_not_whole_models_are_named(tmp_path):
    save_model(trained("ridge", "kymatio-qm7"), path := tmp_path / "model")
    content, arrays = path.read_bytes(), dict(np.load(path))
    middle = len(content) // 2
    for damaged in (
        b"",
        b"text",
        content[:middle],
        content[:middle] + b"!!" + content[middle + 2 :],
    ):
        path.write_bytes(damaged)
        with pytest.raises(MolscatterError, match=r"model: (not a whole|the model is damaged)"):
            load_model(path)
    np.savez(tmp_path / "newer", **arrays | {"molscatter": np.array(json.dumps({"format": 2}))})
    with pytest.raises(MolscatterError, match=r"format 2.*upgrade"):
        load_model(tmp_path / "newer.npz")
    np.savez(tmp_path / "pickled", **arrays | {"whitening": np.array([print])})
    with pytest.raises(MolscatterError, match="damaged"):
        load_model(tmp_path / "pickled.npz")


@pytest.mark.parametrize("name", MODELS)
def test_models_of_format_1_still_give_their_answers(name):
    """Never rewrite these files: every later version must open them."""
    expected = json.loads((FIXTURES / "expected.json").read_text())[f"{name}.model"]
    found = load_model(FIXTURES / f"{name}.model").assess([molecule("H2O2")])
    assert [*found.value, *found.half_width] == pytest.approx(expected, abs=0.01)


def test_an_operator_and_a_base_of_format_1_still_give_their_answers():
    """This model scatters learned densities, and corrects an imported value."""
    expected = json.loads((FIXTURES / "expected.json").read_text())["learned.model"]
    found = load_model(FIXTURES / "learned.model").assess([molecule("H2O2", info={"cheap": 3})])
    assert [*found.value, *found.half_width] == pytest.approx(expected, abs=0.01)
