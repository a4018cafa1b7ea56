from pathlib import Path

import pytest

from molscatter.cli.status import status
from molscatter.errors import MolscatterError
from molscatter.molecules.molecule import Molecule
from molscatter.steps import journal
from molscatter.storage.store import Store

RECIPE = Path("night.toml")


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "store")
    store.add([Molecule([1], [0, 0, 0])])
    return store


def states(store):
    return [run.state for run in journal.flow_runs(store.path)]


def test_older_models_take_a_flag(store, tmp_path, capsys):
    (file := tmp_path / "model").write_bytes(b"opaque")
    for mae in (3.25, 2.25, 1.25):
        record = {"model": "neural", "preset": "readout", "n": 9, "unit": "kcal/mol"}
        record |= {"scores": {"mae": mae}, "force_mae": 0.5}
        store.add_run(str(mae), "energy", record, {"ids": store.ids()}, file)
    store.make_current(store.runs()[1])
    status(store.path)
    text = capsys.readouterr().out
    assert "held-out MAE 2.25 kcal/mol, MAE of forces 0.5 kcal/mol/Å" in text
    assert "1 of 3; --all" in text
    assert text.count("MAE") == 2
    status(store.path, show_all=True)
    assert capsys.readouterr().out.count("held-out MAE") == 3


def test_each_way_for_a_run_to_end_is_shown(store, capsys):
    with journal.recording(store.path, RECIPE):
        journal.note("trained")
        assert states(store) == ["running"]
    for error in (MolscatterError("no SCF\x1b[2J"), KeyError("bug"), KeyboardInterrupt()):
        with pytest.raises(type(error)), journal.recording(store.path, RECIPE):
            journal.note("labelled 3")
            raise error
    assert states(store) == ["done", "failed", "failed", "interrupted"]
    status(store.path)
    lines = [line.strip() for line in capsys.readouterr().out.splitlines()]
    assert lines[-7::2] == [
        "last step: labelled 3",
        "error: KeyError: 'bug'",
        r"error: no SCF\x1b[2J",
        "trained",
    ]


def test_a_first_run_is_kept_once_there_is_a_store(tmp_path):
    store = Store(tmp_path / "store")
    with journal.recording(store.path, RECIPE):
        journal.note("nothing stored")
        assert not store.path.exists()
        store.add([Molecule([1], [0, 0, 0])])
    assert states(store) == ["done"]


def test_the_journal_is_bounded_and_survives_a_torn_line(store, monkeypatch):
    monkeypatch.setattr(journal, "KEPT", 2)
    for _ in range(4):
        with journal.recording(store.path, RECIPE):
            pass
    last = max((store.path / journal.FOLDER).iterdir())
    last.write_bytes(last.read_bytes()[:-5])
    assert states(store) == ["done", "interrupted"]
