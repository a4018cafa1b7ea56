import ase.io
import numpy as np
import pytest
import xarray as xr

from molscatter import MolscatterError, open_dataset
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.quantity import Quantity
from molscatter.molecules.units import KCAL_PER_EV
from molscatter.storage.atoms import load_atoms
from molscatter.storage.engine.segment import Segment
from molscatter.storage.upkeep import compact
from tests.storage.samples import chain, features_of


@pytest.mark.parametrize("chunks", [None, {"molecule": 4}])
def test_contents(original, chunks):
    ds = open_dataset(original.path, chunks)
    assert (ds.sizes["molecule"], ds.sizes["atom"]) == (6, 24)
    assert ds.name.values.tolist() == ["m0", "m1", "m2", "m3", "m4", "ø 007"]
    np.testing.assert_array_equal(ds.gap, [np.nan, np.nan, 9.5, np.nan, np.nan, np.nan])
    assert ds.gap.units == "eV"
    assert ds["atomization_energy@paper"][-5] == -101.5
    np.testing.assert_array_equal(ds.positions[2:6], chain(1).positions)
    np.testing.assert_array_equal(ds.forces[11:15, 2], [np.nan, 0.1, -0.1, np.nan])
    features = ds["features@tiny"]
    assert features[0].isnull().all()
    picked = features[[5, 1, 5], features["channel@tiny"].values == "full"]
    np.testing.assert_array_equal(picked, features_of(ds.id.values[[5, 1, 5]])[:, [0, 2]])
    assert ds.failure.values.tolist() == ["", "", "", "", "pbe0/def2-svp: no SCF", ""]
    assert ds.run_record.values[0] == '{"scores": {"mae": 0.5}}'
    assert ds.isel(molecule=[]).load().sizes["molecule"] == 0
    table = ds[["name", "gap"]].load()
    assert table.where(table.gap > 0, drop=True).to_dataframe()["name"].tolist() == ["m2"]


def test_only_what_is_used_is_read(original, monkeypatch):
    read, read_file = [], Segment.read_file

    def spy(segment, key):
        if "/c." in key and "-labels-" not in segment.path.name:
            read.append(key)
        return read_file(segment, key)

    monkeypatch.setattr(Segment, "read_file", spy)
    ds = open_dataset(original.path).isel(molecule=slice(2, 4))
    assert read == []
    assert ds.name.values.tolist() == ["m2", "m3"]
    assert read == ["name/c.0"]


def test_it_keeps_its_state_through_writes_and_compaction(filled):
    expected, ds = open_dataset(filled.path).load(), open_dataset(filled.path)
    filled.add(
        [chain(n, properties={"atomization_energy": 1}) for n in (4, 9)],
        source="paper",
        quantities={"atomization_energy": Quantity("kcal/mol")},
    )
    compact(filled)
    assert ds.identical(expected)


def test_columns_never_hide_the_built_in_variables(store):
    columns = {"positions": 1, "molecule": 2, "id": 3, "a/b": 4}
    store.add([chain(0, properties=columns)], source="s")
    ds = open_dataset(store.path)
    assert ds.positions.shape == (2, 3)
    assert [ds[n].item() for n in ("positions@s", "molecule@s", "id@s", "a/b")] == [1, 2, 3, 4]


def test_no_store(tmp_path):
    assert open_dataset(tmp_path).sizes["molecule"] == 0
    with pytest.raises(MolscatterError, match="no store at"):
        open_dataset(tmp_path / "typo")


@pytest.mark.filterwarnings("ignore:Consolidated metadata", "ignore:The data type")
def test_names_with_a_slash_survive_to_zarr(original, tmp_path):
    name = "atomization_energy@pbe0/def2-svp"
    ds = open_dataset(original.path)
    for number, part in enumerate([ds, ds[[name, "gap"]].isel(molecule=[2, 3]).load() * 2]):
        part.to_zarr(tmp_path / f"{number}.zarr")
        copy = xr.open_zarr(tmp_path / f"{number}.zarr")
        assert len(copy.variables) == len(part.variables)
        np.testing.assert_array_equal(copy[name.replace("/", "_")], part[name])


def test_atoms_carry_properties_and_the_energy_as_ase_expects(store, tmp_path):
    pushes = np.array([[0, 0, KCAL_PER_EV], [0, 0, -KCAL_PER_EV]])
    first = chain(0, properties={"energy": -KCAL_PER_EV, "gap": 2.5}, forces={"REF": pushes})
    quantities = {"energy": Quantity("kcal/mol", is_energy=True, forces="REF")}
    store.add(
        [first, chain(1, charge=1, properties={"gap": 1.5})], source="s", quantities=quantities
    )
    one, two = load_atoms(store.path)
    assert (one.get_potential_energy(), one.get_forces()[0, 2]) == (-1, 1)
    assert (one.info["gap"], one.info["energy@s"]) == (2.5, -KCAL_PER_EV)
    assert (two.calc, two.info["charge"], two.info["name"]) == (None, 1, "m1")
    assert [Molecule.from_atoms(atoms).id for atoms in (one, two)] == store.ids().tolist()
    ase.io.write(tmp_path / "all.extxyz", [one, two])
    assert [atoms.info["name"] for atoms in load_atoms(store.path, "energy")] == ["m0"]
    assert [(a.info["gap@s"], a.calc) for a in load_atoms(store.path, "gap@s")] == [
        (2.5, None),
        (1.5, None),
    ]
