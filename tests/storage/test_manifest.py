"""Manifests that are damaged, older than the segments, or of format 1."""

import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from molscatter import MolscatterError, open_dataset
from molscatter.steps.export import export
from molscatter.storage.engine import format1, manifest
from molscatter.storage.engine.segment import checksum
from molscatter.storage.records import Label
from molscatter.storage.store import Store
from molscatter.storage.upkeep import compact, find_damage, repair_manifest
from tests.storage.samples import METHOD, chain, flip, valued

FORMAT_1 = Path(__file__).parent / "format-1"
MANIFEST = "molscatter.json"


@pytest.fixture
def released(tmp_path):
    return Store(shutil.copytree(FORMAT_1, tmp_path / "store"))


def contents(store):
    return open_dataset(store.path).drop_vars("run_model_path").drop_attrs().load()


def rewrite_format_1(store, change):
    """Make the manifest that the release would have written for a changed state."""
    state = json.loads((FORMAT_1 / MANIFEST).read_text())["state"]
    change(state)
    file = {"format": 1, "checksum": checksum(json.dumps(state).encode()), "state": state}
    (store.path / MANIFEST).write_text(json.dumps(file))


def claim_a_later_format(path):
    path.write_bytes(path.read_bytes().replace(b'"format": 2', b'"format": 3'))


@pytest.mark.parametrize("harm", [flip, Path.unlink, claim_a_later_format])
@pytest.mark.parametrize("pattern", [MANIFEST, "commits/*.json"])
def test_either_manifest_restores_the_other(filled, harm, pattern):
    before = filled.snapshot().state
    (path,) = filled.path.glob(pattern)
    harm(path)
    assert Store(filled.path).snapshot().state == before
    assert [damage.error.path for damage in find_damage(filled)] == [path]
    repair_manifest(filled)
    assert (find_damage(filled), filled.snapshot().state) == ([], before)


@pytest.mark.parametrize("fixture", ["filled", "released"])
def test_a_backup_copied_over_the_store_hides_nothing(request, tmp_path, fixture):
    store = request.getfixturevalue(fixture)
    backup = shutil.copytree(store.path, tmp_path / "backup")
    store.add(valued({8: 1.5}), source="later")
    compact(store)
    shutil.copytree(backup, store.path, dirs_exist_ok=True)
    assert [damage.error.fault for damage in find_damage(store)] == ["older than the segments"]
    store = Store(store.path)
    store.add([chain(9)])
    assert (len(store), store.values("e")[1].tolist(), find_damage(store)) == (8, [1.5], [])


def test_segments_from_another_copy_of_the_store_are_named_and_kept(filled, tmp_path):
    other = Store(shutil.copytree(filled.path, tmp_path / "other"))
    filled.add([chain(8)])
    (ours,) = {
        p.name for p in filled.path.glob("segments/*")
    } - other.snapshot().state.segments().keys()
    other.add([chain(9)])
    shutil.copytree(other.path, filled.path, dirs_exist_ok=True)
    Store(filled.path).add([chain(10)])
    assert [damage.segment for damage in find_damage(Store(filled.path))] == [ours]


def test_format_1_is_read_in_place_and_upgraded_by_the_first_write(released):
    before, content = contents(released), (released.path / MANIFEST).read_bytes()
    released.add([chain(0)])
    assert (released.path / MANIFEST).read_bytes() == content
    released.add_atom_references(METHOD, {"C": {"energy": -1}})
    assert json.loads((released.path / MANIFEST).read_text())["format"] == 2
    assert contents(released).identical(before)
    assert not find_damage(released)


@pytest.mark.parametrize(
    ("columns", "energies", "with_forces"),
    [
        ({"energy": "kcal/mol", "dispersion_energy": "kcal/mol"}, 2, ["energy"]),
        ({"Total Energy": "kcal/mol", "gap": "kcal/mol"}, 1, ["Total Energy"]),
        ({"U0": "kcal/mol", "binding_energy": ""}, 1, ["U0"]),
        ({"dft_energy": "kcal/mol", "xtb_energy": "kcal/mol"}, 2, []),
        ({"dispersion_energy": "kcal/mol", "solvation_energy": "kcal/mol"}, 1, []),
    ],
)
def test_format_1_columns_get_their_quantities(released, columns, energies, with_forces):
    def rename(state):
        for entry, (column, unit) in zip(state["properties"][1:], columns.items(), strict=True):
            entry |= {"column": column, "qualified": f"{column}@m", "unit": unit}

    rewrite_format_1(released, rename)
    found = released.properties()[1:]
    assert sum(known.is_energy for known in found) == energies
    assert [known.column for known in found if known.force_codes != (None,)] == with_forces


@settings(max_examples=12)
@given(
    place=st.one_of(st.integers(0, 72), st.integers(0, 10**6)), character=st.sampled_from(b'3"e')
)
def test_one_changed_character_in_format_1_is_found(place, character):
    content = (FORMAT_1 / MANIFEST).read_bytes()
    altered = bytearray(content)
    altered[place % len(content)] = character
    state = format1.with_damaged_frame(bytes(altered)) or format1.corrected(bytes(altered))
    assert state == format1.parse(content)


def test_a_writer_mends_an_altered_manifest_of_format_1(released):
    before = contents(released)
    flip(released.path / MANIFEST)
    assert [damage.error.fault for damage in find_damage(released)] == ["altered"]
    released.add([chain(0)])
    assert contents(released).identical(before)
    assert not find_damage(released)


def test_an_older_manifest_of_format_1_is_completed_from_the_segments(released):
    def go_back(state):
        del state["tables"]["values"]["segments"][1:], state["tables"]["forces"]
        del state["properties"][2], state["runs"]["first"], state["current"]["gap"]
        state["properties"][1]["count"] = 0

    rewrite_format_1(released, go_back)
    released.add([chain(9)])
    assert released.values("atomization_energy@pbe0/def2-svp")[1].tolist() == [-1.25, -2.25]
    assert released.values("column_2@recovered")[1].tolist() == [9.5]
    assert len(released.labelled(forces=True)) == len(released.runs()) == 1
    assert not find_damage(released)


def test_without_any_manifest_the_data_is_exported_and_nothing_is_written(released, tmp_path):
    (released.path / MANIFEST).write_text("{")
    done = export(released, tmp_path / "out.csv")
    assert (done.molecules, "names and units" in done.losses[0]) == (6, True)
    assert "m2,H6,-102.5,-1.25,9.5" in (tmp_path / "out.csv").read_text()
    with pytest.raises(MolscatterError, match=r"backup.*--repair"):
        released.add_labels(METHOD, [Label(chain(0).id, {"gap": 1})])
    repair_manifest(released)
    assert (released.add([chain(9)]).molecules, len(released), find_damage(released)) == (1, 7, [])
    assert (released.path / f"{MANIFEST}.damaged").read_text() == "{"


def test_a_kill_at_any_step_of_a_commit_leaves_a_whole_store(store, tmp_path, monkeypatch):
    for number in range(3):  # the next write merges these segments, and retires them
        store.add([chain(number)])
    moments = []

    def copy_store(_):
        moments.append(shutil.copytree(store.path, tmp_path / str(len(moments))))

    with monkeypatch.context() as patch:
        patch.setattr(manifest, "sync", copy_store)
        store.add([chain(3)])
    assert [len(Store(path)) for path in moments] == [3, 3, 4, 4]
    for killed in map(Store, moments):
        assert not find_damage(killed)
        killed.add([chain(3)])
        assert (len(killed), find_damage(killed)) == (4, [])
        assert len(list(killed.path.glob("segments/*"))) == 1
