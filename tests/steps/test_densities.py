"""Real densities, from the SCF to the operator and to the models that need them."""

import csv
from dataclasses import replace

import ase.io
import numpy as np
import pytest
import torch
from ase import Atoms
from ase.build import molecule
from ase.io.cube import read_cube_data
from ase.units import Bohr
from hypothesis import given, settings
from hypothesis import strategies as st
from pyscf import dft, gto
from pyscf.tools import cubegen
from scipy.spatial.transform import Rotation

from molscatter import (
    MolscatterError,
    Scattering,
    load_densities,
    load_model,
    open_dataset,
)
from molscatter.chem.dft import Method
from molscatter.chem.readers import Remarks, Units, read_records
from molscatter.features.rasterizing import Lattice, rasterize, rotated, sample_terms, values_at
from molscatter.models.densities import training as density_training
from molscatter.molecules.molecule import Molecule
from molscatter.steps.add import add
from molscatter.steps.compare import compare
from molscatter.steps.cubes import stored_density, write_cube
from molscatter.steps.folds import held_out_sets
from molscatter.steps.label import label
from molscatter.steps.predict import predict
from molscatter.steps.rebuild import plan_rebuild
from molscatter.steps.report import build_report
from molscatter.steps.runs import evaluation_of
from molscatter.steps.train import train
from molscatter.storage.store import Store
from tests.samples import displaced

pytestmark = pytest.mark.usefixtures("quick_dft")

GOOD, CHEAP = Method("pbe", "6-31g"), Method("slater", "sto-3g")
TARGET = f"atomization_energy@{GOOD}"


def as_molecule(atoms, **fields):
    return Molecule(atoms.numbers, atoms.positions, **{"name": atoms.info.get("name", "")} | fields)


def turned(density, seed):
    axes = torch.tensor(Rotation.random(rng=np.random.default_rng(seed)).as_matrix())
    bonding = rotated(torch.from_numpy(density.bonding), axes).numpy()
    return replace(density, positions=density.positions @ axes.numpy() + seed / 7, bonding=bonding)


def distance(first, second, spacing=0.2):
    difference = replace(first, bonding=first.bonding - second.bonding)
    return np.abs(rasterize(difference, "deformation", spacing)[0]).sum() * spacing**3


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    """A radical, an ion, and a molecule with a core potential."""
    store = Store(tmp_path_factory.mktemp("odd") / "store")
    iodide = Atoms("HI", [[0, 0, 0], [0.3, 0.5, 1.5]])
    store.add(
        [
            as_molecule(displaced("NH2", 0), name="radical"),
            as_molecule(molecule("OH"), name="anion", charge=-1),
            as_molecule(iodide, name="iodide"),
        ]
    )
    assert label(store, Method("slater", "def2-svp"), density=True, workers=1).labelled == 3
    return store


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("waters") / "store")
    store.add(
        as_molecule(displaced(name, seed, 0.06)) for seed in range(8) for name in ("H2O", "H2")
    )
    for method in (GOOD, CHEAP):
        label(store, method, density=True, workers=1)
    return store


@pytest.fixture(scope="module")
def operator(store):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(density_training, "steps_for", lambda molecules: 70)
        return train(store, f"electron_density@{GOOD}", folds=4)


@settings(max_examples=6)
@given(seed=st.integers(0, 999), spacing=st.floats(0.1, 0.8))
def test_a_grid_holds_all_the_electrons_in_any_orientation(odd, seed, spacing):
    expected = {
        "radical": {"total": 9, "valence": 7, "spin": 1, "deformation": 0, "promolecular": 9},
        "anion": {"total": 10, "spin": 0, "deformation": 1},
        "iodide": {"total": 54, "valence": 8},
    }
    for name, counts in expected.items():
        density = turned(stored_density(odd, name, None), seed)
        for kind, count in counts.items():
            found = rasterize(density, kind, spacing)[0].sum() * spacing**3
            assert found == pytest.approx(count, rel=1e-3, abs=1e-3)


def test_the_expansion_follows_pyscfs_density_and_spin(odd):
    density = stored_density(odd, "radical", None)
    atoms = list(zip(density.numbers.tolist(), density.positions, strict=True))
    scf = dft.UKS(gto.M(atom=atoms, basis="def2-svp", spin=1, verbose=0), "lda").run()
    nodes = np.arange(-2.95, 3, 0.2)
    points = np.stack(np.meshgrid(nodes, nodes, nodes, indexing="ij"), -1).reshape(-1, 3)
    values = scf.mol.eval_gto("GTOval", points / Bohr)
    up, down = (dft.numint.eval_rho(scf.mol, values, m) / Bohr**3 for m in scf.make_rdm1())
    offsets = [torch.tensor(nodes - x[:, None]).float() for x in density.positions.T]
    for kind, exact, bound in [("total", up + down, 0.004), ("spin", up - down, 0.025)]:
        fitted = sample_terms(torch.from_numpy(density.coefficients(kind)), offsets, 0.0).flatten()
        assert np.abs(fitted.numpy() - exact).sum() < bound * np.abs(exact).sum()


