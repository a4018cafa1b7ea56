import csv
import io
import subprocess
import sys

import numpy as np
import pytest
from ase.collections import g2

from molscatter import load_model
from molscatter.chem.readers import Remarks, read_records
from molscatter.errors import MolscatterError
from molscatter.molecules.molecule import Molecule
from molscatter.steps import predict as step
from molscatter.steps.train import train
from molscatter.storage.store import Store


def frame(name, comment=""):
    atoms = g2[name]
    lines = (f"{atom.symbol} {atom.x} {atom.y} {atom.z}\n" for atom in atoms)
    return f"{len(atoms)}\n{comment or name}\n{''.join(lines)}"


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    folder = tmp_path_factory.mktemp("predict")
    store = Store(folder / "store")
    store.add(
        Molecule(
            a.numbers, a.positions, properties={"energy": -np.exp(-a.get_all_distances()).sum()}
        )
        for a in g2
        if {*a.numbers} <= {1, 6, 8} and a.numbers.sum() % 2 == 0
    )
    train(store, "energy", model="ridge", folds=0, out=folder / "model")
    return folder / "model"


def test_rows_stay_aligned_across_batches(model_path, tmp_path, monkeypatch):
    monkeypatch.setattr(step, "BATCH_ATOMS", 6)
    names = ["CH4", "NH3", "H2O", "C6H6", "CH3OH"]
    (tmp_path / "a.xyz").write_text("1\nbroken\nC 0 0\n" + "".join(map(frame, names)))
    model = load_model(model_path)
    rows = list(step.predict(model, read_records([tmp_path / "a.xyz"]), Remarks()))
    assert [row.name for row in rows] == ["broken", *names]
    assert [bool(row.error) for row in rows] == [True, False, True, False, False, False]
    expected = model.assess([g2[name] for name in names if name != "NH3"]).value
    assert [row.prediction for row in rows if not row.error] == pytest.approx(expected, abs=1e-3)
    assert rows[1].lower < rows[1].prediction < rows[1].upper


def test_a_bad_value_does_not_cost_a_prediction(model_path, tmp_path):
    (tmp_path / "a.csv").write_text("smiles,y\nCO,<1\nCC,2\n")
    rows = step.predict(load_model(model_path), read_records([tmp_path / "a.csv"]), Remarks())
    assert [row.error for row in rows] == ["", ""]


def test_a_lone_bad_record_is_the_error(model_path):
    with pytest.raises(MolscatterError, match=r"--smiles: .*\bS\b"):
        list(step.predict(load_model(model_path), read_records([], ["CS"]), Remarks()))


def test_the_command(cli, model_path, tmp_path):
    (tmp_path / "a.xyz").write_text(frame("H2O", 'name="=1+1"') + frame("NH3"))
    result = cli("predict", model_path, "a.xyz", "--smiles", "CCO <script>alert(1)</script>")
    assert result.stdout.startswith("name,prediction,lower,upper,unfamiliar,note,error\n")
    water, ammonia, ethanol = csv.DictReader(io.StringIO(result.stdout))
    assert (water["name"], ethanol["name"]) == ("'=1+1", "<script>alert(1)</script>")
    assert (float(water["prediction"]) < 0, ammonia["prediction"]) == (True, "")
    assert "built from SMILES" in ethanol["note"] and "built from SMILES" in result.stderr
    assert "skipped a.xyz, molecule 2" in result.stderr
    assert result.returncode == 3


def test_predicting_from_xyz_loads_only_what_it_needs(model_path, tmp_path):
    (tmp_path / "a.xyz").write_text(frame("H2O"))
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "molscatter",
        "predict",
        model_path,
        "a.xyz",
    ]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    loaded = {line.split()[-1] for line in result.stderr.splitlines()}
    assert "torch" in loaded
    assert not loaded & {"rdkit", "zarr", "prefect", "pyscf", "sklearn", "pandas", "numba"}


def test_a_geometry_of_another_origin_is_noted(model_path, tmp_path):
    (tmp_path / "a.xyz").write_text(frame("CH3OH") + frame("CH3OH", "geometry=pm6"))
    same, other = step.predict(
        load_model(model_path), read_records([tmp_path / "a.xyz"]), Remarks()
    )
    assert not same.note and "(pm6) was not made as the training set's were" in other.note
