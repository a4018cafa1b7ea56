"""Energies and forces as other programs spell them."""

import ase.db
import h5py
import numpy as np
import pytest
from ase.build import molecule as g2

from molscatter.chem.readers import read_molecules, read_records
from molscatter.molecules.quantity import Quantity

EV, HARTREE, BOHR = 23.060548, 627.509474, 0.52917721
PUSHES = np.array([[0, 0, 2.0], [0, 1, -1], [0, -1, -1]])
WATER = g2("H2O")


def frame(comment, *columns):
    rows = np.hstack([WATER.positions, *columns])
    body = "".join(f"{s} {' '.join(map(str, row))}\n" for s, row in zip("OHH", rows, strict=True))
    return f"3\n{comment}\n{body}"


def extended(keys, **columns):
    layout = "species:S:1:pos:R:3" + "".join(f":{name}:R:3" for name in columns)
    return frame(f"Properties={layout} {keys}", *columns.values())


def labels(record, name):
    """An energy, and how many times `PUSHES` its forces are."""
    quantity = record.quantities[name]
    assert (quantity.unit, quantity.is_energy) == ("kcal/mol", True)
    forces = record.molecule.forces[quantity.forces] if quantity.forces else 0 * PUSHES
    assert forces == pytest.approx(forces[1, 1] * PUSHES)
    return pytest.approx((record.molecule.properties[name], forces[1, 1]))


@pytest.mark.parametrize(
    ("keys", "column", "options", "name", "factors"),
    [
        ("REF_energy=1", "REF_forces", {}, "REF_energy", (EV, EV)),
        ("Energy=1", "force", {}, "Energy", (EV, EV)),
        ("U0=1 gap=2", "forces", {"energy": ["U0=eV", "gap=eV"]}, "U0", (EV, EV)),
        ("energy_dft=1", "forces_dft", {"energy": ["kJ/mol"]}, "energy_dft", (1 / 4.184,) * 2),
        ("energy=1 units=a.u.", "forces", {}, "energy", (HARTREE, HARTREE / BOHR)),
        ("energy=1 Eh forces_unit=Ha/bohr", "forces", {}, "energy", (HARTREE, HARTREE / BOHR)),
        ("atomization_energy=-220", "forces", {}, "atomization_energy", (-220, EV)),
        (
            "E=1 energy=5",
            "g",
            {"keys": ["E=energy:hartree", "g=gradient:hartree/bohr"]},
            "energy",
            (HARTREE, -HARTREE / BOHR),
        ),
        (
            "REF_energy=1",
            "REF_forces",
            {"keys": ["REF_energy=U", "REF_forces=U_forces"]},
            "U",
            (EV, EV),
        ),
    ],
)
def test_an_energy_and_its_forces(read, keys, column, options, name, factors):
    (record,) = read("a.xyz", extended(keys, **{column: PUSHES}), **options)
    assert labels(record, name) == factors


def test_forces_stay_with_their_own_energy(read):
    keys = "energy=1 REF_energy=2 dispersion_energy=3 gap=4"
    text = extended(keys, forces=PUSHES, REF_forces=2 * PUSHES)
    (record,) = read("a.xyz", text, energy=["dispersion_energy=eV", "gap=eV"])
    assert labels(record, "energy") == (EV, EV)
    assert labels(record, "REF_energy") == (2 * EV, 2 * EV)
    assert labels(record, "dispersion_energy") == (3 * EV, 0)
    assert record.quantities["gap"] == Quantity("kcal/mol")


@pytest.mark.parametrize("name", ["total_energy", "binding_energy"])
def test_no_unit_is_guessed_from_a_name(read, name):
    (record,) = read("a.xyz", extended(f"{name}=-9", forces=PUSHES))
    assert (record.quantities, record.molecule.forces) == ({name: Quantity()}, {})
    assert all(f"--energy-unit {name}=UNIT" in note for note in record.value_notes)
    assert len(record.value_notes) == 2


@pytest.mark.parametrize(
    "comment",
    [
        " energy: -5.25 gnorm: 0.0004 xtb: 6.7.1 (edcfbbe)",
        " SCF done      -5.25000000",
        "Coordinates from ORCA-job scan E -5.250000",
        " i =        3, time =        1.500, E =       -5.2500",
        "energy = -5.25 hartree",
    ],
)
def test_comments_that_fix_the_unit(read, comment):
    for name in ("a.xyz", "xtbopt.log"):
        records = read(name, 2 * frame(comment))
        assert [labels(record, "energy") for record in records] == [(-5.25 * HARTREE, 0)] * 2