@settings(max_examples=5)
@given(seed=st.integers(0, 999))
def test_values_at_any_points_are_those_on_a_grid(odd, seed):
    density = turned(stored_density(odd, "iodide", None), seed)
    terms = torch.from_numpy(density.coefficients("total")).double()
    nodes = torch.from_numpy(density.positions[1] + np.random.default_rng(seed).normal(size=(4, 3)))
    offsets = nodes - torch.from_numpy(density.positions)[:, None]
    expected = sample_terms(terms, list(offsets.unbind(2)), 0.0)[range(4), range(4), range(4)]
    torch.testing.assert_close(values_at(terms, offsets), expected)


def test_the_error_at_random_points_is_the_integral(store, operator):
    model, (scf, *_) = (
        load_model(operator.model_path),
        load_densities(store.path, str(GOOD)).values(),
    )
    expected = distance(scf, scf.promolecule(), spacing=0.06) / scf.electrons()
    ((_, found),) = density_training.errors_of(
        model, [as_molecule(Atoms(scf.numbers, scf.positions), density=scf)]
    )
    assert found == pytest.approx(expected, rel=0.1)


def test_density_features_are_invariant_and_count_electrons(odd):
    density, scattering = stored_density(odd, "radical", None), Scattering("scf")
    first, second = scattering.transform([density, turned(density, 3)])
    np.testing.assert_allclose(first, second, rtol=1e-3)
    labels = scattering.labels()
    counts = first[(labels["order"] == 0) & (labels["q"] == 1)]
    np.testing.assert_allclose(counts[:2], [9, 7], rtol=2e-3)


def test_densities_are_added_to_labels_that_lack_them(tmp_path):
    (store := Store(tmp_path / "store")).add([as_molecule(molecule("H2"))])
    counts = [label(store, CHEAP, density=wanted).labelled for wanted in (False, True, True)]
    assert counts == [1, 1, 0]
    (density,) = load_densities(store.path).values()
    np.testing.assert_array_equal(open_dataset(store.path).density_bonding, density.bonding)


def test_cubes_come_back_as_they_went(odd, cli, tmp_path):
    cli("export", "anion.cube", "--molecule", "anion", "--spacing", 0.15, "--store", odd.path)
    values, atoms = read_cube_data(tmp_path / "anion.cube")
    assert values.mean() * atoms.get_volume() / Bohr**3 == pytest.approx(10, rel=1e-3)

    water = gto.M(atom="O 0 0 0; H 0.76 0.59 0; H -0.76 0.59 0.1", basis="def2-svp", verbose=0)
    matrix = dft.RKS(water, "lda").run().make_rdm1()
    cubegen.density(water, str(tmp_path / "water.cube"), matrix, 50, 44, 40)
    write_cube(stored_density(odd, "radical", None), tmp_path / "spin.cube", "spin", 0.3)
    write_cube(stored_density(odd, "radical", None), tmp_path / "valence.cube", "valence", 0.1)
    for name in ("spin.cube", "valence.cube"):  # as if another program had written them
        (tmp_path / name).write_text((tmp_path / name).read_text().replace("molscatter:", ""))
    (tmp_path / "cut.cube").write_text((tmp_path / "water.cube").read_text()[:9000])
    store = Store(tmp_path / "new")
    assert add(store, [tmp_path]).rejected == 3
    assert [(m.name, m.charge) for m in store.molecules()] == [("anion", -1), ("water", 0)]
    before, after = (stored_density(s, "anion", None) for s in (odd, store))
    lattice = Lattice.around(before, 0.15)
    grids = [
        lattice.sample(d.positions, torch.from_numpy(d.coefficients("total")))
        for d in (before, after)
    ]
    assert (grids[0] - grids[1]).abs().sum() < 2e-3 * grids[0].sum()

    with pytest.raises(MolscatterError, match="not an earlier output"):
        write_cube(before, tmp_path / "water.cube", "total", 0.3)


def test_the_operator_learns_and_conserves_charge(store, operator):
    scores = operator.record.scores
    assert scores.mae < 0.25 * scores.baseline_mae and operator.record.tested == 4
    water, model = displaced("H2O", 99), load_model(operator.model_path)
    (learned,) = model.predict([water])
    assert learned.electrons() == pytest.approx(10, abs=1e-4)
    water.positions = (expected := turned(learned, 5)).positions
    assert (
        distance(model.predict([water[::-1]])[0].of_atoms(slice(None, None, -1)), expected) < 1e-3
    )
    with pytest.raises(MolscatterError, match="never saw N"):
        model.predict([molecule("NH3")])


@pytest.mark.parametrize("spacing", [0.3, 0.07])
def test_the_operator_acts_on_any_grid_and_is_a_bijection(operator, spacing):
    water, model = displaced("H2O", 99), load_model(operator.model_path)
    values, lattice = rasterize(model.promolecule(water), spacing=spacing)
    layer, start = model.layer(water, lattice), torch.from_numpy(values)
    terms = torch.from_numpy(model.predict([water])[0].coefficients("total"))
    assert (layer(start) - lattice.sample(water.positions, terms)).abs().sum() < 1e-4 * start.sum()
    other = start * torch.randn(start.shape, generator=torch.Generator().manual_seed(0)).cumsum(0)
    assert (layer(other) - other).abs().sum() < 0.9 * other.abs().sum()
    for v in (start, other):
        assert (layer.inverse(layer(v)) - v).abs().max() < 1e-5 * v.abs().max()


