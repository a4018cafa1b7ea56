import bz2
import gzip
import subprocess
import sys

import ase.io
import numpy as np
import pytest
from ase.build import molecule as g2
from ase.calculators.singlepoint import SinglePointCalculator
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from molscatter.chem.readers import read_molecules, read_records
from molscatter.chem.readers.formats import comments
from molscatter.errors import MolscatterError

ATOMS = "O 0.0 0.0 0.1173\nH 0.0 0.7572 -0.4692\nH 0.0 -0.7572 -0.4692\n"
WATER = "3\nwater\n" + ATOMS
KCAL_PER_EV, KCAL_PER_HARTREE = 23.060548, 627.509474
reusing_files = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def water(comment):
    return f"3\n{comment}\n{ATOMS}"


@pytest.mark.parametrize(
    "text",
    [
        WATER.replace("\n", "\r\n"),
        WATER.replace("\n", "\r"),
        "\ufeff" + WATER,
        WATER.replace(" ", "\t"),
        WATER.lower(),
        WATER.replace(".", ","),
        WATER.replace(" ", ", "),
        WATER.replace(" ", ","),
        WATER.replace(".", ",").replace(" ", ";"),
        WATER.replace("-", "−"),
        WATER.replace("\n", "\n\n"),
        WATER.replace("O ", "8 ").replace("H ", "1 "),
        WATER.replace("O ", "O1 ").replace("H ", "H12 "),
        WATER.replace("0.1173", "1.173*^-1").replace("-0.4692", "-4.692D-01"),
        WATER.replace("3\n", "  3 atoms\n", 1),
        WATER.rstrip(),
        "\n\nMy molecules\n\n" + WATER + "\n\n",
    ],
)
def test_spellings_give_the_same_molecule(one, text):
    found = one("a.xyz", text)
    assert (found.name, found.id) == ("water", one("clean.xyz", WATER).id)


@pytest.mark.parametrize(("name", "pack"), [("a.XYZ.gz", gzip), ("a.extxyz.bz2", bz2)])
def test_compressed(one, name, pack):
    assert one(name, pack.compress(WATER.encode())).formula == "H2O"


def test_every_frame_is_read_past_blank_lines(read):
    records = read("set.xyz", water("") + "\n\n" + water("") + "\n" + WATER)
    assert [record.name for record in records] == ["set", "set#2", "water"]


@pytest.mark.parametrize(
    ("comment", "name"),
    [
        ("name=007", "007"),
        ("name=F", "F"),
        ("Name=nan energy=1", "nan"),
        ("name=2,3-diol fold=1", "2,3-diol"),
        (r'name="a \"b\" = c\\" x=1', 'a "b" = c\\'),
        ("Water, as found in a well", "Water, as found in a well"),
        ("C=C", "C=C"),
        ("water charge = 0", "water"),
        ("42", "42"),
    ],
)
def test_names_come_through_as_written(one, comment, name):
    assert one("a.xyz", water(comment)).name == name


@pytest.mark.parametrize(
    ("comment", "state"),
    [
        ("", (0, 0)),
        ("charge=1 multiplicity=2", (1, 2)),
        ("Charge = -1, Mult = 2", (-1, 2)),
        ("charge=+2,mult=3", (2, 3)),
        ("1 2", (1, 2)),
        ("spin=3", (0, 3)),
        ("spin=2", (0, 3)),
    ],
)
def test_charge_and_spin(one, comment, state):
    found = one("a.xyz", water(comment))
    assert (found.charge, found.multiplicity, found.properties) == (*state, {})


def test_properties_are_the_numbers(one):
    comment = (
        'fold=3 gap=7.5 "log S (M)"=-1e-2 good=T dipole="0 0 1" tag=x empty= a=nan pbc="F F F"'
    )
    assert one("a.xyz", water(comment)).properties == {"fold": 3, "gap": 7.5, "log S (M)": -0.01}


