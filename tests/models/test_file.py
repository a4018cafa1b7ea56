import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from ase.build import molecule
from hypothesis import given, settings
from hypothesis import strategies as st

from molscatter import MolscatterError, fit, load_model
from tests.samples import dataset

FIXTURES = Path(__file__).parent / "format-1"
EXPECTED = json.loads((FIXTURES / "expected.json").read_text())


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "model"
    fit(*dataset(1), preset="fourier").save(path)
    return path


def rewritten(saved, path, header=(), **arrays):
    contents = dict(np.load(saved)) | arrays
    contents["molscatter"] = json.dumps(json.loads(contents["molscatter"].item()) | dict(header))
    with path.open("wb") as file:
        np.savez(file, **contents)
    return path


@pytest.mark.parametrize("name", EXPECTED)
def test_models_of_format_1_still_give_their_answers(name, tmp_path):
    """Never rewrite these files. `learned` scatters learned densities, and corrects `cheap`."""
    model = load_model(FIXTURES / name)
    model.save(tmp_path / "again")
    for each in (model, load_model(tmp_path / "again")):
        found = each.assess(molecule("H2O2", info={"cheap": 3}))
        assert [found.value, found.half_width] == pytest.approx(EXPECTED[name], abs=0.01)


def test_a_model_of_format_1_doubts_what_it_cannot_vouch_for():
    model = load_model(FIXTURES / "ridge.model")
    with pytest.warns(UserWarning, match="does not record whether it saw any"):
        model.predict(molecule("OH"))
    with pytest.warns(UserWarning, match="built from its bonds"):
        model.predict("OO")


@settings(max_examples=60)
@given(st.data())
def test_a_flipped_bit_is_refused_or_changes_nothing(saved, data):
    content = bytearray(saved.read_bytes())
    # Most bytes are numbers. The headers of the arrays and of the zip are where it goes unseen.
    with zipfile.ZipFile(saved) as file:
        starts = [entry.header_offset for entry in file.infolist()]
    start = data.draw(st.sampled_from([*starts, len(content) - 200, len(content) - 400]))
    content[start + data.draw(st.integers(0, 199))] ^= 1 << data.draw(st.integers(0, 7))
    flipped = saved.with_name("flipped")
    flipped.write_bytes(content)
    try:
        model = load_model(flipped)
    except MolscatterError as error:
        assert "damaged" in str(error) or "not a whole" in str(error)
    else:
        np.testing.assert_equal(model.arrays(), load_model(saved).arrays())


def test_files_that_are_not_whole_models_are_named(saved, tmp_path):
    content = saved.read_bytes()
    for damaged in (b"", b"text", content[: len(content) // 2]):
        (tmp_path / "model").write_bytes(damaged)
        with pytest.raises(MolscatterError, match="model: not a whole"):
            load_model(tmp_path / "model")
    with pytest.raises(MolscatterError, match="damaged"):
        load_model(rewritten(saved, tmp_path / "pickled", extra=np.array([print])))


def test_an_array_that_declares_more_than_it_holds_is_not_allocated(saved, tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
    )
    with zipfile.ZipFile(rewritten(saved, tmp_path / "huge"), "a") as file:
        file.writestr("extra.npy", header.getvalue())
    with pytest.raises(MolscatterError, match="declares the shape"):
        load_model(tmp_path / "huge")


@pytest.mark.parametrize("newer", [{"format": 3}, {"version": 99}])
def test_a_newer_format_or_architecture_is_refused(saved, tmp_path, newer):
    with pytest.raises(MolscatterError, match="upgrade molscatter"):
        load_model(rewritten(saved, tmp_path / "newer", newer))


def test_saving_replaces_a_model_and_no_other_file(saved, tmp_path):
    model, notes = load_model(saved), tmp_path / "notes.txt"
    notes.write_text("mine")
    with pytest.raises(MolscatterError, match="force"):
        model.save(notes)
    assert notes.read_text() == "mine"
    model.save(notes, force=True)
    model.save(notes)
    assert repr(load_model(notes)) == repr(model) and len(repr(model)) < 200
