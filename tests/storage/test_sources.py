"""Which source a file joins."""

import shutil
from pathlib import Path

import pytest

from molscatter.molecules.property_name import PropertyName
from molscatter.steps.add import add
from molscatter.storage.store import Store
from tests.storage.samples import valued

RELEASE = Path(__file__).parents[1] / "releases" / "0.1.0" / "project.zip"


def names(store):
    return [source.name for source in store.sources()]


@pytest.mark.parametrize("move", [shutil.move, shutil.copytree])
def test_a_moved_file_that_has_grown_keeps_its_source(tmp_path, move):
    old, new = tmp_path / "old", tmp_path / "new"
    Store(old / "store").add(valued({0: 1.0, 1: 2.0, 2: 3.0}), [old / "set.xyz"])
    (old / "set.xyz").touch()
    move(old, new)
    store = Store(new / "store")
    added = store.add(valued({0: 1.0, 1: 2.0, 2: 3.5, 3: 4.0}), [new / "set.xyz"])
    assert (names(store), added.values, len(added.conflicts)) == (["set"], 1, 1)


def test_a_file_that_moved_with_its_store_may_have_all_new_records(tmp_path):
    Store(tmp_path / "old" / "store").add(valued({0: 1.0}), [tmp_path / "old" / "today.csv"])
    store = Store((tmp_path / "old").rename(tmp_path / "new") / "store")
    store.add(valued({1: 2.0}), [tmp_path / "new" / "today.csv"])
    assert store.values("e@today")[1].tolist() == [1, 2]


@pytest.mark.parametrize("values", [{0: 9.0, 1: 8.0, 2: 7.0}, {0: 1.0, 4: 5.0, 5: 6.0}, {7: 1.0}])
def test_different_files_with_one_name_stay_apart(store, values):
    store.add(valued({0: 1.0, 1: 2.0, 2: 3.0}), [Path("pbe/set.xyz")])
    store.add(valued(values), [Path("ccsd/set.xyz")])
    assert names(store) == ["set", "set-2"]


def test_a_released_project_keeps_its_source_where_it_is_unpacked(tmp_path):
    shutil.unpack_archive(RELEASE, tmp_path)
    file, store = tmp_path / "emt.extxyz", Store(tmp_path / "store")
    lines = file.read_text().splitlines(keepends=True)
    symbol, _, *rest = lines[2].split()
    file.write_text(
        "".join([*lines, *lines[:2], " ".join([symbol, "0.1", *rest]), "\n", *lines[3:5]])
    )
    assert add(store, [file]).added.molecules == 1
    assert names(store) == ["pbe/sto-3g", "hf/sto-3g", "emt"]
    assert len(store.forces("energy", store.ids())) == 13


@pytest.mark.parametrize("parts", [("gap", ""), ("gap", "pbe0/def2-svp"), ("gap@qm9", "export")])
def test_a_property_name_is_split_as_it_was_spelled(parts):
    assert PropertyName.parse(str(PropertyName(*parts))) == parts