def test_a_value_with_a_suffix_is_not_dropped_silently(read):
    assert "gap" in read("a.xyz", water("x=1 gap=7.5nm"))[0].value_notes[0]


def test_qm9_layout(one):
    values = "\t".join(f"{i}." for i in range(15))
    atoms = "".join(f"{line}\t0.3\n" for line in ATOMS.splitlines())
    found = one(
        "a.xyz", f"3\ngdb 3\t{values}\t\n{atoms}1671.4\t3803.6\t3907.7\t5.0\nO\tO\t\nInChI=1\n"
    )
    assert (found.name, found.formula, found.properties["U0"]) == ("gdb 3", "H2O", 10)


@pytest.mark.parametrize("suffix", ["extxyz", "traj", "db"])
def test_what_ase_writes_is_in_ev(tmp_path, suffix):
    images = [g2("CH3"), g2("H2O")]
    for atoms in images:
        forces = np.arange(3.0 * len(atoms)).reshape(-1, 3)
        atoms.calc = SinglePointCalculator(atoms, energy=-2.0, forces=forces)
    ase.io.write(tmp_path / f"a@b.{suffix}", images)
    methyl, second = read_molecules(tmp_path / f"a@b.{suffix}")
    assert (methyl.formula, methyl.multiplicity, second.formula) == ("CH3", 2, "H2O")
    assert second.properties["energy"] == pytest.approx(-2 * KCAL_PER_EV)
    assert second.forces["forces"] == pytest.approx(forces * KCAL_PER_EV)


def test_gaussian_input_keeps_its_charge(one):
    found = one("a.gjf", f"#P HF/STO-3G\n\nwater\n\n1 2\n{ATOMS}\n")
    assert (found.formula, found.charge, found.multiplicity) == ("H2O", 1, 2)


def test_columns_in_another_order(one):
    text = "2\nProperties=pos:R:3:Z:I:1:masses:R:1\n0 0 0 1 1.0\n0 0 0.92 9 19.0\n"
    assert one("a.xyz", text).numbers.tolist() == [1, 9]


@pytest.mark.parametrize(
    ("comment", "declared", "factors"),
    [
        ("", [], (KCAL_PER_EV, 1, 1)),
        ("", ["Hartree"], (KCAL_PER_HARTREE, KCAL_PER_HARTREE, 1)),
        ("", ["kcal/mol", "gap=eV"], (1, 1, KCAL_PER_EV)),
        ("energy_unit=kJ/mol", [], (1 / 4.184, 1 / 4.184, 1)),
    ],
)
def test_energy_units(one, comment, declared, factors):
    text = water(f"energy=1 total_energy=1 gap=1 energy_eV=1 {comment}")
    assert [*one("a.xyz", text, energy=declared).properties.values()] == pytest.approx(
        [*factors, 1]
    )


