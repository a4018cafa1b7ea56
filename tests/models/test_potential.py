"""`neural` as a potential: its symmetries, its physics and its training."""

from functools import cache

import numpy as np
import pytest
import torch
from ase import Atoms
from ase.build import molecule
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from molscatter import Calculator, MolscatterError, fit
from molscatter.features.readouts import Readouts
from molscatter.models import Neural
from molscatter.models.potential import training
from molscatter.models.potential.evaluation import evaluate
from molscatter.models.potential.frames import Frames
from molscatter.models.potential.gradients import RecordedGradients, ShardedGradients
from molscatter.models.potential.graph import LONG_RANGE
from molscatter.models.potential.loss import Loss
from molscatter.models.potential.network import Network
from molscatter.models.solvers.threads import Threads
from molscatter.molecules.molecule import Molecule
from molscatter.steps.add import add
from molscatter.steps.runs import evaluation_of
from molscatter.steps.train import train
from molscatter.storage.store import Store
from tests.samples import NAMES, displaced, morse

SMALL = {"width": 8, "hidden": 16, "orders": 2, "drop_outliers": False}
seeds = st.integers(0, 2**32 - 1)


def random_network():
    network = Network(Readouts(elements=(1, 6, 7, 8)), width=8, hidden=16, quantity="energy")
    network.initialise(unit=10.0, seed=0)
    with torch.no_grad():
        network.output.normal_(generator=torch.Generator().manual_seed(0))
        network.to_charges *= 20
    return network


@cache
def frozen_network():
    return random_network().double().freeze()


def found_for(*structures):
    return evaluate(frozen_network(), Frames.of(structures), forces=True)


def frames_of(name, count):
    structures = [displaced(name, seed) for seed in range(count)]
    energies, forces = zip(*map(morse, structures), strict=True)
    return structures, np.array(energies), forces


@given(st.sampled_from(NAMES), seeds)
def test_turning_mirroring_and_reordering_change_nothing(name, seed):
    atoms, random = displaced(name, seed), np.random.default_rng(seed)
    turn = Rotation.random(rng=random).as_matrix() * random.choice([-1, 1])
    order = random.permutation(len(atoms))
    moved = atoms[order]
    moved.positions = moved.positions @ turn + random.normal(size=3)
    before, after = found_for(atoms), found_for(moved)
    assert after.values == pytest.approx(before.values, abs=1e-3)
    assert after.forces == pytest.approx(before.forces[order] @ turn, abs=1e-3)


@given(st.sampled_from(NAMES), st.integers(-2, 2), seeds)
def test_forces_are_the_gradient_and_charges_add_up(name, charge, seed):
    atoms = displaced(name, seed)
    step = 1e-5 * np.random.default_rng(seed).normal(size=atoms.positions.shape)
    found = found_for(
        *(Molecule(atoms.numbers, atoms.positions + k * step, charge=charge) for k in (0, 1, -1))
    )
    work = np.sum(found.forces[: len(atoms)] * step)
    assert found.values[2] - found.values[1] == pytest.approx(2 * work, rel=1e-5, abs=1e-9)
    assert found.charges[: len(atoms)].sum() == pytest.approx(charge)


@pytest.mark.parametrize("reach", [5.0, LONG_RANGE])
def test_energy_and_forces_are_smooth_across_each_cutoff(reach):
    def pair(gap):
        return Atoms("OHHC", [[0, 0, 0], [-1, 0, 0], [gap, 0, 0], [gap + 1.1, 0, 0]])

    inside, outside = found_for(pair(reach - 1e-6)), found_for(pair(reach + 1e-6))
    assert inside.values == pytest.approx(outside.values, abs=1e-4)
    assert inside.forces == pytest.approx(outside.forces, abs=1e-3)


def test_molecules_interact_past_the_cutoff_and_add_up_beyond_the_long_range():
    first, second = molecule("CH3CHO"), molecule("H2O")

    def interaction(distance):
        far = second.copy()
        far.translate([distance, 0, 0])
        both, *parts = found_for(first + far, first, second).values
        return abs(both - sum(parts))

    assert interaction(9) > 1e-4 and interaction(20) < 1e-9


def test_atoms_that_are_pulled_apart_have_no_atomization_energy_and_repel_up_close():
    structures, energies, forces = frames_of("H2CO", 8)
    network = Neural(quantity="atomization_energy", epochs=3, **SMALL)
    network.fit(structures, energies, forces=forces)
    apart, squeezed = molecule("H2CO"), molecule("H2CO")
    apart.positions *= 40
    squeezed.positions *= 0.45
    free, repelled = network.predict([apart, squeezed])
    assert free == pytest.approx(0, abs=1e-6) and repelled > 300


