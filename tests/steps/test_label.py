import multiprocessing
import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from ase.calculators.emt import EMT

from molscatter.chem.dft import Method
from molscatter.chem.methods.ase_calculator import CalculatorMethod
from molscatter.chem.xtb import XTB
from molscatter.errors import MolscatterError
from molscatter.molecules.molecule import Molecule
from molscatter.steps.label import label, relax, unlabelled
from molscatter.storage.records import Provenance
from molscatter.storage.store import Store

SMALL = Method(basis="sto-3g")


def hydride(partner, length, **fields):
    return Molecule([1, partner], [[0, 0, 0], [0, 0, length]], **fields)


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "store")
    store.add([hydride(1, 0.74, name="hydrogen"), hydride(9, 0.92, name="fluoride")])
    return store


def files(store):
    return {path: path.read_bytes() for path in store.path.rglob("*") if path.is_file()}


def test_labels_are_computed_once_with_their_details(store, cli):
    store.add([hydride(1, 1.06, charge=1), Molecule([9], [1, 2, 3])])
    assert cli("label").stdout == "labelled 4 molecules with pbe0/def2-svp\n"
    value = {p.name: store.values(p.name)[1] for p in store.properties()}
    # The cation is measured from neutral atoms, and a lone atom is its own reference.
    assert value["atomization_energy"] == pytest.approx([-104, -131, 248, 0], abs=3)
    assert value["atomization_energy"][3] == pytest.approx(0, abs=1e-3)
    assert value["dft_multiplicity"].tolist() == [1, 1, 2, 2]
    assert value["dipole_moment"] == pytest.approx([0, 1.85, 0, 0], abs=0.1)
    assert value["gap"] == pytest.approx(value["lumo"] - value["homo"])
    assert store.sources()[0].versions[0].packages["functional"] == "1*HYB_GGA_XC_PBEH"
    before = files(store)
    assert label(store, Method("PBE0", "def2svp")).labelled == 0
    assert files(store) == before


def test_forces_can_follow_for_chosen_molecules(store):
    first = store.ids()[0]
    assert label(store, SMALL, ids=[first, first]).labelled == 1
    assert label(store, SMALL, forces=True, workers=1).labelled == 2
    assert store.forces("atomization_energy", [first])[first].shape == (2, 3)


def test_failures_are_kept_until_they_are_retried(store, cli):
    result = cli("label", "--basis", "sto-3g", "--timeout", "1e-9")
    assert result.returncode == 1
    assert "fluoride" in result.stderr
    assert ["timed out" in failure.cause for failure in store.failures()] == [True, True]
    assert "pbe0/sto-3g: 'hydrogen' (H2): " in cli("label", "--show-failed").stdout
    assert label(store, SMALL).failed_before == 2
    assert label(store, SMALL, retry_failed=True).labelled == 2
    assert not store.failures()


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["--xc", "pbe-nought"], "pbe-nought"),
        (["--basis", "def2-huge"], "def2-huge"),
        (
            ["--basis", "cc-pvdz", "--no-skip-unfit"],
            "'iodide' (HI): basis 'cc-pvdz' has no functions for I",
        ),
        (["--no-skip-unfit"], "'odd' (HCl): multiplicity 2 is impossible"),
        (["--method", "gfn2-xtb", "--density"], "gives no electron density"),
        (["--workers", "0"], "workers must be above 0"),
    ],
)
def test_refusals_come_before_any_work(store, cli, arguments, named):
    store.add([hydride(53, 1.6, name="iodide"), hydride(17, 1.3, multiplicity=2, name="odd")])
    before, result = files(store), cli("label", *arguments)
    assert result.returncode == 1
    assert named in result.stderr
    assert result.stderr.count("\n") == 1
    assert files(store) == before


def test_a_molecule_that_the_method_cannot_treat_does_not_block_the_others(store):
    unfit = hydride(92, 2.0)
    store.add([unfit])
    done = label(store, "gfn2-xtb", workers=1)
    assert (done.labelled, [failure.id for failure in done.failures]) == (2, [unfit.id])
    assert label(store, "gfn2-xtb").failed_before == 1


