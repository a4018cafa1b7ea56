import errno
import json
import tempfile
from dataclasses import replace

import ase.io
import numpy as np
import pytest
from ase import Atoms
from ase.build import molecule
from ase.calculators.fd import calculate_numerical_forces
from ase.optimize import BFGS
from scipy.spatial.distance import pdist

from molscatter import Calculator, MolscatterError, fit, load_model
from molscatter.chem.dft import Method
from molscatter.chem.methods import find_method
from molscatter.chem.methods.computing import compute_labels
from molscatter.chem.readers import Units
from molscatter.features import integrals, readouts
from molscatter.features.engine import compute_features
from molscatter.models.registry import MODELS
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.quantity import Quantity
from molscatter.molecules.units import KCAL_PER_EV
from molscatter.steps.add import add
from molscatter.steps.compare import compare
from molscatter.steps.featurize import featurize
from molscatter.steps.label import label, relax
from molscatter.steps.rebuild import is_stale
from molscatter.steps.runs import evaluation_of
from molscatter.steps.train import train
from molscatter.storage.store import Store
from tests.samples import NAMES, dataset, displaced, morse, write_dataset

pytestmark = pytest.mark.usefixtures("quick_dft")

ENERGY = {"atomization_energy": Quantity("kcal/mol", is_energy=True)}


@pytest.fixture
def store(tmp_path):
    add(store := Store(tmp_path / "store"), [write_dataset(tmp_path / "data.extxyz")])
    return store


def with_value(name, seed, value=-100.0):
    atoms = displaced(name, seed)
    return Molecule(atoms.numbers, atoms.positions, properties={"atomization_energy": value})


def test_featurize_computes_only_what_is_missing(store):
    assert [featurize(store, "readout") for _ in range(2)] == [len(store), 0]
    store.add([with_value("H2O", 77)], quantities=ENERGY)
    assert featurize(store, "readout") == 1


def test_a_run_is_reused_until_data_or_settings_change(store, monkeypatch):
    def run_of(**options):
        return train(store, model="ridge", **{"folds": 0} | options).run

    run = run_of()
    assert run_of(folds="0") == run and not is_stale(run)
    assert evaluation_of(run) is None
    assert run_of(ids=store.ids()[1:], promote=False) != run
    assert list(store.current_runs().values()) == [run]
    monkeypatch.setattr(readouts, "READOUT", replace(readouts.READOUT, cutoff=4.0))
    assert is_stale(run) and run_of() != run


@pytest.mark.parametrize("folds", [3, "fold"])
def test_no_model_is_tested_on_a_conformer_of_what_it_saw(tmp_path, folds):
    """Each graph has a random value, which only a near copy in the training set would give away."""
    random, molecules = np.random.default_rng(0), []
    for name in NAMES:
        value = random.normal(0, 10)
        for seed in range(3):
            atoms = displaced(name, seed, 1e-3)
            fold = (len(molecules) // 3 + seed // 2) % 4  # a stored fold may part them
            values = {"noise": value, "fold": fold}
            molecules.append(Molecule(atoms.numbers, atoms.positions, properties=values))
    store = Store(tmp_path / "store")
    store.add(molecules)
    result = train(store, "noise", folds=folds, smiles=False)
    evaluation = evaluation_of(result.run)
    assert sorted(evaluation.ids) == sorted(store.ids())
    assert np.median(np.abs(evaluation.errors)) > 3
    assert len(evaluation.learning_curve) > 1
    assert sum(evaluation.importance["l"].values()) == pytest.approx(1)


@pytest.mark.parametrize("model", ["ridge", "kernel"])
def test_a_molecule_with_a_lone_element_is_not_tested(store, model):
    store.add([with_value("CH3SH", 0)], source="data", quantities=ENERGY)
    assert train(store, model=model, folds=2).record.tested == len(store) - 1


def test_a_model_of_dft_forces_relaxes_water_to_its_dft_geometry(tmp_path):
    store, method = Store(tmp_path / "water"), Method("svwn", "sto-3g")
    starts = [displaced("H2O", seed, 0.06) for seed in range(17)]
    store.add([Molecule(atoms.numbers, atoms.positions) for atoms in starts[1:]])
    label(store, method, forces=True, workers=1)
    ((_, relaxed),) = relax([Molecule(starts[0].numbers, starts[0].positions)], method, workers=1)
    starts[0].calc = Calculator(train(store, folds=0).model_path)
    assert np.abs(pdist(starts[0].positions) - pdist(relaxed.positions)).max() > 0.04
    BFGS(starts[0], logfile=None).run(fmax=0.005, steps=50)
    assert np.abs(pdist(starts[0].positions) - pdist(relaxed.positions)).max() < 0.01


def test_a_gap_is_taken_as_intensive(store):
    assert not load_model(train(store, "gap", folds=0).model_path).target.extensive


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "energy"}, "energy"),
        ({"preset": "kymatio"}, "unknown preset"),
        ({"model": "rigde"}, "did you mean 'ridge'"),
        ({"model": "kernel", "preset": "kymatio-qm7"}, "--preset readout"),
        ({"engine": "fft"}, "unknown engine"),
        ({"folds": 1}, "folds is 0"),
        ({"folds": "-2"}, "folds is 0"),
        ({"folds": 99}, "too few molecules"),
        ({"folds": "split"}, "split"),
        ({"ids": []}, "too few molecules"),
    ],
)
def test_a_bad_request_leaves_the_store_unchanged(store, options, message):
    before = sorted(store.path.rglob("*"))
    with pytest.raises(MolscatterError, match=message):
        train(store, **options)
    assert sorted(store.path.rglob("*")) == before


