"""Training from Python, and predicting from SMILES."""

import ase.io
import numpy as np
import pytest
from ase.build import molecule
from ase.calculators.fd import calculate_numerical_forces
from ase.calculators.singlepoint import SinglePointCalculator
from rdkit import Chem

from molscatter import (
    Calculator,
    MolscatterError,
    UnfamiliarWarning,
    WrongLabelWarning,
    fit,
    load_model,
)
from molscatter.chem.generation.space import Space
from molscatter.chem.readers import from_smiles
from molscatter.chem.rebuilding import rebuild, rebuild_all
from molscatter.models import Neural
from molscatter.models.training import fitting, rival
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.units import KCAL_PER_EV
from tests.samples import dataset, displaced, morse

pytestmark = pytest.mark.filterwarnings("ignore::molscatter.UnfamiliarWarning")


@pytest.fixture(scope="module")
def library():
    """SMILES, each with a geometry that is 3% larger than the force field's, and its energy."""
    graphs = Space(("C", "O"), min_heavy=2, max_heavy=6).graphs()
    smiles = [text for (text, _), _ in zip(graphs, range(130), strict=False)]
    structures = [from_smiles(text).to_atoms() for text in smiles]
    for atoms in structures:
        atoms.positions *= 1.03
        atoms.info = {}
    return smiles, structures, np.array([morse(atoms)[0] for atoms in structures])


def relative_force_error(model, atoms):
    forces = morse(atoms)[1]
    found = Calculator(model).get_forces(atoms) * KCAL_PER_EV
    return np.abs(found - forces).max() / np.abs(forces).max()


def test_smiles_get_a_model_and_an_interval_of_their_own(library, tmp_path):
    smiles, structures, energies = library
    fit(structures[:90], energies[:90], model="ridge").save(tmp_path / "model")
    model = load_model(tmp_path / "model")
    found = model.assess(smiles[90:])
    errors = np.abs(found.value - energies[90:])
    built = [Molecule(m.numbers, m.positions) for m in map(from_smiles, smiles[90:])]
    assert errors.mean() < 0.2 * np.abs(model.assess(built).value - energies[90:]).mean()
    assert np.mean(errors < found.half_width) > 0.75 and found.unfamiliar.mean() < 0.2
    assert model.from_smiles.mae == pytest.approx(errors.mean(), rel=1)
    mixed = model.predict([smiles[95], structures[95], smiles[96]])
    expected = [found.value[5], model.predict(structures[95]), found.value[6]]
    np.testing.assert_allclose(mixed, expected, atol=0.01)


def test_past_the_kernels_limit_smiles_keep_the_kernel_and_every_element(library, monkeypatch):
    monkeypatch.setattr(fitting, "KERNEL_ATOMS", 500)
    monkeypatch.setattr(rival, "OF_EACH_KIND", 2)
    _, structures, energies = library
    monkeypatch.setattr(Neural, "_epochs", lambda self, frames: 1)
    nitrile = molecule("CH3CN")
    model = fit([*structures, nitrile], [*energies, morse(nitrile)[0]])
    assert model.from_smiles.predictor.model == "kernel"
    assert model.from_smiles.composition.elements == (1, 6, 7, 8)


def test_a_model_trained_on_smiles_needs_no_second_one(library):
    smiles, _, energies = library
    model = fit(smiles[:30], energies[:30], model="ridge")
    assert model.from_smiles is None
    forms = ["OCC", Chem.MolFromSmiles("CCO"), from_smiles("C(C)O").to_atoms()]
    assert [np.ndim(model.predict(form)) for form in forms] == [0, 0, 0]
    assert np.ptp(model.predict(forms)) < 1e-3 and model.predict([]).shape == (0,)
    with pytest.raises(MolscatterError, match=r"molecule 2: .*not valid SMILES"):
        model.predict(["CCO", "C1CC"])
    with pytest.raises(MolscatterError, match=r"molecule 1: expected ase.Atoms, .* not float"):
        model.predict([1.5])


def test_rebuilding_keeps_the_molecule_or_gives_none(monkeypatch):
    water, ethanol = (Molecule.from_atoms(molecule(name)) for name in ("H2O", "CH3CH2OH"))
    np.testing.assert_array_equal(rebuild(ethanol).positions, from_smiles("CCO").positions)
    dimer = Molecule([8, 1, 1] * 2, np.vstack([water.positions, water.positions + 3]))
    monkeypatch.setattr("molscatter.chem.rebuilding.WORTH_WORKERS", 0)
    monkeypatch.setattr("molscatter.chem.rebuilding.BATCH", 2)
    found = rebuild_all([water, dimer, ethanol], workers=2)
    assert [each and each.smiles for each in found] == ["O", None, "CCO"]


def test_ases_energies_and_forces_give_the_model_that_explicit_ones_do(tmp_path):
    frames = [displaced("H2CO", seed, 0.05) for seed in range(12)]
    energies, forces = zip(*map(morse, frames), strict=True)
    explicit = fit(frames, energies, forces=forces, model="ridge")
    for atoms, energy, own in zip(frames, energies, forces, strict=True):
        results = {"energy": energy / KCAL_PER_EV, "forces": own / KCAL_PER_EV}
        atoms.calc = SinglePointCalculator(atoms, **results)
    ase.io.write(tmp_path / "frames.traj", frames)
    read = fit(ase.io.read(tmp_path / "frames.traj", ":"), target="energy", model="ridge")
    new = displaced("H2CO", 99, 0.03)
    assert read.predict(new) == pytest.approx(explicit.predict(new), abs=1e-3)
    assert relative_force_error(read, new) < 0.01


