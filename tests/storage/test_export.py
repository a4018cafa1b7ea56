import csv
import json
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import ase.io
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from molscatter import MolscatterError, open_dataset
from molscatter.chem.readers import Units
from molscatter.molecules.molecule import Molecule
from molscatter.steps.add import add
from molscatter.steps.export import export
from molscatter.storage.store import Store
from tests.storage.samples import chain


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def test_csv(original, tmp_path):
    export(original, tmp_path / "out.csv")
    header, *rows = rows_of(tmp_path / "out.csv")
    energies = ["atomization_energy@paper", "atomization_energy@pbe0/def2-svp"]
    assert header == ["name", "formula", *energies, "gap"]
    assert rows[2:4] == [["m2", "H6", "-102.5", "-1.25", "9.5"], ["m3", "H2", "", "-2.25", ""]]


def test_text_stays_text_in_a_spreadsheet(store, tmp_path):
    names = ["=1+1", " @SUM(A1)", "-2+3", "a\r=1", 'x,"y"']
    store.add(chain(n, name=name, properties={"=A1": -1.5}) for n, name in enumerate(names))
    for _ in range(2):
        export(store, tmp_path / "out.csv")
    header, *rows = rows_of(tmp_path / "out.csv")
    assert header[2] == "'=A1"
    assert [row[0] for row in rows] == ["'=1+1", "' @SUM(A1)", "'-2+3", "a\\r=1", 'x,"y"']
    assert rows[0][2] == "-1.5"


def test_ase_reads_extxyz(original, tmp_path):
    export(original, tmp_path / "out.extxyz")
    frames = ase.io.read(tmp_path / "out.extxyz", ":")
    assert (frames[2].info["name"], frames[2].info["gap"]) == ("m2", 9.5)
    np.testing.assert_allclose(frames[4].positions, chain(4).positions, atol=1e-12)


@settings(max_examples=10)
@given(
    name=st.text("ab0F =\"'\\,;#ø", min_size=1).filter(str.strip),
    column=st.sampled_from(["energy", "log S (mol/L)", "a=b", "gap@qm9"]),
    value=st.floats(allow_nan=False, allow_infinity=False, allow_subnormal=False),
)
def test_extxyz_adds_back_the_same(name, column, value):
    positions, forces = np.random.default_rng(0).normal(size=(2, 3, 3))
    fields = {
        "name": name,
        "smiles": "[OH2+]",
        "geometry": "mmff94",
        "charge": 1,
        "multiplicity": 2,
    }
    ion = Molecule(
        [8, 1, 1], 2 * positions, properties={column: value}, forces={"forces": forces}, **fields
    )
    with TemporaryDirectory() as folder:
        store, copy = Store(Path(folder, "store")), Store(Path(folder, "copy"))
        store.add([ion, chain(1, name="007")])
        export(store, out := Path(folder, "out.extxyz"))
        assert add(copy, [out]).is_complete
        xr.testing.assert_allclose(*(open_dataset(s.path) for s in (copy, store)), 1e-14, 1e-300)
        np.testing.assert_allclose(ase.io.read(out, 0).get_forces(), forces / 23.0605, rtol=1e-5)
        assert add(store, [out], units=Units.declared(["kcal/mol"])).added.values == 0


def test_xarray_reads_zarr(filled, tmp_path):
    columns = ["../up", "zarr.json", "__x", "A/b", "a_b", "GAP", "n" * 300, ".", "atom."]
    filled.add([chain(0, properties={name: n for n, name in enumerate(columns)})], source="odd")
    for _ in range(2):
        export(filled, tmp_path / "out.zarr")
    assert {path.name for path in tmp_path.iterdir()} == {"store", "out.zarr"}
    copy, ds = xr.open_zarr(tmp_path / "out.zarr"), open_dataset(filled.path)
    for name in ("name", "positions", "gap", "forces", "features@tiny", "failure"):
        assert copy[name].equals(ds[name])
    odd = {v.long_name: v.values[0] for v in copy.values() if v.attrs.get("source") == "odd"}
    assert odd == {name: n for n, name in enumerate(columns)}


@pytest.mark.parametrize("name", ["mine.csv", "mine.extxyz", "mine.zarr"])
def test_other_files_are_replaced_only_by_force(original, tmp_path, name):
    (path := tmp_path / name).write_text("name,formula,notes\n")
    with pytest.raises(MolscatterError, match="--force"):
        export(original, path)
    assert path.read_text() == "name,formula,notes\n"
    export(original, path, force=True)
    assert export(original, path).molecules == 6


def test_a_folder_with_other_files_is_never_replaced(original, tmp_path):
    export(original, out := tmp_path / "out.zarr")
    (out / "notes.txt").touch()
    with pytest.raises(MolscatterError, match="not an earlier output"):
        export(original, out, force=True)


def test_a_failed_export_keeps_the_earlier_one(filled, tmp_path):
    export(filled, out := tmp_path / "out.extxyz")
    before = out.read_bytes()
    next(filled.path.glob("segments/forces-*/forces/c.*")).unlink()
    with pytest.raises(MolscatterError, match=r"lost 1 row of the table forces.*another name"):
        export(filled, out)
    assert out.read_bytes() == before
    assert {path.name for path in tmp_path.iterdir()} == {"store", "out.extxyz"}


def test_status(filled, cli):
    summary = json.loads(cli("status", "--json").stdout)
    assert (summary["molecules"], summary["labelled"], summary["failed"]) == (6, 4, 1)
    assert summary["sources"][1]["settings"]["xc"] == "pbe0"
    text = cli("status").stdout
    assert all(fact in text for fact in ("xc=pbe0", "pyscf=2.15.0", "scales=3", "MAE 0.5"))


@pytest.mark.parametrize("command", ["status", "export out.csv"])
def test_commands_import_nothing_heavy(filled, tmp_path, command):
    line = [sys.executable, "-X", "importtime", "-m", "molscatter", *command.split()]
    log = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    imported = {entry.split("|")[-1].strip() for entry in log.splitlines()}
    assert "zarr" in imported
    assert not imported & {"prefect", "pyscf", "torch", "sklearn", "xarray", "rdkit"}


def test_no_store_is_an_error_and_makes_none(cli, tmp_path):
    result = cli("status")
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert not list(tmp_path.iterdir())


def test_version(cli):
    assert cli("--version").stdout == f"molscatter {version('molscatter')}\n"


def test_a_table_with_the_headings_of_an_export_is_still_the_users(original, tmp_path):
    (tmp_path / "lab.csv").write_text("name,formula,gap\nwater,H2O,7\n")
    with pytest.raises(MolscatterError, match="--force"):
        export(original, tmp_path / "lab.csv")


@pytest.mark.parametrize("name", ["out.csv", "out.extxyz", "out.zarr"])
def test_only_an_unchanged_export_of_the_same_store_is_replaced(tmp_path, name):
    ours, theirs = Store(tmp_path / "a" / "ours"), Store(tmp_path / "theirs")
    ours.add([chain(0)])
    theirs.add([chain(1)])
    export(ours, tmp_path / "a" / name)
    project = (tmp_path / "a").rename(tmp_path / "moved")
    ours, out = Store(project / "ours"), project / name
    with pytest.raises(MolscatterError, match="not an earlier output"):
        export(theirs, out)
    ours.add([chain(2)])
    assert export(ours, out).molecules == 2
    with (out / "size" / "zarr.json" if out.is_dir() else out).open("a") as file:
        file.write("\n")
    with pytest.raises(MolscatterError, match="not an earlier output"):
        export(ours, out)