def test_out_never_overwrites_another_kind_of_file(store, tmp_path):
    with pytest.raises(MolscatterError, match="--force"):
        train(store, out=tmp_path / "data.extxyz")


def write_frames(path, keys):
    """Displaced formaldehyde. `keys` turns its energy in eV into the keys of a comment line."""
    frames = [displaced("H2CO", seed, 0.05) for seed in range(12)]
    for atoms in frames:
        energy, forces = morse(atoms)
        atoms.info |= keys(energy / KCAL_PER_EV)
        atoms.arrays["forces"] = forces / KCAL_PER_EV
    ase.io.write(path, frames)
    return path


def test_forces_are_learned_only_with_their_own_energy(tmp_path):
    store = Store(tmp_path / "store")
    path = write_frames(tmp_path / "a.extxyz", lambda e: {"energy": e, "dispersion_energy": -0.1})
    add(store, [path], units=Units.declared(["eV"]))
    atoms = displaced("H2CO", 99, 0.03)
    forces = {}
    for target in ("energy", "dispersion_energy"):
        result = train(store, target, model="ridge", folds=0, extensive=True)
        forces[target] = Calculator(result.model_path).get_forces(atoms) * KCAL_PER_EV
    assert np.abs(forces["energy"] - morse(atoms)[1]).max() < 0.01 * np.abs(morse(atoms)[1]).max()
    assert np.abs(forces["dispersion_energy"]).max() < 1e-3


def test_no_unit_is_guessed_from_a_name(tmp_path):
    store = Store(tmp_path / "store")
    frames, energies = dataset(1)
    for atoms, energy in zip(frames, energies, strict=True):
        atoms.info["binding_energy"] = energy / KCAL_PER_EV
    ase.io.write(tmp_path / "a.extxyz", frames)
    add(store, [tmp_path / "a.extxyz"])
    result = train(store, "binding_energy", model="ridge", folds=0)
    assert result.record.unit == ""
    with pytest.raises(MolscatterError, match="declare an energy's unit"):
        Calculator(result.model_path)


def test_a_wrong_label_is_named_and_not_scored(tmp_path, capsys):
    frames, energies = dataset(3)
    results = []
    for wrong in (False, True):
        energies[7] = 0 if wrong else energies[7]
        store = Store(tmp_path / f"store-{wrong}")
        store.add(
            [
                replace(Molecule.from_atoms(atoms), properties={"atomization_energy": energy})
                for atoms, energy in zip(frames, energies, strict=True)
            ],
            quantities=ENERGY,
        )
        results.append(train(store, folds=2).record)
    clean, spoiled = results
    assert [suspect.name for suspect in spoiled.suspects] == [frames[7].info["name"]]
    assert frames[7].info["name"] in capsys.readouterr().err
    assert not clean.suspects and spoiled.scores.mae < 1.1 * clean.scores.mae
    assert spoiled.scores.baseline_mae < 1.1 * clean.scores.baseline_mae


def test_a_limit_is_checked_before_any_features_are_computed(store, monkeypatch):
    monkeypatch.setattr(type(MODELS["laplacian"]), "holds", lambda *_: False)
    with pytest.raises(MolscatterError, match="takes at most"):
        train(store, preset="coulomb")
    assert store.feature_sets() == []


def test_a_model_of_kymatios_features_predicts_with_them(tmp_path, monkeypatch):
    monkeypatch.setattr(integrals, "ORDER_1", replace(integrals.ORDER_1, J=0, L=1))  # for speed
    store = Store(tmp_path / "store")
    store.add(
        Molecule([1, 1], [[0, 0, 0], [0, 0, length]], properties={"length": length})
        for length in np.linspace(0.7, 0.8, 5)
    )
    result = train(store, "length", preset="order-1", engine="kymatio", folds=0)
    descriptor = load_model(result.model_path).predictor.descriptor
    stored = store.features(result.record.features, store.ids())
    np.testing.assert_allclose(compute_features(descriptor, list(store.molecules())), stored, 1e-5)


@pytest.fixture
def full_disk(monkeypatch, store):
    def refuse(*arguments, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Store, "transaction", refuse)


def test_a_model_reaches_out_though_the_store_is_full(store, full_disk, tmp_path):
    result = train(store, model="ridge", folds=2, out=tmp_path / "my.model")
    assert result.record.scores and store.runs() == []
    assert load_model(tmp_path / "my.model").assess(displaced("CH3OH", 0)).value < 0


