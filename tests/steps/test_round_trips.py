"""What is exported comes back, also through the hands of other programs."""

import csv
from pathlib import Path
from tempfile import TemporaryDirectory

import ase.io
import numpy as np
import pytest
import xarray as xr
from ase.build import molecule as g2
from ase.calculators.emt import EMT
from hypothesis import given, settings
from hypothesis import strategies as st

from molscatter.chem.readers import Units, read_records
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.quantity import Quantity
from molscatter.steps.add import add
from molscatter.steps.export import export
from molscatter.storage.store import Store

EV = 23.060548012069493
NAMES = st.sampled_from(["007", "F", "nan", "1e3", "a\nb", "_JSON 1"]) | st.text(
    "ab0 =\"'\\,;:#|%[øα", min_size=1
).filter(str.strip)
HEADERS = st.sampled_from(['y" charge="1', "energy", "REF_energy", "gap (eV)", "total_energy"])
HEADERS |= st.text("xy =\"'\\,;:#|%µ", min_size=1).map("h{}h".format)
QUANTITIES = st.sampled_from(
    [Quantity(), Quantity("debye"), Quantity("kcal/mol"), Quantity("kcal/mol", True, "forces")]
)


@settings(max_examples=15)
@given(NAMES, st.dictionaries(HEADERS, QUANTITIES, min_size=1, max_size=4), st.integers(0, 999))
def test_every_format_comes_back_unchanged(name, quantities, seed):
    random = np.random.default_rng(seed)
    numbers, charge = random.choice([1, 6, 7, 8, 17], 4), int(random.integers(-1, 2))
    molecule = Molecule(
        numbers=numbers,
        positions=1.3 * np.eye(4, 3) + random.normal(0, 0.1, (4, 3)),
        charge=charge,
        multiplicity=1 + int(numbers.sum() - charge) % 2,
        name=name,
        properties={key: random.normal() * 10.0 ** random.integers(-9, 9) for key in quantities},
        forces={"forces": random.normal(size=(4, 3))},
    )
    with TemporaryDirectory() as folder:
        store = Store(Path(folder, "store"))
        store.add([molecule], quantities=quantities)
        for suffix in ("extxyz", "csv", "zarr"):
            export(store, Path(folder, f"out.{suffix}"))
        (record,) = read_records([Path(folder, "out.extxyz")])
        with Path(folder, "out.csv").open(newline="", encoding="utf-8") as file:
            (row,) = csv.DictReader(file)
        dataset = xr.open_zarr(Path(folder, "out.zarr")).load()

    found = record.molecule
    assert (found.id, found.name, record.error) == (molecule.id, name, "")
    assert found.properties == pytest.approx(molecule.properties, rel=1e-14, abs=0)
    assert found.forces["forces"] == pytest.approx(molecule.forces["forces"], rel=1e-14)
    for key, quantity in quantities.items():
        assert record.quantities[key] == quantity
    # CSV marks what a spreadsheet would take for a formula, and spells out control characters.
    assert row["name"].removeprefix("'") in (name.replace("\n", "\\n").removeprefix("'"), name)
    assert {key: float(row[key]) for key in quantities} == molecule.properties
    values = {
        v.long_name: v.item() for v in dataset.values() if v.attrs.get("long_name") in quantities
    }
    assert (dataset["name"].item(), values) == (name, molecule.properties)
    assert np.array_equal(dataset["positions"], molecule.positions)


def test_an_export_labelled_through_ase(tmp_path):
    water, store = g2("H2O"), Store(tmp_path / "store")
    old = {"atomization_energy": -220.0, "gap": 7.0}
    store.add(
        [
            Molecule(
                water.numbers,
                water.positions,
                name="007",
                properties=old,
                forces={"forces": np.ones((3, 3))},
            )
        ],
        quantities={
            "atomization_energy": Quantity("kcal/mol", True, "forces"),
            "gap": Quantity("eV"),
        },
    )
    export(store, tmp_path / "out.extxyz")
    atoms = ase.io.read(tmp_path / "out.extxyz")
    atoms.calc = EMT()
    energy, forces = atoms.get_potential_energy(), atoms.get_forces()
    atoms.info |= {"REF_energy": energy, "own_energy": energy}
    ase.io.write(tmp_path / "labelled.extxyz", atoms)

    (record,) = read_records([tmp_path / "labelled.extxyz"])
    assert (record.name, record.molecule.id) == ("007", store.ids()[0])
    new = {"energy": energy * EV, "REF_energy": energy * EV, "own_energy": energy}
    assert record.molecule.properties == pytest.approx(record.molecule.properties | old | new)
    assert record.molecule.forces["forces"] == pytest.approx(forces * EV, abs=1e-6)
    assert record.quantities["energy"].forces == "forces"
    assert record.quantities["atomization_energy"] == Quantity("kcal/mol", is_energy=True)
    assert (record.quantities["gap"], record.quantities["own_energy"]) == (
        Quantity("eV"),
        Quantity(),
    )


def test_the_released_exports_unit_covers_only_its_own_columns(tmp_path):
    keys = "energy_unit=kcal/mol exported_by=molscatter total_energy=-2 energy=-2"
    (tmp_path / "a.xyz").write_text(f"1\n{keys}\nHe 0 0 0\n")
    (record,) = read_records([tmp_path / "a.xyz"])
    assert record.molecule.properties == pytest.approx({"total_energy": -2, "energy": -2 * EV})


def test_every_spelling_of_the_labels_gives_one_training_set(tmp_path):
    hartree, bohr = 27.211386024367243, 0.5291772105638411
    spellings = {
        ("energy", "forces"): (1, 1, []),
        ("REF_energy", "REF_forces"): (1, 1, []),
        ("E", "dE"): (1 / hartree, -bohr / hartree, ["E=energy:hartree", "dE=gradient:au"]),
    }
    for (key, column), (per_energy, per_force, keys) in spellings.items():
        layout = f"Properties=species:S:1:pos:R:3:{column}:R:3"
        text = f"2\n{layout} {key}={-3 * per_energy}\nH 0 0 0 0 0 {per_force}\nH 0 0 .7 0 0 0\n"
        (tmp_path / "a.xyz").write_text(text)
        store = Store(tmp_path / key)
        add(store, [tmp_path / "a.xyz"], units=Units.declared(keys=keys))
        (known,) = store.properties()
        ids, values = store.values(known.name)
        assert (known.is_energy, values) == (True, pytest.approx([-3 * EV], rel=1e-12))
        assert store.forces(known.name, ids)[ids[0]][0] == pytest.approx([0, 0, EV], rel=1e-12)
