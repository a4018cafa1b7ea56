import json

import pytest

from molscatter.chem.readers import Units
from molscatter.errors import MolscatterError
from molscatter.steps.add import add
from molscatter.steps.export import export
from molscatter.storage.store import Store

WATER = "3\nname=water gap=7.5\nO 0 0 0.1173\nH 0 0.7572 -0.4692\nH 0 -0.7572 -0.4692\n"
HF = "2\nname=hf gap=9\nH 0 0 0\nF 0 0 0.92\n"


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


@pytest.fixture
def write(tmp_path):
    def run(text, name="a.xyz"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return [tmp_path / name]

    return run


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_adding_twice_adds_nothing(store, write):
    assert add(store, write(WATER + HF), ["CCO ethanol"]).added.molecules == 3
    before = contents(store.path)
    again = add(store, write(WATER + HF), ["OCC"])
    assert (again.added.molecules, again.added.known, again.is_complete) == (0, 3, True)
    assert contents(store.path) == before


def test_another_value_is_a_conflict_and_overwrites_nothing(store, write, capsys):
    add(store, write(WATER))
    assert not add(store, write(WATER.replace("7.5", "8"))).is_complete
    assert "conflict: water already has gap = 7.5 from a; 8 was not" in capsys.readouterr().err
    add(store, write(WATER.replace("7.5", "9"), "b.xyz"))
    assert "conflict: water has gap = 7.5 from a, and now 9 from b" in capsys.readouterr().err
    assert [store.values(name)[1].tolist() for name in ("gap@a", "gap@b")] == [[7.5], [9]]


def test_two_measurements_of_one_smiles_are_both_kept(store, write, capsys):
    table = write("name,smiles,y\na,CCO,1\nb,OCC,2\nc,CCO,2.0000000000001\n", "a.csv")
    assert add(store, table).is_complete
    assert "b has the structure of a, but y = 2 against 1" in capsys.readouterr().err
    assert store.values("y")[1].tolist() == [1, 2]
    assert len(set(store.column("graph"))) == 1
    assert add(store, table).added.molecules == 0
    assert not add(store, write("name,smiles,y\nd,CO,1\nd,CO,2\n", "a.csv")).is_complete


def test_an_export_comes_back_the_same(store, write, tmp_path):
    text = (
        "2\nProperties=species:S:1:pos:R:3:forces:R:3 energy=-1.5\nH 0 0 0 0 0 1\nH 0 0 .7 0 0 -1\n"
    )
    add(store, write(text + WATER), ['[CH3] a "b" = c'])
    export(store, tmp_path / "out.extxyz")
    copy = Store(tmp_path / "copy")
    add(copy, [tmp_path / "out.extxyz"])
    for column in ("id", "name", "geometry", "smiles"):
        assert copy.column(column).tolist() == store.column(column).tolist()
    ids, energies = copy.values("energy")
    assert (energies, copy.resolve("energy").unit) == (pytest.approx([-34.590822]), "kcal/mol")
    assert copy.forces("energy", ids)[ids[0]][0, 2] == pytest.approx(23.060548)


@pytest.mark.parametrize(
    ("declared", "cause"), [("gapp=eV", "did you mean 'gap'"), ("eV", "PROPERTY=eV")]
)
def test_a_unit_that_applies_to_nothing_is_refused(store, write, declared, cause):
    with pytest.raises(MolscatterError, match=cause):
        add(store, write(WATER), units=Units.declared([declared]))
    assert not store.path.exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "a.xyz: no such file"),
        ("not a molecule\n", "expected the number of atoms"),
        (HF.replace("F ", "Qq "), "a.xyz, molecule 1 (line 1): unknown element 'Qq' on line 4"),
        (HF.replace("0.92", "nan"), "NaN"),
        (HF.replace("0.92", "0.02"), "overlap"),
    ],
)
def test_bad_input_is_one_line_and_leaves_the_store(cli, store, write, text, cause):
    add(store, write(WATER, "good.xyz"))
    before = contents(store.path)
    if text:
        write(text)
    result = cli("add", "a.xyz")
    (line,) = result.stderr.splitlines()
    assert cause in line
    assert (result.returncode, result.stdout, contents(store.path)) == (1, "", before)


def test_good_records_go_through_and_the_status_tells(cli, write):
    write(HF.replace("F ", "\x1b[2J ") + WATER)
    result = cli("add", "a.xyz", "--smiles", "C [bold]=1+1\x1b[0m")
    assert (result.returncode, result.stdout.splitlines()[0]) == (3, "added 2 molecules, 1 skipped")
    assert "skipped a.xyz, molecule 1 (line 1)" in result.stderr
    assert r"[bold]=1+1\x1b[0m" in result.stderr
    assert "\x1b" not in result.stderr
    assert json.loads(cli("status", "--json").stdout)["molecules"] == 2