def test_a_model_with_nowhere_to_go_is_rescued(store, full_disk, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(MolscatterError, match=r"No space left.*the model is in") as caught:
        train(store, model="ridge", folds=0)
    assert load_model(str(caught.value).rpartition(" ")[2]).target.name == "atomization_energy"


@pytest.mark.filterwarnings("ignore::molscatter.UnfamiliarWarning")
def test_xtb_is_computed_for_a_delta_model_which_then_has_forces(tmp_path):
    """The labels are xTB's, plus a pair energy. Minima alone cannot show that one's slopes."""
    names = ["H2O", "CH4", "CH3OH", "H2CO", "C2H4", "C2H6", "HCOOH", "CH3CHO", "CH3OCH3"]
    molecules = [Molecule.from_atoms(molecule(name)) for name in names]
    xtb = find_method("gfn2-xtb")
    labels = compute_labels(xtb, molecules, free_atoms={})
    store = Store(tmp_path / "store")
    store.add(
        [
            replace(
                m, properties={"U0": label.values["total_energy"] + morse(m.to_atoms())[0] / 100}
            )
            for m, label in zip(molecules, labels, strict=True)
        ],
        quantities={"U0": Quantity("kcal/mol", is_energy=True)},
    )
    result = train(store, "U0", model="ridge", delta="gfn2-xtb", folds=3)
    assert result.record.scores.mae < 2 and len(store.labelled(xtb)) == len(names)
    atoms = displaced("CH3CH2OH", 0, 0.02)
    atoms.calc = Calculator(result.model_path)
    forces = atoms.get_forces()
    (expected,) = compute_labels(xtb, [Molecule.from_atoms(atoms)], free_atoms={}, forces=True)
    np.testing.assert_allclose(forces * KCAL_PER_EV, expected.forces, atol=1e-3)
    numerical = calculate_numerical_forces(atoms, 1e-3, force_consistent=True)
    np.testing.assert_allclose(forces, numerical, atol=1e-3)
    predicted = load_model(result.model_path).predict(atoms)
    assert atoms.get_potential_energy() * KCAL_PER_EV == pytest.approx(predicted, abs=1e-2)


def test_the_command_prints_json_and_saves_a_model(store, cli, tmp_path):
    done = cli("train", "--model", "sparse", "--folds", "fold", "--json", "--out", "model")
    result = json.loads(done.stdout)
    assert result["n"] == len(store) and result["terms"] > 0 and 0 < result["mae"] < result["rmse"]
    assert load_model(tmp_path / "model").assess(displaced("CH4", 0)).value < 0
    failed = cli("train", "--store", "nowhere")
    assert failed.returncode == 1 and failed.stderr.count("\n") == 1 and "no store" in failed.stderr


def test_a_base_that_train_computed_is_no_rival_of_the_target(store):
    store.add(replace(m, properties={"size": len(m.numbers)}) for m in list(store.molecules()))
    with pytest.raises(MolscatterError, match="gives no size"):
        train(store, "size", delta="gfn2-xtb")
    assert not any(source.is_computed for source in store.sources())
    plain, corrected = compare(store, ["coulomb:ridge", "coulomb:ridge:gfn2-xtb"], folds=2)
    assert plain.tested == corrected.tested
    result = train(store, preset="coulomb", model="ridge", delta="GFN2-xTB", folds=0)
    assert result.target == "atomization_energy@data"


def test_an_atomization_energy_of_the_other_sign_gives_no_calculator(tmp_path):
    """Its gradient is minus the forces, so a relaxation would climb."""
    frames, energies = dataset(1)
    for atoms, energy in zip(frames, energies, strict=True):
        atoms.info["atomization_energy"] = -energy
    ase.io.write(tmp_path / "positive.extxyz", frames)
    add(store := Store(tmp_path / "store"), [tmp_path / "positive.extxyz"])
    stored = load_model(train(store, model="ridge", folds=0).model_path)
    for model in (stored, fit(frames, model="ridge")):
        assert model.target.extensive and model.target.unit == "kcal/mol"
        with pytest.raises(MolscatterError, match="not known to be a molecule's energy"):
            Calculator(model)


def test_lone_atoms_among_the_frames_are_set_aside(tmp_path, capsys):
    frames = [displaced("CH3OH", seed) for seed in range(12)]
    for atoms in frames:
        atoms.info["energy"] = morse(atoms)[0] / KCAL_PER_EV
    lone = [Atoms(symbol, info={"energy": 50.0}) for symbol in "HCNO"]
    ase.io.write(tmp_path / "frames.extxyz", lone + frames)
    add(store := Store(tmp_path / "store"), [tmp_path / "frames.extxyz"])
    record = train(store, "energy", model="ridge", folds=2).record
    assert (record.n, record.tested) == (12, 12)
    assert capsys.readouterr().err.count("4 lone atoms") == 1
    with_atoms, without = (fit(x, target="energy", model="ridge") for x in (lone + frames, frames))
    assert with_atoms.composition == without.composition
    assert with_atoms.mae == pytest.approx(without.mae, rel=0.2)