def test_bare_numbers_count_once_their_unit_is_declared(read):
    text = frame("  -5.25", PUSHES)
    (unsaid,), (declared,) = read("a.xyz", text), read("a.xyz", text, energy=["eV"])
    assert (unsaid.name, unsaid.molecule.properties, unsaid.molecule.forces) == ("a", {}, {})
    assert ["--energy-unit" in note for note in unsaid.value_notes] == [True, True]
    assert labels(declared, "energy") == (-5.25 * EV, EV)
    (named,) = read("a.xyz", frame("water\tEnergy: -5.25"))
    assert (named.name, named.quantities) == ("water", {"Energy": Quantity()})


def test_what_is_not_stored_is_named(read):
    text = extended('tag=x dipole="0 0 1" a=nan b=1 b=2 stray', velocities=PUSHES)
    notes = " ".join(read("a.xyz", text)[0].value_notes)
    for what in ("tag", "dipole", "a, where", "second value of b", "words", "velocities"):
        assert what in notes


@pytest.mark.parametrize("value", ["inf", "-Infinity", "1e999", "*******"])
def test_an_overflow_is_refused(read, value):
    assert f"y is '{value}'" in read("a.xyz", frame(f"x=1 y={value}"))[0].error


def test_a_unit_column_brings_its_values_to_one_unit(read):
    records = read("a.csv", "smiles,value,unit\nC,1,kcal/mol\nO,4.184,kJ/mol\nN,1,K\n")
    assert [record.molecule.properties["value"] for record in records] == pytest.approx([1, 1, 1])
    assert [record.quantities["value"].unit for record in records] == ["kcal/mol", "kcal/mol", "K"]


def test_an_isolated_atom_in_its_box(one):
    keys = 'Lattice="20 0 0 0 20 0 0 0 20" config_type=IsolatedAtom REF_energy=-13.6 total_spin=2'
    found = one("a.xyz", f"1\n{keys} Properties=species:S:1:pos:R:3\nH 0 0 0\n")
    assert (found.multiplicity, found.properties) == (2, {"REF_energy": pytest.approx(-13.6 * EV)})


def test_the_data_of_a_database_row(tmp_path):
    with ase.db.connect(tmp_path / "a.db") as database:
        database.write(
            WATER, gap=7.0, data={"energy": [1.0], "forces": PUSHES, "dipole": [0.0] * 3}
        )
    (record,) = read_records([tmp_path / "a.db"])
    assert (labels(record, "energy"), record.molecule.properties["gap"]) == ((EV, EV), 7)
    assert any("dipole" in note for note in record.value_notes)


FRAMES = np.array([WATER.positions, 1.02 * WATER.positions])
ONES, BOTH = np.ones(2), np.array([PUSHES, PUSHES])


@pytest.mark.parametrize(
    ("arrays", "factor"),
    [
        ({"z": [8, 1, 1], "R": FRAMES, "E": ONES[:, None], "F": BOTH, "name": "water"}, 1),
        ({"z": [8, 1, 1], "R": FRAMES, "E": ONES, "F": BOTH, "e_unit": "eV", "r_unit": "Ang"}, EV),
        ({"nuclear_charges": [8, 1, 1], "coords": FRAMES, "energies": ONES, "forces": BOTH}, 1),
    ],
)
def test_md17(tmp_path, arrays, factor):
    np.savez(tmp_path / "a.npz", **arrays, objects=np.array([{}]))
    records = list(read_records([tmp_path / "a.npz"]))
    assert [labels(record, "energy") for record in records] == [(factor, factor)] * 2
    assert any("objects" in note for note in records[0].value_notes)


def test_ani_and_spice(tmp_path):
    ani = {"species": [b"O", b"H", b"H"], "coordinates": FRAMES}
    ani |= {"dz.energy": [1, np.nan], "dz.forces": BOTH * [[[1]], [[np.nan]]]}
    spice = {"atomic_numbers": [8, 1, 1], "conformations": FRAMES / BOHR}
    spice |= {
        "dft_total_energy": ONES,
        "dft_total_gradient": BOTH,
        "smiles": ["[O+:1]([H:2])[H:3]"],
    }
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_group("ani/water").update(ani)
        file.create_group("spice").update(spice)
    first, second, third, _ = read_records([tmp_path / "a.h5"])
    assert labels(first, "dz.energy") == (HARTREE, HARTREE)
    assert (second.error, second.molecule.properties, second.molecule.forces) == ("", {}, {})
    assert labels(third, "dft_total_energy") == (HARTREE, -HARTREE / BOHR)
    assert (third.molecule.charge, third.molecule.smiles) == (1, "[OH2+]")
    assert third.molecule.positions == pytest.approx(WATER.positions)


def test_an_archive_that_declares_more_than_it_holds(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("coordinates", (10**9, 3, 3), float, chunks=(1, 3, 3))
    with pytest.raises(ValueError, match="expands"):
        list(read_molecules(tmp_path / "a.h5"))