def test_bohr_scales_coordinates_and_forces(one):
    text = "2\nProperties=species:S:1:pos:R:3:forces:R:3\nH 0 0 0 0 0 1\nH 0 0 1.4 0 0 -1\n"
    found = one("a.xyz", text, energy=["hartree"], length="bohr")
    assert found.positions[1, 2] == pytest.approx(0.740848)
    assert found.forces["forces"][0, 2] == pytest.approx(1185.821)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (WATER.replace("O ", "Xx "), "unknown element 'Xx' on line 8"),
        (WATER.replace("0.1173", "nan"), "atom 1 has a NaN"),
        (WATER.replace("0.1173", "zero"), "line 8 should hold 3 coordinates"),
        (WATER.replace(" 0.1173", ""), "line 8 should hold 3 coordinates"),
        (WATER.replace("-0.7572", "0.7572"), "atoms 2 and 3 overlap"),
        (WATER.replace("3\n", "4\n", 1), "says 4 atoms, but 3 follow"),
        (WATER.replace("3\n", "2\n", 1), "says 2 atoms, but 3 follow"),
        (WATER.replace("3\n", "three\n", 1), "expected the number of atoms"),
        (WATER.replace("water\n", ""), "says 3 atoms, but 2 follow"),
        (WATER.replace("3\n", "999999999\n", 1), "the limit is 5000"),
        (WATER.replace("0.1173", "1e9"), "the limit is 2000"),
        ("0\nnothing\n", "no atoms"),
        (water('Lattice="5 0 0 0 5 0 0 0 5"'), "periodic"),
        (water("charge=0.5"), "not a small whole number"),
        (water("multiplicity=2"), "multiplicity 2 is impossible with 10 electrons"),
        (water("x=1 energy=-1.2.3"), "energy is '-1.2.3'"),
        (water("energy=1 energy_unit=calories"), "unknown unit 'calories'"),
        (water("Properties=species:S"), "name:type:count"),
    ],
)
def test_a_bad_frame_is_named_and_spoils_no_other(read, text, cause):
    before, bad, after = read("a.xyz", WATER + text + WATER)
    assert cause in bad.error
    assert bad.where.endswith("a.xyz, molecule 2 (line 6)")
    assert before.molecule.id == after.molecule.id


def test_a_file_that_contradicts_the_declared_unit(read):
    (record,) = read("a.xyz", water("energy=1 energy_unit=eV"), energy=["hartree"])
    assert "states eV, but --energy-unit says hartree" in record.error


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.xyz", b"3\n\x81\x8d\n", "not text in UTF-8"),
        ("a.xyz", "\n\n", "no molecules"),
        ("a.xyz.gz", WATER, "cannot be read"),
        ("a.xyz.gz", gzip.compress(WATER.encode())[:-12], "cannot be read"),
        ("a.docx", "text", "format is unknown"),
        ("a.txt", WATER, "name an XYZ file .xyz"),
        ("POSCAR", "Si\n1\n3 0 0\n0 3 0\n0 0 3\nSi\n1\nDirect\n0 0 0\n", "periodic"),
    ],
)
def test_unusable_files(read, name, content, cause):
    (record,) = read(name, content)
    assert cause in record.error


def test_folders_are_read_in_order_without_their_other_files(tmp_path):
    (tmp_path / "sub").mkdir()
    for name in ("b.xyz", "a.xyz", "sub/c.xyz", "._a.xyz", "notes.txt"):
        (tmp_path / name).write_text(water(""))
    assert [found.name for found in read_molecules(tmp_path)] == ["a", "b", "c"]
    with pytest.raises(MolscatterError, match=r"missing\.xyz: no such file"):
        read_records([tmp_path, tmp_path / "missing.xyz"])


def test_reading_xyz_loads_no_heavy_library(tmp_path):
    (tmp_path / "a.xyz").write_text(WATER)
    script = (
        "import sys, molscatter.chem.readers as r; list(r.read_molecules('a.xyz'));"
        "print(sorted({'rdkit', 'pandas', 'zarr', 'ase.io'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path) == b"[]\n"


@reusing_files
@given(
    st.text(st.characters(exclude_categories=["Cs", "Cc"]), min_size=1), st.floats(-1e300, 1e300)
)
def test_any_name_and_value_survive(one, name, value):
    quoted = name.replace("\\", "\\\\").replace('"', '\\"')
    found = one("a.xyz", water(f'name="{quoted}" value={value!r}'))
    assert (found.name, found.properties) == (name, {"value": value})


@given(st.lists(st.sampled_from([*"a= \"'=,1.-", "eV", "name", " b=2", " Name=x", ' c="1 2"'])))
def test_the_quick_reading_of_a_comment_is_the_full_one(pieces):
    text = f"Properties=species:S:1:pos:R:3 a=1{''.join(pieces)}".strip()
    assert comments._as_ase_writes(text) in (None, comments._key_values(text))
