"""SMILES lists and tables."""

import pytest

LIST = "CCO ethanol\nCC(=O)O acetic acid\nC#N 007\n"
TABLE = (
    "name,smiles,logS,mass\nethanol,CCO,1.1,1046.125\nacetic acid,CC(=O)O,-0.25,60\n007,C#N,,27\n"
)
EUROPEAN = TABLE.replace(",", ";").replace(".", ",")
NAMES = [("ethanol", "C2H6O"), ("acetic acid", "C2H4O2"), ("007", "CHN")]


@pytest.mark.parametrize(
    "text",
    [
        LIST,
        "\ufeff" + LIST.replace("\n", "\r\n\r\n"),
        "# solvents\n" + LIST,
        "CCO\tethanol\nCC(=O)O,acetic acid\n  C#N;007",
        'SMILES Name\nCCO ethanol\nCC(=O)O "acetic acid"\nC#N 007\n',
        "SMILES Name\n" + LIST,
        "My solvents\nID\tSmiles\nethanol\tCCO\nacetic acid\tCC(=O)O\n007\tC#N\n",
    ],
)
def test_lists(read, text):
    records = read("a.smi", text)
    assert [
        (record.name, record.molecule and record.molecule.formula) for record in records
    ] == NAMES
    assert "built from SMILES" in records[0].notes[0]


def test_one_molecule_gets_one_geometry_however_it_is_written(read):
    ids = [record.molecule.id for record in read("a.smi", "CCO\nOCC\n[H]OC(C)[H]\nCOC\n")]
    assert ids[0] == ids[1] == ids[2] != ids[3]


def test_charges_radicals_and_stereocentres(read):
    ion, radical, left, right = read("a.smi", "[NH4+]\n[CH3]\nC[C@H](N)O\nC[C@@H](N)O\n")
    assert (ion.molecule.charge, radical.molecule.multiplicity) == (1, 2)
    assert left.molecule.id != right.molecule.id


@pytest.mark.parametrize(
    ("smiles", "is_open"),
    [
        ("CC(N)O", True),
        ("C[C@H](N)O", False),
        ("CC=CC", True),
        ("FS(F)(F)(F)(F)F", False),
        ("ClS(F)(F)(F)(F)F", False),
        ("ClS(F)(F)(F)(F)Cl", True),
    ],
)
def test_a_note_says_when_an_isomer_was_chosen(read, smiles, is_open):
    (record,) = read("a.smi", smiles)
    assert any("one isomer was built" in note for note in record.notes) == is_open


@pytest.mark.parametrize(
    ("smiles", "cause"),
    [
        ("C1CC", "unclosed ring"),
        ("CCX", "character 3, 'X'"),
        ("CCé", "holds 'é'"),
        ("CC(C)(C)(C)C", "atom 2 (C) has more bonds"),
        ("c1ccnc1", "[nH]"),
        ("CCl>>CO", "reaction"),
        ("*C", "unknown element"),
        ("C" * 400, "up to 500"),
        ("C" * 100_000, "limit"),
    ],
)
def test_a_bad_smiles_is_named_quietly(read, capfd, smiles, cause):
    first, bad, last = read("a.smi", f"C\n\n{smiles}\nO\n")
    assert cause in bad.error
    assert (first.error, bad.position, last.error) == ("", "line 3", "")
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        EUROPEAN,
        "sep=;\n" + EUROPEAN.replace("1046", "1.046"),
        EUROPEAN.replace("1046", "1\xa0046").replace(";", "\t"),
        TABLE.replace("1046.125", '"1,046.125"'),
        TABLE.replace("1.1", '"1,1"').replace("-0.25", '"−0,25"'),
        "\ufeff" + TABLE.replace("\n", "\r\n,,,\r\n"),
        "SMILES of solvents,,,\n\n" + TABLE,
        TABLE.replace("name,smiles", "Compound ID,Canonical SMILES").replace(",", " , "),
        TABLE.replace(",,", ",N/A,"),
        "".join(f"{index or ''},{line}\n" for index, line in enumerate(TABLE.splitlines())),
    ],
)
def test_tables(read, text):
    records = read("a.csv", text)
    assert [record.error for record in records] == [""] * 3
    assert [(record.name, record.molecule.formula) for record in records] == NAMES
    assert [record.molecule.properties for record in records] == [
        {"logS": 1.1, "mass": 1046.125},
        {"logS": -0.25, "mass": 60},
        {"mass": 27},
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('smiles,y\nC,"1,234"\n', "may mark decimals or thousands"),
        ("smiles;x;y\nC;0,5;1.234\n", "may mark decimals or thousands"),
        ('smiles,y,remark\nC,1,"open\nO,2,fine\n', "quotation mark in line 2"),
        ("smiles x y\nC   2\n", "2 cells under 3 headings"),
        ("smiles,y\nC,1,5\n", "3 cells under 2 headings"),
        ("smiles,y\nC,<0.5\nO,>9\nN,1\n", "y is '<0.5', which is not a number"),
        ("smiles,y\n,1\n", "no SMILES"),
        ("smiles,y\nC C,1\n", "holds ' '"),
        ("smiles,charge\nC,1\n", "add up to 0"),
        ("name,y\nmethane,1\n", "no column is headed 'smiles'"),
        ("smiles,y,y\nC,1,2\n", "two columns are headed 'y'"),
        ("solute_smiles,solvent_smiles\nC,O\n", "both"),
    ],
)
def test_what_is_wrong_or_ambiguous_in_a_table_is_named(read, text, cause):
    assert cause in read("a.csv", text)[0].error


def test_spin_and_units_in_a_table(read, one):
    found = one("a.csv", "smiles,Multiplicity,label,energy\n,,,eV\nO=O,3,1,2\n")
    assert (found.name, found.multiplicity) == ("O=O", 3)
    assert found.properties == pytest.approx({"label": 1, "energy": 46.121096})
    (record,) = read("a.csv", "smiles,gap (eV),bp\nO,7,100 °C\n")
    assert record.molecule.properties == {"gap (eV)": 7}
    assert record.quantities["gap (eV)"].unit == "eV"
    assert "bp" in record.value_notes[-1]
