import csv

import pytest
from typer.testing import CliRunner

from molscatter import MolscatterError, load_model
from molscatter.cli import app
from molscatter.models.thermo.formation import Formation
from molscatter.models.thermo.reactions import read_reaction


def thermo(*words):
    result = CliRunner().invoke(app, ["thermo", *words], catch_exceptions=False)
    return result.exit_code, list(csv.DictReader(result.stdout.splitlines()))


def numbers(rows, column):
    return [float(row[column]) for row in rows]


def test_the_shipped_numbers_belong_to_the_shipped_model():
    assert Formation.of(load_model("organic")), "run `python -m distillation.formation DATA`"


def test_rows_are_near_experiment_and_in_order():
    texts = "CO =methanol", "[Na+]", "N#N", "O=O", "[Ar]"
    status, rows = thermo(*(f"--smiles={text}" for text in texts))
    assert status == 3 and list(rows[0])[:2] == ["name", "heat_of_formation"]
    assert [row["name"] for row in rows] == ["'=methanol", *texts[1:]]
    assert "Na" in rows.pop(1)["error"]
    assert numbers(rows, "entropy") == pytest.approx([57.3, 45.8, 49.0, 37.0], abs=1.5)
    assert rows.pop()["heat_of_formation"] == ""
    methanol, _, oxygen = numbers(rows, "heat_of_formation")
    assert methanol == pytest.approx(-48.0, abs=5) and oxygen == 0
    assert float(rows[0]["lower"]) < methanol < float(rows[0]["upper"])


def test_a_reaction_is_the_difference_of_its_species():
    species = [f"--smiles={text}" for text in ("C", "O=O", "O=C=O", "O")]
    status, rows = thermo(*species, "--reaction", "C + 2 O=O >> O=C=O + 2O")
    assert status == 0
    for column in ("heat_of_formation", "zero_point_energy", "enthalpy", "entropy", "free_energy"):
        methane, oxygen, dioxide, water, reaction = numbers(rows, column)
        assert reaction == pytest.approx(dioxide + 2 * water - methane - 2 * oxygen, abs=0.01)
    assert float(rows[-1]["enthalpy"]) == pytest.approx(float(rows[-1]["heat_of_formation"]))


def test_conditions_change_all_but_the_heat_of_formation():
    (cold,), (hot,) = (thermo("--smiles=O", *more)[1] for more in ([], ["--temperature=1000"]))
    assert hot["heat_of_formation"] == cold["heat_of_formation"]
    assert float(hot["enthalpy"]) - float(cold["enthalpy"]) == pytest.approx(6.2, abs=0.3)
    with pytest.raises(MolscatterError, match="pressure is 0"):
        thermo("--smiles=O", "--pressure=0")


def test_another_model_gives_no_heat_of_formation(tmp_path):
    model = load_model("organic")
    model.predictor.baseline_weights[:] += 1
    model.save(tmp_path / "m")
    status, (row,) = thermo("--smiles=O", "--model", str(tmp_path / "m"))
    assert status == 0 and row["heat_of_formation"] == "" and "organic" in row["note"]
    assert float(row["entropy"]) == pytest.approx(45.1, abs=0.5)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[NH4+]+[OH-]>>N.O", {"[NH4+]": -1, "[OH-]": -1, "N": 1, "O": 1}),
        ("[H][H] + 1/2 O=O >> O", {"[H][H]": -1, "O=O": -0.5, "O": 1}),
        ("0.5 C=C + O >> 0.25*C1CCC1 + O", {"C=C": -0.5, "C1CCC1": 0.25}),
    ],
)
def test_reactions_are_read(text, expected):
    assert {molecule.smiles: count for count, molecule in read_reaction(text)} == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("C=C >> CC", "H is 4 on the left and 6 on the right"),
        ("[CH3+] >> [CH3-]", "charge is 1 on the left and -1"),
        ("C -> C", "needs one >>"),
        ("C + >> C", "a term is empty"),
        ("C O >> CO", "no coefficient and SMILES"),
        ("C( >> C", r"'C\('"),
    ],
)
def test_a_bad_reaction_is_refused(text, cause):
    with pytest.raises(MolscatterError, match=cause):
        read_reaction(text)
