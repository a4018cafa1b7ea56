import json
from threading import Thread

import pytest
from ase.build import molecule as g2

from molscatter.chem.readers import Units
from molscatter.errors import MolscatterError
from molscatter.molecules import spool
from molscatter.molecules.molecule import Molecule
from molscatter.steps import add as step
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


def test_replace_corrects_a_value(store, write):
    add(store, write(WATER))
    result = add(store, write(WATER.replace("7.5", "8")), replace=True)
    assert (result.is_complete, result.added.replaced) == (True, 1)
    assert store.values("gap")[1].tolist() == [8]


def test_a_column_in_another_unit_is_refused_whole(store, write):
    ion = "1\ncharge=1 atomization_energy=5.4\nLi 0 0 0\n"  # alone, it could be in kcal/mol
    ethanol = g2("CH3CH2OH")
    rows = "".join(f"{atom.symbol} {atom.x} {atom.y} {atom.z}\n" for atom in ethanol)
    files = write(ion + 2 * f"9\natomization_energy=-35.1\n{rows}")
    with pytest.raises(MolscatterError, match="most of its values have the size of eV"):
        add(store, files)
    assert add(store, files, units=Units.declared(["eV"])).is_complete


def test_one_column_takes_one_unit(store, write, capsys):
    assert add(store, write(HF + WATER.replace("7.5", "7.5 eV"))).rejected == 1
    assert "gap is in kcal/mol here, but without a unit" in capsys.readouterr().err


def test_what_is_left_out_is_named_once(store, write, tmp_path, capsys):
    write(3 * HF.replace("gap", "tag=x gap"))
    write("", "job.out")
    add(store, [tmp_path])
    notes = capsys.readouterr().err
    assert (notes.count("left out: tag"), notes.count("job.out")) == (1, 1)
    with pytest.raises(MolscatterError, match="unknown key in --map 'E'"):
        add(store, write(HF), units=Units.declared(keys=["E=energy"]))


def test_other_writers_do_not_wait_while_it_reads(store, write, monkeypatch):
    monkeypatch.setattr(step, "BATCH_ATOMS", 1)
    monkeypatch.setattr(spool, "IN_MEMORY", 2)
    helium = Molecule([2], [[0, 0, 0]], name="helium")

    def slowly(records):
        for record in records:
            yield record
            other = Thread(target=Store(store.path).add, args=([helium],), daemon=True)
            other.start()
            other.join(timeout=20)
            assert not other.is_alive()

    monkeypatch.setattr(step, "with_fitted_densities", slowly)
    add(store, write(HF + WATER + WATER.replace("0.1173", "0.12")))
    assert store.column("name").tolist() == ["helium", "hf", "water", "water"]
    assert store.values("gap")[1].tolist() == [9, 7.5, 7.5]
    assert [molecule.id for molecule in store.molecules()] == store.ids().tolist()


def test_a_name_that_the_locale_lacks_is_printed(cli, write, monkeypatch):
    for name, value in {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}.items():
        monkeypatch.setenv(name, value)
    write(HF.replace("gap", "Δ"))
    result = cli("add", "a.xyz")
    assert (result.returncode, result.stdout.splitlines()[-1]) == (0, "properties: Δ (1)")
