from dataclasses import replace

import ase.io
import numpy as np
import pytest
from ase import Atoms
from typer.testing import CliRunner

from molscatter import Calculator, MolscatterError, load_atoms, load_model, relax
from molscatter.cli import app
from tests.chem.methods.test_relaxation import SADDLES

pytestmark = pytest.mark.filterwarnings("ignore::molscatter.UnfamiliarWarning")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*words):
    return CliRunner().invoke(app, list(words), catch_exceptions=False)


def test_minima_are_written_for_ase_and_for_add_and_a_bad_record_costs_only_itself():
    flat = Atoms("NH3", SADDLES["NH3"], info={"name": "1e5", "gap": 7.0})
    ase.io.write("in.extxyz", [flat, Atoms("Ar2", [[0, 0, 0], [0, 0, 4]])])
    result = run("relax", "organic", "in.extxyz", "--smiles", "CC(=O)[O-]", "--out", "out.extxyz")
    assert result.exit_code == 3 and "in.extxyz, molecule 2" in result.stderr

    ammonia, acetate = written = ase.io.read("out.extxyz", ":")
    assert ammonia.get_angle(1, 0, 2) < 115 and acetate.info["charge"] == -1
    assert ammonia.info["name"] == "1e5" and "gap" not in ammonia.info
    calculator = Calculator("organic")
    for atoms in written:
        assert atoms.info["converged"] and not atoms.info["bonds_changed"]
        assert np.abs(calculator.get_forces(atoms)).max() < 0.002
        assert atoms.get_potential_energy() == pytest.approx(calculator.results["energy"], abs=1e-4)

    assert run("add", "out.extxyz").exit_code == 0
    stored = [atoms.info["atomization_energy"] for atoms in load_atoms("store")]
    assert stored == pytest.approx([atoms.info["atomization_energy"] for atoms in written])


def test_only_an_unchanged_output_is_replaced(tmp_path):
    words = "relax", "organic", "--smiles", "O", "--out", "out.xyz"
    assert run(*words).exit_code == run(*words).exit_code == 0
    out = tmp_path / "out.xyz"
    out.write_text(edited := out.read_text().replace('name="O"', 'name="mine"'))
    with pytest.raises(MolscatterError, match="--force"):
        run(*words)
    with pytest.raises(MolscatterError, match="never saw Na"):
        run("relax", "organic", "--smiles", "[Na+]", "--out", "out.xyz", "--force")
    assert out.read_text() == edited


def test_a_bond_that_forms_is_reported():
    relaxed = relax("organic", Atoms("HF", [[0, 0, 0], [0, 0, 1.25]]))
    assert relaxed.get_distance(0, 1) < 1.05
    assert relaxed.info["bonds_changed"] and "H1-F2" in relaxed.info["note"]


def test_a_model_without_forces_is_refused():
    model = load_model("organic")
    model = replace(model, target=replace(model.target, extensive=False))
    with pytest.raises(MolscatterError, match="gives no forces"):
        relax(model, "O")
