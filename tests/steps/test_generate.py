import time

import numpy as np
import pytest
from rdkit import Chem

from molscatter.chem.dft import Method
from molscatter.chem.embedding import embed
from molscatter.chem.generation.space import Space
from molscatter.errors import MolscatterError
from molscatter.steps import generate as step
from molscatter.steps.generate import generate
from molscatter.storage.store import Store
from tests.commands import Command


def contents(store):
    return [(molecule.id, molecule.name) for molecule in store.molecules()]


def test_a_resumed_run_ends_as_an_unbroken_one_on_any_number_of_workers(tmp_path, monkeypatch):
    space = Space(max_heavy=6, conformers=2, displaced=1)
    whole, broken = Store(tmp_path / "whole"), Store(tmp_path / "broken")
    generate(whole, space, 12, workers=1)
    monkeypatch.setattr(step, "BATCH_GEOMETRIES", 12)
    generate(broken, space, 5, workers=2)
    assert generate(broken, space, 12, workers=3).molecules == 7
    assert generate(broken, space, 12).molecules == 0
    assert contents(broken) == contents(whole)
    assert len(set(whole.column("graph"))) == 12 < len(whole)


def test_another_seed_adds_other_molecules(tmp_path):
    store = Store(tmp_path)
    for seed in (0, 1):
        generate(store, Space(max_heavy=4, seed=seed), 30)
    assert len(set(store.column("smiles"))) == 60


def test_imported_molecules_are_passed_over_until_the_space_is_used_up(tmp_path):
    store = Store(tmp_path)
    store.add([embed(Chem.MolFromSmiles("C=C"), seed=7)])
    result = generate(store, Space(("C",), max_heavy=2), 10)
    assert sorted(store.column("smiles")) == ["C", "C#C", "C=C", "CC"]
    assert result.molecules == 3
    assert "used up" in str(result)


def test_relaxation_at_the_dft_level(tmp_path):
    store, water = Store(tmp_path / "store"), Space(("O",), max_heavy=1)
    with pytest.raises(MolscatterError, match="nonsense"):
        generate(store, water, 1, Method("nonsense", "sto-3g"))
    assert not store.path.exists()
    generate(store, water, 1, Method("svwn", "sto-3g"), workers=1)
    (relaxed,) = store.molecules()
    assert "svwn/sto-3g" in relaxed.geometry
    # A minimal basis stretches O-H well past the force field's 0.97 Å.
    assert np.linalg.norm(relaxed.positions[0] - relaxed.positions[1]) > 1.0


def with_small_batches():
    step.BATCH_GEOMETRIES = 40


def test_ctrl_c_stops_it_and_keeps_whole_batches(tmp_path):
    arguments = ["generate", "--max-heavy", 9, "--workers", 2, "--count", 100_000]
    command = Command(arguments, tmp_path, prepare=with_small_batches)
    while not len(Store(tmp_path / "store")) and command.process.is_alive():
        time.sleep(0.1)
    command.process.interrupt()
    assert command.finished().returncode == 130
    assert 0 < len(Store(tmp_path / "store")) < 400


def test_the_command(cli, tmp_path):
    refused = cli("generate", "--elements", "C,Xx")
    assert refused.returncode == 1
    assert refused.stderr.count("\n") == 1
    assert not (tmp_path / "store").exists()
    assert cli("generate", "--elements", "c, o", "--count", 5).stdout == "generated 5 molecules\n"