def test_predict_writes_cubes_without_dft(operator, cli, tmp_path):
    water = displaced("H2O", 99)
    water.info["name"] = "../water"
    ase.io.write(tmp_path / "in.extxyz", [water, molecule("NH3")])
    assert "give --cube" in cli("predict", operator.model_path, "in.extxyz").stderr
    done = cli("predict", operator.model_path, "in.extxyz", "--cube", "out", "--spacing", 0.25)
    good, bad = csv.DictReader(done.stdout.splitlines())
    assert (done.returncode, good["prediction"]) == (3, "out/1-_water.cube") and "saw N" in bad[
        "error"
    ]
    assert "holds a learned density" in cli("add", "out").stderr
    values, atoms = read_cube_data(tmp_path / good["prediction"])
    assert values.mean() * atoms.get_volume() / Bohr**3 == pytest.approx(10, rel=1e-3)


@pytest.mark.parametrize(
    ("preset", "delta"),
    [("promolecular", None), ("learned", None), ("readout", str(CHEAP)), ("scf", str(CHEAP))],
)
def test_a_model_makes_for_itself_what_the_store_gave_it(store, operator, preset, delta):
    """The final fit of one fold's training set is the model that predicted that fold."""
    options = {"preset": preset, "model": "ridge", "delta": delta, "promote": False}
    tested = train(store, TARGET, folds=2, **options)
    assert tested.record.tested == (4 if preset == "learned" else 16)
    evaluation = evaluation_of(tested.run)
    ids = np.sort(store.ids())
    folds = [ids[rows] for rows in held_out_sets(store, ids, np.arange(16), 2)]
    (fold,) = (np.intersect1d(each, evaluation.ids) for each in folds if evaluation.ids[0] in each)
    refitted = train(store, TARGET, folds=0, ids=np.setdiff1d(ids, fold), **options)
    model = load_model(refitted.model_path)
    (atoms,) = (molecule.to_atoms() for molecule in store.molecules(evaluation.ids[:1]))
    assert model.assess(atoms).value == pytest.approx(evaluation.predicted[0], abs=0.05)
    assert model.has_forces == (preset == "readout")


def test_the_report_shows_a_slice_and_nothing_is_stale(store, operator):
    page = build_report(store, "electron_density").html
    assert "Error of the learned density" in page
    assert "A slice through &#39;H2" in page
    assert plan_rebuild(store) == []


def test_a_base_from_a_file_is_read_from_the_input(tmp_path):
    random, structures = np.random.default_rng(0), [displaced("H2O", seed) for seed in range(12)]
    cheap = random.normal(0, 50, 12)
    (store := Store(tmp_path / "store")).add(
        as_molecule(
            a, properties={"xtb": x, "energy": x + a.get_distance(0, 1) + a.get_distance(0, 2)}
        )
        for a, x in zip(structures, cheap, strict=True)
    )
    model, water = (
        load_model(train(store, "energy", delta="xtb", folds=0).model_path),
        molecule("H2O"),
    )
    with pytest.raises(MolscatterError, match="molecule 1: the model needs its value of xtb"):
        model.predict([water])
    water.info["xtb"] = 7
    assert model.assess(water).value == pytest.approx(7 + 2 * water.get_distance(0, 1), abs=0.02)
    with pytest.raises(MolscatterError, match="the target itself"):
        train(store, "energy", delta="energy")


def test_an_imported_base_is_never_taken_in_another_unit_or_for_the_target(tmp_path):
    waters = [displaced("H2O", seed) for seed in range(8)]
    for shift, source in enumerate(("low", "high")):
        for atoms in waters:
            atoms.info |= {"pm_energy": -9.0, "atomization_energy": -200.0 - shift}
        ase.io.write(tmp_path / f"{source}.extxyz", waters)
    store, units = Store(tmp_path / "store"), Units.declared(["pm_energy=eV"])
    for source in ("low", "high"):
        add(store, [tmp_path / f"{source}.extxyz"], units=units)

    def first_row(delta, units):
        run = train(store, "atomization_energy@high", model="ridge", folds=0, delta=delta)
        records = read_records([tmp_path / "high.extxyz"], units=units)
        return next(predict(load_model(run.model_path), records, Remarks()))

    assert first_row("pm_energy@low", units).prediction == pytest.approx(-201)
    assert "unit of pm_energy is unknown" in first_row("pm_energy@low", Units()).error
    assert "needs its value of atomization_energy@low" in first_row("low", units).error


def test_a_comparison_scores_all_on_the_molecules_that_all_tested(store, operator):
    rows = compare(store, ["learned", "coulomb", f"::{CHEAP}"], target=TARGET, folds=2)
    assert [row.tested for row in rows] == [4, 4, 4]
    assert rows[2].name == f"readout:kernel:{CHEAP}"