def test_a_wrong_label_is_named():
    structures, energies = dataset(3)
    energies[7] = 0
    with pytest.warns(WrongLabelWarning, match=f"molecule 8, '{structures[7].info['name']}'"):
        model = fit(structures, energies)
    assert model.predict(structures[7]) == pytest.approx(morse(structures[7])[0], abs=3)


def test_a_delta_model_learns_what_its_base_lacks_of_the_forces():
    frames = [displaced("H2O", seed, 0.04) for seed in range(15)]
    energies, forces = zip(*map(morse, frames), strict=True)
    model = fit(frames, energies, forces=forces, delta="gfn2-xtb", model="ridge")
    new = displaced("H2O", 99, 0.02)
    assert model.predict(new) == pytest.approx(morse(new)[0], abs=0.1)
    assert relative_force_error(model, new) < 0.05
    new.calc = Calculator(model)
    np.testing.assert_allclose(new.get_forces(), calculate_numerical_forces(new, 1e-4), atol=1e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda y: {"values": y[:-1]}, "have values of shape"),
        (lambda y: {"values": [*y[:-1], np.nan]}, r"molecule \d+: its value is nan"),
        (lambda y: {"values": ["a"] * len(y)}, "not all numbers"),
        (lambda y: {"values": y, "forces": [np.zeros((1, 3))] * len(y)}, "molecule 1: its forces"),
        (lambda y: {"values": y, "forces": ["a"] * len(y)}, "not all arrays of numbers"),
        (lambda y: {"values": y, "target": "gap", "unit": "Ha", "delta": "gfn2-xtb"}, "in hartree"),
        (lambda y: {"values": y, "unit": "eV"}, "taken in kcal/mol"),
        (lambda y: {"values": y / 23, "target": "atomization_energy"}, "eV"),
        (lambda y: {"target": "gap"}, "molecule 1: unknown property 'gap'"),
        (lambda y: {"values": y, "model": "kernal"}, "did you mean 'kernel'"),
        (lambda y: {"values": y, "preset": "scf"}, "needs a store"),
        (lambda y: {"values": y, "delta": "xtb"}, "needs its value of xtb"),
    ],
)
def test_bad_input_is_named(change, message):
    structures, energies = dataset(1)
    with pytest.raises(MolscatterError, match=message):
        fit(structures, **change(energies))


def test_ases_own_numbers_are_not_taken_for_kcal(tmp_path):
    structures, energies = dataset(1)
    forces = [morse(atoms)[1] for atoms in structures]
    for atoms, energy, own in zip(structures, energies, forces, strict=True):
        atoms.calc = SinglePointCalculator(atoms, energy=energy, forces=own)
    with pytest.raises(MolscatterError, match="the values are the atoms' own, which ASE has in eV"):
        fit(structures, [atoms.get_potential_energy() for atoms in structures])
    with pytest.raises(MolscatterError, match="the forces are the atoms' own"):
        fit(structures, energies * KCAL_PER_EV, forces=forces)
    model = fit(structures, energies, unit="kcal mol-1", model="ridge", extensive=np.True_)
    model.save(tmp_path / "model")
    assert load_model(tmp_path / "model").target.is_energy
    with pytest.raises(MolscatterError, match="no such model"):
        load_model(tmp_path)


def test_smiles_that_only_the_first_model_covers_are_flagged(library):
    _, structures, energies = library
    dimer = molecule("NH3") + molecule("CH4")
    dimer.positions[4:] += 4
    model = fit([*structures[:12], dimer], [*energies[:12], morse(dimer)[0]], model="ridge")
    assert model.from_smiles.composition.elements == (1, 6, 8)
    assert model.assess(["CN", "CO"]).unfamiliar[0]


def test_a_failure_in_building_does_not_cost_the_model(library, monkeypatch):
    _, structures, energies = library
    monkeypatch.setattr("molscatter.chem.rebuilding.smiles_of", lambda _: 1 / 0)
    model = fit(structures[:12], energies[:12], model="ridge")
    assert model.from_smiles is None and model.assess("CO").unfamiliar


def test_a_base_value_in_another_unit_is_flagged(library, tmp_path):
    structures, energies = [atoms.copy() for atoms in library[1][:40]], library[2][:40]
    for atoms, energy in zip(structures, energies, strict=True):
        atoms.info["rough"] = 0.9 * energy
    fit(structures, energies, delta="rough", model="ridge", smiles=False).save(tmp_path / "model")
    model, atoms = load_model(tmp_path / "model"), structures[20]
    assert not model.assess(atoms).unfamiliar
    for factor in (1 / KCAL_PER_EV, 4.184):
        atoms.info["rough"] = 0.9 * energies[20] * factor
        with pytest.warns(UnfamiliarWarning, match="may be in another unit"):
            model.predict(atoms)
