import re
import shutil

import pytest

from molscatter import MolscatterError, open_dataset
from molscatter.storage.records import Label
from molscatter.storage.store import Store
from molscatter.storage.upkeep import compact, find_damage
from tests.storage.samples import METHOD, chain


def flip(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def test_verify_names_any_file(filled):
    for path in [path for path in filled.path.glob("segments/**/*") if path.is_file()][::3]:
        content = path.read_bytes()
        flip(path)
        assert [(d.error.path, d.error.fault) for d in find_damage(filled)] == [(path, "altered")]
        path.write_bytes(content)


@pytest.mark.parametrize("harm", [flip, lambda path: path.unlink()])
@pytest.mark.parametrize(
    "pattern",
    [
        "molecules-*/positions/c.*",
        "values-*/value/c.*",
        "features-*/values/zarr.json",
        "run-*/model",
    ],
)
def test_reading_damage_is_an_error_that_names_it(filled, harm, pattern):
    path = next(filled.path.glob(f"segments/{pattern}"))
    harm(path)
    with pytest.raises(MolscatterError, match=re.escape(str(path))):
        open_dataset(filled.path).load()


def test_verify_command(filled, cli):
    assert cli("verify").stdout == "store is intact\n"
    shutil.rmtree(lost := next(filled.path.glob("segments/values-*")))
    flip(next(filled.path.glob("segments/features-*/values/c.*")))
    result = cli("verify")
    assert result.returncode == 1
    assert f"{lost.name}/zarr.json is missing; restore" in result.stdout
    assert "c.0.0 is altered; run `molscatter rebuild`" in result.stdout


@pytest.mark.parametrize("harm", [flip, lambda path: path.unlink()])
def test_a_damaged_manifest_costs_no_segment(filled, harm):
    before = sorted(filled.path.glob("segments/*"))
    harm(filled.path / "molscatter.json")
    with pytest.raises(MolscatterError, match=r"molscatter.json is .*backup"):
        filled.add_labels(METHOD, [Label(1, {"gap": 1})])
    assert sorted(filled.path.glob("segments/*")) == before


def test_an_old_manifest_costs_no_newer_segment(filled):
    old = (filled.path / "molscatter.json").read_bytes()
    filled.add_labels(METHOD, [Label(filled.ids()[0], {"gap": 1})])
    compact(filled)
    newer = set(filled.path.glob("segments/*"))
    (filled.path / "molscatter.json").write_bytes(old)
    Store(filled.path).add([chain(9)])
    assert newer < set(filled.path.glob("segments/*"))


def test_merging_neither_hides_damage_nor_stops_at_it(filled):
    flip(path := next(filled.path.glob("segments/values-*/value/c.*")))
    for id_ in filled.ids():
        filled.add_labels(METHOD, [Label(id_, {"homo": 1})])
    assert Store(filled.path).values("homo")[1].tolist() == [1] * 6
    assert [damage.error.path for damage in find_damage(filled)] == [path]
