"""Training on more data than fit in memory, or than the kernel takes. The limits are lowered."""

import gc
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from molscatter import MolscatterError, fit, load_model
from molscatter.models import uncertainty
from molscatter.models.potential import examples, regressor
from molscatter.models.solvers import finite_differences
from molscatter.models.training import fitting, rival
from molscatter.molecules import spool
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.quantity import ENERGY_UNIT, Quantity
from molscatter.steps.add import add
from molscatter.steps.runs import evaluation_of
from molscatter.steps.train import train
from molscatter.storage.store import Store
from tests.samples import dataset, displaced, morse, write_dataset


@pytest.fixture(autouse=True)
def short_training(monkeypatch):
    monkeypatch.setattr(regressor, "MOST_EPOCHS", 2)


def store_with_forces(path):
    molecules = []
    for seed in range(60):
        atoms = displaced("CH3OH", seed)
        energy, forces = morse(atoms)
        labels = {"properties": {"energy": energy}, "forces": {"forces": forces} if seed else {}}
        molecules.append(Molecule(atoms.numbers, atoms.positions, name=f"frame {seed}", **labels))
    store = Store(path)
    quantity = Quantity(ENERGY_UNIT, is_energy=True, forces="forces")
    store.add(molecules, source="morse", quantities={"energy": quantity})
    return store


@pytest.mark.parametrize("model", ["neural", "kernel"])
def test_data_that_wait_in_a_file_give_the_same_model(tmp_path, monkeypatch, with_organic, model):
    monkeypatch.setattr(finite_differences, "MAX_DIFFERENCES", 60)
    whole = train(store_with_forces(tmp_path / "one"), "energy", model=model, folds=0)

    def frames_in_memory():
        return sum(type(o) is Molecule and o.name.startswith("frame ") for o in gc.get_objects())

    def counting(*arguments, **options):
        if not counts:
            gc.collect()
            counts.append(frames_in_memory())
        return fitting.fit_regressor(*arguments, **options)

    counts, store = [], store_with_forces(tmp_path / "other")
    monkeypatch.setattr(spool, "IN_MEMORY", 12)
    monkeypatch.setattr("molscatter.models.training.blueprint.fit_regressor", counting)
    streamed = train(store, "energy", model=model, folds=0)
    assert streamed.run.key == whole.run.key
    assert counts[0] < 10
    new = [displaced("CH3OH", seed) for seed in (100, 101)]
    expected, found = (load_model(each.model_path).assess(new) for each in (whole, streamed))
    np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_pieces_and_a_sample_of_the_domain_change_little(monkeypatch):
    frames = [displaced("CH3OH", seed) for seed in range(60)]
    energies, forces = zip(*map(morse, frames), strict=True)
    whole = fit(frames, energies, forces=forces)
    monkeypatch.setattr(examples, "PIECE_ATOMS", 30)
    monkeypatch.setattr(uncertainty, "MOST_ATOMS", 120)
    parts = fit(frames, energies, forces=forces)
    assert parts.mae == pytest.approx(whole.mae, rel=0.2)
    assert len(parts.uncertainty.measure.novelty.types) == 120
    assert np.isfinite(parts.uncertainty.width)  # it kept the held-out frames


def test_a_full_disk_names_the_folder(monkeypatch):
    monkeypatch.setattr(spool, "IN_MEMORY", 0)
    monkeypatch.setattr(spool, "TemporaryFile", partial(Path("/dev/full").open, "wb"))
    with pytest.raises(MolscatterError, match=r"No space left.*TMPDIR"):
        spool.spooled(["item"], len)


@pytest.mark.parametrize("folds", [None, 2])
def test_past_its_limit_the_kernel_stays_while_it_is_better(tmp_path, monkeypatch, folds):
    monkeypatch.setattr(fitting, "KERNEL_ATOMS", 900)
    monkeypatch.setattr(rival, "OF_EACH_KIND", 2)
    path = write_dataset(tmp_path / "data.xyz", copies=3)
    lines = path.read_text().splitlines()
    name = lines[1].split("name=")[1].split()[0]
    lines[1] = lines[1].replace("atomization_energy=-261", "atomization_energy=-661")
    path.write_text("\n".join(lines))
    store = Store(tmp_path / "store")
    add(store, [path])
    result = train(store, folds=folds, smiles=False)
    network = train(store, folds=folds, smiles=False, model="neural")
    assert (result.record.model, result.record.n) == ("kernel", len(store))
    assert result.record.scores.mae < network.record.scores.mae
    assert name in [suspect.name for suspect in result.record.suspects]
    found = evaluation_of(result.run)
    np.testing.assert_array_equal(found.reference, store.values_of("atomization_energy", found.ids))


def test_the_network_stays_where_the_kernel_is_worse(monkeypatch):
    def spoiled(blueprint, data, start):
        noise = np.random.default_rng(0).normal(0, 300, len(data)) * (blueprint.model == "kernel")
        return fit_best(blueprint, replace(data, values=data.values + noise), start)

    fit_best = rival.fit_best
    monkeypatch.setattr(rival, "fit_best", spoiled)
    monkeypatch.setattr(fitting, "KERNEL_ATOMS", 500)
    assert fit(*dataset(2), smiles=False).predictor.model == "neural"