def test_a_method_that_fits_no_molecule_leaves_no_trace(tmp_path):
    store = Store(tmp_path)
    store.add([hydride(92, 2.0)])
    before = files(store)
    with pytest.raises(MolscatterError, match=r"it holds U.*nothing was computed"):
        label(store, "gfn2-xtb")
    assert files(store) == before


class NoForces(EMT):
    def get_forces(self, atoms):
        raise RuntimeError("no gradient")


@pytest.mark.parametrize("has_energy", [True, False])
def test_failed_forces_are_not_tried_again_and_do_not_block_the_energy(tmp_path, has_energy):
    store, method = Store(tmp_path), CalculatorMethod("emt", NoForces())
    store.add([hydride(1, 0.74)])
    if has_energy:
        label(store, method)
    assert len(label(store, method, forces=True).failures) == 1
    again = label(store, method, forces=True)
    assert (again.failures, again.failed_before) == ([], 1)
    label(store, method)
    assert len(store.labelled(method)) == 1
    assert len(label(store, method, forces=True, retry_failed=True).failures) == 1


@dataclass(frozen=True)
class KilledOnFluorine(XTB):
    """Its worker is killed once for each file in the folder."""

    folder: str = ""

    def free_atom(self, atom, memory):
        tokens = list(Path(self.folder).glob("kill*"))
        if tokens and atom.formula == "F":
            tokens[0].unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        return super().free_atom(atom, memory)


def test_a_worker_killed_during_a_free_atom_fails_no_molecule(store, tmp_path):
    method = KilledOnFluorine(str(tmp_path))
    for name in ("kill1", "kill2", "kill3"):
        (tmp_path / name).touch()
    done = label(store, method, workers=1)
    assert (done.labelled, done.postponed, store.failures()) == (1, 1, [])
    assert label(store, method, workers=1).labelled == 1  # in spite of one more kill


def test_a_stored_free_atom_that_is_an_ion_is_not_used(tmp_path):
    store = Store(tmp_path)
    store.add([hydride(58, 2.0)])
    cation = {"Ce": {"energy": -1.0, "multiplicity": 2}}
    store.add_atom_references(Provenance("gfn2-xtb", XTB()), cation)
    assert "not the neutral atom" in label(store, XTB(), workers=1).failures[0].cause


def test_a_quick_method_does_not_commit_each_molecule(store, monkeypatch):
    store.add(hydride(1, length) for length in np.linspace(0.5, 0.7, 300))
    monkeypatch.setattr("molscatter.steps.label.WRITE_SECONDS", 1e9)
    add_labels = Mock(wraps=store.add_labels)
    monkeypatch.setattr(store, "add_labels", add_labels)
    assert label(store, "gfn2-xtb", forces=True, workers=1).labelled == 302
    assert add_labels.call_count == 1
    assert len(store.labelled(XTB(), forces=True)) == 302


def test_a_spent_budget_postpones_the_rest(store):
    done = label(store, SMALL, seconds=0)
    assert (done.labelled, done.postponed, len(unlabelled(store, SMALL))) == (0, 2, 2)


def test_a_killed_run_keeps_its_finished_labels_longest_first(store):
    store.add(hydride(1, length) for length in np.linspace(0.5, 0.7, 100))
    command = [sys.executable, "-m", "molscatter", "label", "--workers", "1", "--store", store.path]
    with subprocess.Popen(command) as process:
        while not len(store.labelled()) and process.poll() is None:
            time.sleep(0.02)
        process.kill()
    assert store.ids()[1] in store.labelled()
    assert len(store.labelled()) < len(store)
    assert not store.failures()


def test_a_daemonic_process_can_label(store):
    process = multiprocessing.get_context("spawn").Process(
        target=label, args=(store, SMALL), daemon=True
    )
    process.start()
    process.join()
    assert len(store.labelled()) == 2


def test_relaxation_finds_the_bond_length_or_refuses():
    [(_, relaxed)] = relax([hydride(1, 0.9)], Method())
    assert np.linalg.norm(np.diff(relaxed.positions, axis=0)) == pytest.approx(0.76, abs=0.005)
    with pytest.raises(MolscatterError, match="no functions for U"):
        list(relax([hydride(92, 2.0)], SMALL))