def test_it_tells_one_ion_from_another():
    """The ionization energies differ by molecule, which no constant for the charge can hold."""
    gaps = {"H2O": 290.0, "NH3": 235.0, "CH4": 310.0}
    molecules, values = [], []
    for name, gap in gaps.items():
        for atoms, energy in zip(*frames_of(name, 6)[:2], strict=True):
            molecules += [Molecule(atoms.numbers, atoms.positions, charge=q) for q in (0, 1)]
            values += [energy, energy + gap]
    baseline = [[*(np.sum(m.numbers == z) for z in (1, 6, 7, 8)), m.charge] for m in molecules]
    network = Neural(quantity="energy", epochs=60, **SMALL).fit(
        molecules, values, baseline=baseline
    )
    found = np.diff(network.predict(molecules, baseline).reshape(-1, 2)).reshape(3, -1)
    assert found.mean(axis=1) == pytest.approx(list(gaps.values()), abs=5)


def test_a_dipole_is_learned_as_that_of_partial_charges(monkeypatch):
    monkeypatch.setattr(Neural, "_epochs", lambda self, frames: 120)
    structures = [displaced("H2O", seed, 0.08) for seed in range(40)]
    dipoles = np.array([np.linalg.norm([-3.2, 1.6, 1.6] @ a.positions) for a in structures])
    model = fit(structures[:30], dipoles[:30], target="dipole_moment", smiles=False)
    assert model.predictor.model == "neural"
    assert np.abs(model.predict(structures[30:]) - dipoles[30:]).mean() < 0.3 * dipoles.std()
    assert model.assess(Atoms("OH2", [[0, 0, 0], [0, 0, 1], [0, 0, -1]])).value < 1e-3


@pytest.mark.parametrize("killed_at", [5, 14])
def test_a_killed_training_resumes_to_the_same_model(killed_at, tmp_path, monkeypatch):
    structures, energies, forces = frames_of("H2O", 10)
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    steps, backward = [], ShardedGradients.backward

    def counted(self, frames):
        steps.append(None)
        if len(steps) == killed_at:
            raise KeyboardInterrupt
        backward(self, frames)

    def predictions(folder):
        network = Neural(epochs=16, checkpoints=folder, **SMALL)
        return network.fit(structures, energies, forces=forces).predict(structures)

    whole = predictions(None)
    monkeypatch.setattr(ShardedGradients, "backward", counted)
    with pytest.raises(KeyboardInterrupt):
        predictions(tmp_path)
    np.testing.assert_array_equal(predictions(tmp_path), whole)
    assert len(steps) == 16 + 1


def test_train_gives_force_errors_from_one_fit_and_another_model_can_start_from_it(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(Neural, "_epochs", lambda self, frames: 20)
    structures, energies, forces = frames_of("H2CO", 30)
    for atoms, energy, own in zip(structures, energies, forces, strict=True):
        atoms.info["energy"], atoms.arrays["forces"] = energy / 23, own / 23
    structures[0].write(tmp_path / "frames.extxyz")
    for atoms in structures[1:]:
        atoms.write(tmp_path / "frames.extxyz", append=True)
    add(store := Store(tmp_path / "store"), [tmp_path / "frames.extxyz"])

    result = train(store, "energy", out=tmp_path / "first")
    record, evaluation = result.record, evaluation_of(result.run)
    assert (record.model, record.folds, record.tested) == ("neural", 1, 6)
    assert record.force_mae < 0.4 * np.abs(forces).mean() and "forces, MAE" in str(record)
    assert set(evaluation.importance["channel"]) == {"H", "C", "O"}
    assert not (store.path / "checkpoints").exists()
    assert "dipole" not in Calculator(tmp_path / "first").implemented_properties

    second = train(store, "energy", start=str(tmp_path / "first")).record
    assert second.started_from.endswith("first") and second.force_mae < record.force_mae
    with pytest.raises(MolscatterError, match="never saw N"):
        fit(*frames_of("NH3", 6)[:2], start=tmp_path / "first")


def test_frames_come_back_from_disk_a_few_at_a_time(tmp_path):
    structures = [displaced(name, 0) for name in NAMES[:5]]
    Frames.of(structures, np.arange(5.0)).save(tmp_path)
    taken = Frames.open(tmp_path).take(np.array([3, 1]))
    assert taken.values.tolist() == [3, 1]
    np.testing.assert_array_equal(taken.by_frame(taken.positions)[1], structures[1].positions)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_the_gpu_records_the_gradient_that_the_cpu_computes():
    frames, loss = Frames.of(*frames_of("CH3OH", 4)), Loss(forces=10.0)
    on_cpu, on_gpu = random_network(), random_network().cuda()
    ShardedGradients(on_cpu, loss, Threads()).backward(frames)
    recorded = RecordedGradients(on_gpu, loss, [frames])
    recorded.backward(recorded.prepare(frames))
    torch.testing.assert_close(on_gpu.mixing.grad.cpu(), on_cpu.mixing.grad, rtol=1e-2, atol=1e-2)
