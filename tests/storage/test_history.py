"""Removing and replacing records, and taking it back."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from molscatter import MolscatterError, open_dataset
from molscatter.cli import app
from molscatter.molecules.quantity import Quantity
from molscatter.steps.export import export
from molscatter.steps.remove import remove
from molscatter.steps.status import status
from molscatter.storage.records import Label
from molscatter.storage.store import Store
from molscatter.storage.tables import importing
from molscatter.storage.upkeep import compact, find_damage
from tests.storage.samples import METHOD, PRESET, Method, chain, valued

LABEL = "atomization_energy@pbe0/def2-svp"


def test_a_removed_molecule_leaves_every_reader_until_it_is_undone(filled, tmp_path):
    before, early = open_dataset(filled.path).load(), filled.frozen()
    remove(filled, ["m1", str(chain(2).id), "m4"])
    compact(filled)
    assert [m.name for m in filled.molecules()] == ["m0", "m3", "ø 007"]
    assert filled.values(LABEL)[1].tolist() == [-2.25]
    assert len(filled.featurized(PRESET.settings.key)) == 2
    summary = status(filled)
    assert [summary[key] for key in ("molecules", "labelled", "failed", "removed")] == [3, 2, 0, 3]
    assert summary["sources"][0]["properties"]["atomization_energy"]["molecules"] == 1
    assert export(filled, tmp_path / "out.csv").molecules == 3
    atoms = np.repeat([True, False, False, True, False, True], before["size"].values)
    expected = before.drop_vars("gap").isel(molecule=[0, 3, 5], atom=atoms)
    assert open_dataset(filled.path).equals(expected)
    assert len(early.values(LABEL)[0]) == len(filled.including_removed().values(LABEL)[0]) == 2
    filled.undo(1)
    assert open_dataset(filled.path).identical(before)
    assert not find_damage(filled)


def test_what_was_removed_stays_out_of_a_nightly_import(store):
    nightly = valued({0: 1.0, 1: 2.0, 2: 3.0})
    store.add(nightly, [Path("a.csv")])
    remove(store, ["m0"])
    remove(store, ["m1"], property_name="e")
    for replace in (False, True):
        added = store.add(nightly, [Path("a.csv")], replace=replace)
        assert (added.molecules, added.values, added.removed) == (0, 0, 2)
    store.add_labels(METHOD, [Label(chain(0).id, {"gap": 1.0})])  # removed while it was computed
    assert [known.name for known in store.properties()] == ["e"]
    store.add(valued({1: 2.5}), [Path("a.csv")])  # corrected
    assert store.values("e")[1].tolist() == [2.5, 3]
    with pytest.raises(MolscatterError, match="e@a has been stored anew"):
        store.undo(2)
    assert store.values("e")[1].tolist() == [2.5, 3]


def test_removing_a_source_ends_its_rivalry(filled):
    removed = remove(filled, source="paper", with_molecules=True)
    assert (removed.values, removed.molecules) == (3, 2)  # m2 also has a label
    assert filled.resolve("atomization_energy").qualified == LABEL
    with pytest.raises(MolscatterError, match="was removed"):
        filled.resolve("atomization_energy@paper")


def test_removed_labels_and_forces_are_computed_again(filled):
    remove(filled, property_name="forces")
    remove(filled, ["m2"], property_name="atomization_energy", source=METHOD.name)
    assert filled.labelled(Method()).tolist() == [chain(3).id]
    assert not len(filled.labelled(Method(), forces=True))
    filled.add_labels(METHOD, [Label(chain(2).id, {"atomization_energy": -1.5, "gap": 0})])
    assert (filled.values(LABEL)[1].tolist(), filled.values("gap")[1]) == ([-1.5, -2.25], [9.5])


def test_replacing_corrects_values_and_forces_once(store, monkeypatch):
    def version(value):
        forces = {"forces": np.full((2, 3), value)}
        return [
            chain(0, properties={"e": value}, forces=forces),
            *valued({1: 5.0}),
            *valued({1: 6.0}),
        ]

    monkeypatch.setattr(importing, "BATCH_ATOMS", 4)
    options = {"files": [Path("a.xyz")], "quantities": {"e": Quantity("kcal/mol", True, "forces")}}
    store.add(version(1.0), **options)
    counts = [store.add(version(2.0), replace=True, **options) for _ in range(2)]
    assert [(added.replaced, len(added.conflicts)) for added in counts] == [(2, 1), (0, 1)]
    assert store.values("e")[1].tolist() == [2, 5]
    assert store.forces("e", store.ids())[chain(0).id][0, 0] == 2
    records = [(r.name, r.what, r.old, r.new) for r in store.changed_records(1)]
    assert records == [("m0", "e@a", 1, 2), ("m0", "forces@a", None, None)]
    store.undo(1)
    assert store.values("e")[1].tolist() == [1, 5]
    assert store.source("a").counts == {"e": 2}


def test_corrections_in_a_new_file_must_name_their_source(store):
    store.add(valued({0: 1.0}), [Path("a.csv")])
    with pytest.raises(MolscatterError, match="--source a to replace"):
        store.add(valued({0: 2.0}), [Path("fixed.csv")], replace=True)
    assert store.add(valued({0: 2.0}), [Path("fixed.csv")], source="a", replace=True).replaced == 1


def test_replacing_can_give_a_whole_column_its_unit(store):
    in_kcal = {"source": "s", "quantities": {"e": Quantity("kcal/mol")}, "replace": True}
    store.add(valued({0: 1.0, 1: 2.0}), source="s")
    with pytest.raises(MolscatterError, match="all of the source's files"):
        store.add(valued({0: 627.5}), **in_kcal)
    assert store.add(valued({0: 627.5, 1: 1255.0}), **in_kcal).replaced == 2
    assert (store.resolve("e@s").unit, store.values("e")[1].tolist()) == ("kcal/mol", [627.5, 1255])
    store.undo(1)
    assert (store.resolve("e@s").unit, store.values("e")[1].tolist()) == ("", [1, 2])


@settings(max_examples=4)
@given(
    st.lists(
        st.tuples(st.integers(0, 3), st.sampled_from(["molecule", "value", "replace"])), max_size=5
    )
)
def test_undoing_all_changes_gives_back_the_first_values(steps):
    with TemporaryDirectory() as folder:
        store, expected = Store(folder), dict.fromkeys(range(4), 0.5)
        store.add(valued(expected), source="s")
        for number, (n, step) in enumerate(steps):
            if n not in expected or len(expected) == 1:
                continue
            if step == "replace":
                expected[n] = number
                store.add(valued({n: number}), source="s", replace=True)
            else:
                del expected[n]
                remove(store, [f"m{n}"], property_name="e" if step == "value" else None)
            assert store.values("e")[1].tolist() == list(expected.values())
        for change in reversed(store.changes()):
            store.undo(change.number)
        assert Store(folder).values("e")[1].tolist() == [0.5] * 4


@pytest.mark.parametrize(
    ("molecules", "options", "message"),
    [
        ([], {}, "name the molecules"),
        (["m0", "typo"], {}, "no molecule .* 'typo'"),
        (["m1"], {}, "2 molecules are named 'm1'; give --all"),
        (["m0"], {"property_name": "gap"}, "no value of gap"),
        ([], {"property_name": "atomization_energy"}, "2 sources"),
        ([], {"source": "papr"}, "did you mean 'paper'"),
    ],
)
def test_a_doubtful_removal_changes_nothing(filled, molecules, options, message):
    filled.add([chain(9, name="m1")])
    with pytest.raises(MolscatterError, match=message):
        remove(filled, molecules, **options)
    assert (len(filled), filled.changes()) == (7, [])


def test_commands(filled):
    def run(*arguments):
        result = CliRunner().invoke(app, [*arguments, "--store", str(filled.path)])
        assert result.exit_code == 0, result.exception
        return result.stdout

    assert "removed 1 value of gap; `molscatter undo 1`" in run("remove", "--property", "gap")
    run("remove", "m0", "--reason", "a failed job")
    assert "removed 1 molecule (m0): a failed job" in run("history")
    assert "m2  gap@pbe0/def2-svp = 9.5" in run("history", "1")
    assert "removed molecules: 1" in run("status")
    run("undo", "2")
    assert [bool(change["undone"]) for change in json.loads(run("history", "--json"))] == [
        False,
        True,
    ]
