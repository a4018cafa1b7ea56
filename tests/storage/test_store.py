import json
import pickle
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
import torch
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st

from molscatter import MolscatterError, load_densities
from molscatter.density import KINDS
from molscatter.features.rasterizing import sample_terms
from molscatter.molecules.bonds import find_bonds, graph_key
from molscatter.molecules.quantity import Quantity
from molscatter.storage.engine import segment
from molscatter.storage.records import Failure, Label
from molscatter.storage.store import Store
from molscatter.storage.tables import importing
from molscatter.storage.upkeep import compact, find_damage
from tests.storage.samples import LABELS, METHOD, PRESET, Method, chain, features_of, valued

FORMAT_1 = Path(__file__).parent / "format-1"


@pytest.mark.parametrize("committed", [True, False])
def test_everything_reads_back(original, committed):
    store = Store(FORMAT_1) if committed else original
    molecules, ids = list(store.molecules()), store.ids()
    assert [m.id for m in molecules] == ids.tolist()
    assert ids[:5].tolist() == [chain(i).id for i in range(5)]
    assert store.elements() == [1]
    last = molecules[-1]
    assert (last.name, last.charge, last.multiplicity, last.smiles) == ("ø 007", 1, 2, "[H]")
    assert store.column("graph").tolist() == [
        graph_key(m.numbers, find_bonds(m)) for m in molecules
    ]
    assert store.values("atomization_energy@paper")[1].tolist() == [-100.5, -101.5, -102.5]
    label = store.label_name(Method())
    assert store.values(label)[1].tolist() == [-1.25, -2.25]
    assert store.resolve("gap").unit == "eV"
    assert store.forces(label, ids)[ids[3]].tolist() == [[0, 0, 0.1], [0, 0, -0.1]]
    assert store.failures() == [Failure(ids[4], "no SCF", "log", METHOD.name)]
    # The store keeps what it is given, and the fixture was given a bare number.
    assert store.atom_references(Method()) == {"H": -0.501 if committed else {"energy": -0.501}}
    assert np.array_equal(store.features(PRESET.settings.key, ids[:0:-1]), features_of(ids[:0:-1]))
    assert store.missing_features(PRESET.settings.key).tolist() == [ids[0]]
    assert store.feature_labels(PRESET.settings.key)["channel"].tolist() == ["full", "core", "full"]
    run = store.current_runs()["gap"]
    assert (run.record, run.model_path.read_bytes()) == ({"scores": {"mae": 0.5}}, b"opaque")
    assert np.array_equal(run.arrays["ids"], ids[:2])
    assert not find_damage(store)


def test_segments_are_plain_zarr(original):
    (path,) = original.path.glob("segments/molecules-*")
    assert np.array_equal(zarr.open_group(path, mode="r")["id"][:], original.ids())


@settings(max_examples=10)
@given(st.lists(st.lists(st.integers(0, 30), max_size=8), max_size=7), st.randoms())
def test_any_writes_give_first_arrivals_in_order(writes, random):
    with TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(segment, "CHUNK_BYTES", 512)
        patch.setattr(importing, "BATCH_ATOMS", 20)
        store = Store(folder)
        for numbers in writes:
            store.add(chain(n, name="x" * n, properties={"n": n}) for n in numbers)
        expected = list(dict.fromkeys(n for numbers in writes for n in numbers))
        assert store.ids().tolist() == [chain(n).id for n in expected]
        if expected:
            assert store.values("n")[1].tolist() == expected
        picks = random.choices(expected, k=len(expected))
        read = Store(folder).molecules([chain(n).id for n in picks])
        assert [(m.id, m.name) for m in read] == [(chain(n).id, "x" * n) for n in picks]


def test_a_failed_stream_stores_nothing(store, monkeypatch):
    def stream():
        yield from (chain(n, properties={"e": 1}) for n in range(10))
        raise MolscatterError("truncated")

    with pytest.raises(MolscatterError, match="truncated"):
        store.add(stream())
    assert not store.path.exists()
    store.add([chain(20)])
    before = sorted(store.path.rglob("*"))
    monkeypatch.setattr(importing, "BATCH_ATOMS", 10)
    with pytest.raises(MolscatterError, match="truncated"):
        store.add(stream())
    assert sorted(store.path.rglob("*")) == before
    assert store.add([chain(0)]).molecules == 1
    assert store.ids().tolist() == [chain(20).id, chain(0).id]


def test_a_file_or_its_copy_adds_nothing_twice(store):
    store.add(valued({0: 1.0, 1: 2.0}), [Path("a.xyz.gz")])
    before = (store.path / "molscatter.json").read_bytes()
    for file in ("a.xyz.gz", "copy.xyz"):
        added = store.add(valued({0: 1.0, 1: 2.0}), [Path(file)])
        assert (added.molecules, added.known, added.values) == (0, 2, 0)
        assert (store.path / "molscatter.json").read_bytes() == before
    assert store.resolve("e").qualified == "e@a"


def test_a_different_value_is_a_conflict(store):
    first = store.add(valued({0: 1.0}) + valued({0: 3.0}), [Path("a.xyz")])
    second = store.add(valued({0: 2.0, 1: 5.0}), [Path("b.xyz"), Path("a.xyz")])
    assert [(c.stored, c.offered) for c in first.conflicts + second.conflicts] == [(1, 3), (1, 2)]
    assert store.values("e")[1].tolist() == [1, 5]


def test_forces_are_compared_like_values(store):
    def add(force, file):
        return store.add(
            [chain(0, forces={"forces": np.array([[0, 0, force], [0, 0, -1]])})], [Path(file)]
        )

    add(1.0, "a.xyz")
    assert add(1.0, "copy.xyz").values == 0
    assert [(c.column, c.stored, c.offered) for c in add(2.0, "a.xyz").conflicts] == [
        ("forces", 1, 2)
    ]
    other = add(3.0, "b.xyz")
    assert (other.values, len(other.disagreements)) == (1, 1)


def test_a_file_that_differs_from_a_label_method_is_no_conflict(filled):
    ids = filled.labelled(Method())
    again = [replace(m, properties={"gap": 99.0}) for m in filled.molecules(ids)]
    added = filled.add(again, source="another paper")
    assert (added.values, added.disagreements) == (len(ids), [])


def test_sources_mix_only_on_request(store):
    store.add(valued({0: 1.0, 1: 2.0}), [Path("pbe/set.xyz")])
    added = store.add(valued({1: 20.0, 2: 30.0}), [Path("ccsd/set.xyz")])
    assert [(c.molecule, c.source) for c in added.disagreements] == [("m1", "set")]
    with pytest.raises(MolscatterError, match=r"e@set, e@set-2.*e@all"):
        store.values("e")
    assert store.values("e@set-2")[1].tolist() == [20, 30]
    assert store.values("e@all")[1].tolist() == [1, 2, 30]
    assert store.values("e@set-2,set")[1].tolist() == [1, 20, 30]
    with pytest.raises(MolscatterError, match="unknown property 'e@sett'"):
        store.values("e@sett")


def test_a_named_source_grows_and_keeps_its_unit(store):
    store.add(valued({0: 1.0}), [Path("a.xyz")], "all", {"e": Quantity("eV")})
    store.add(valued({1: 2.0}), [Path("b.xyz")], "all", {"e": Quantity("eV")})
    assert store.values("e")[1].tolist() == [1, 2]
    with pytest.raises(MolscatterError, match="stored in eV"):
        store.add(valued({2: 3.0}), source="all", quantities={"e": Quantity("debye")})
    store.add(valued({2: 3.0}), source="other", quantities={"e": Quantity("debye")})
    with pytest.raises(MolscatterError, match="mix the units"):
        store.values("e@all")


def test_every_property_has_its_own_spelling(store):
    pairs = [("a@b", "c"), ("a", "b@c"), ("a", "b"), ("../x", "../y"), ("", "z")]
    for number, (column, source) in enumerate(pairs):
        store.add(valued({0: number}, column), source=source)
    for number, known in enumerate(store.properties()):
        assert store.values(known.name)[1] == store.values(known.qualified)[1] == [number]


def test_labels_keep_their_first_value_and_gain_forces(filled):
    target = filled.ids()[2]
    newer = replace(METHOD, versions={"pyscf": "3"})
    filled.add_labels(newer, [Label(target, {"atomization_energy": 7.0}, np.ones((6, 3)))])
    filled.add_labels(newer, [Label(filled.ids()[4], {"atomization_energy": 8.0})])
    assert filled.values(filled.label_name(Method()))[1].tolist() == [-1.25, -2.25, 8.0]
    assert target in filled.labelled(Method(), forces=True)
    assert not filled.failures()
    assert not len(filled.labelled(Method("pbe")))
    versions = filled.sources()[1].versions
    assert [(v.packages["pyscf"], v.molecules) for v in versions] == [("2.15.0", 2), ("3", 1)]
    later = {"H": {"energy": 0, "multiplicity": 2}, "C": {"energy": -37}}
    kept = filled.add_atom_references(METHOD, later)
    assert kept == later | {"H": {"energy": -0.501, "multiplicity": 2}}


def test_merged_forces_come_from_the_source_of_the_value(filled):
    target = filled.ids()[2]
    filled.add_labels(METHOD, [Label(target, {}, np.ones((6, 3)))])
    assert target not in filled.forces("atomization_energy@all", filled.ids())


def test_unknown_molecules_are_refused(filled):
    with pytest.raises(MolscatterError, match="lacks the molecule with id 5"):
        filled.add_labels(METHOD, [Label(5, {"gap": 1})])
    with pytest.raises(MolscatterError, match="lacks the molecule"):
        filled.features(PRESET.settings.key, filled.ids())


def test_small_writes_leave_few_segments(store):
    store.add(map(chain, range(150)))
    early = None
    for id_ in store.ids():
        store.add_features(PRESET, LABELS, [id_], features_of([id_]))
        early = early or store.frozen()
        assert len(list(store.path.glob("segments/*"))) <= 6
    assert compact(store)[1] == 3
    assert np.array_equal(
        store.features(PRESET.settings.key, store.ids()), features_of(store.ids())
    )
    # Its segment is long gone, and it still sees what it saw.
    assert len(early.missing_features(PRESET.settings.key)) == 149
    assert np.array_equal(
        early.features(PRESET.settings.key, store.ids()[:1]), features_of(store.ids()[:1])
    )


def test_earlier_models_are_kept(filled, tmp_path):
    (model := tmp_path / "model").write_bytes(b"better")
    filled.make_current(filled.add_run("second", "gap", {}, {}, model))
    assert filled.add_run("first", "gap", {}, {}, model).model_path.read_bytes() == b"opaque"
    assert [run.key for run in filled.runs()] == ["first", "second"]
    assert pickle.loads(pickle.dumps(filled)).current_runs()["gap"].key == "second"


def test_a_newer_format_is_refused(filled):
    (filled.path / "molscatter.json").write_text(json.dumps({"format": 3}))
    with pytest.raises(MolscatterError, match=r"format 3.*upgrade"):
        Store(filled.path)


def test_a_foreign_folder_is_left_alone(tmp_path):
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(MolscatterError, match="not a molscatter store"):
        Store(tmp_path)
    with pytest.raises(MolscatterError, match="not a molscatter store"):
        Store(tmp_path / "thesis.tex")


def test_densities_of_format_1_keep_their_meaning():
    """Never rewrite this store: every later version must open it."""
    (water,) = load_densities(Path(__file__).parent / "format-1-densities").values()
    offsets = [torch.tensor(0.3 - x[:, None]).float() for x in water.positions.T]
    terms = torch.from_numpy(np.stack([water.coefficients(kind) for kind in KINDS]))
    assert sample_terms(terms, offsets, 0.0).flatten().tolist() == pytest.approx(
        [4.35869, 4.35267, 0.36463, 0.0, 3.99405], abs=1e-4
    )


def test_forces_belong_to_the_energy_that_names_them(store):
    forces = {"forces": np.ones((2, 3)), "xtb_forces": np.full((2, 3), 2.0)}
    quantities = {
        "energy": Quantity("kcal/mol", is_energy=True, forces="forces"),
        "xtb_energy": Quantity("kcal/mol", is_energy=True, forces="xtb_forces"),
        "dispersion_energy": Quantity("kcal/mol", is_energy=True),
    }
    molecule = chain(0, properties=dict.fromkeys(quantities, 1.0), forces=forces)
    store.add([molecule], source="s", quantities=quantities)
    found = {
        name: [f[0, 0] for f in store.forces(name, store.ids()).values()] for name in quantities
    }
    assert found == {"energy": [1], "xtb_energy": [2], "dispersion_energy": []}
    renamed = {"energy": Quantity("kcal/mol", is_energy=True, forces="REF_forces")}
    later = chain(3, properties={"energy": 1.0}, forces={"REF_forces": np.ones((2, 3))})
    store.add([later], source="s", quantities=renamed)
    assert len(store.forces("energy", store.ids())) == 2


@pytest.mark.parametrize("units", [("kcal/mol", ""), ("", "kcal/mol")])
def test_an_unknown_unit_never_joins_a_known_one(store, units):
    first, second = ({"e": Quantity(unit)} for unit in units)
    store.add(valued({0: 1.0}), source="s", quantities=first)
    for values in ({1: 2.0}, {0: 627.5, 1: 2.0}):
        with pytest.raises(MolscatterError, match="an unknown unit"):
            store.add(valued(values), source="s", quantities=second)
    store.add(valued({2: 3.0}), source="other", quantities=second)
    with pytest.raises(MolscatterError, match="mix the units"):
        store.values("e@all")
    # Every stored number comes again, which shows that the unit is the same.
    assert store.add(valued({0: 1.0, 1: 2.0}), source="s", quantities=second).values == 1
    assert store.resolve("e@s").unit == "kcal/mol"


def test_a_failure_stands_until_all_that_it_wanted_has_come(filled):
    id_ = filled.ids()[2]  # it has an energy
    assert filled.failures(Method("unused")) == []
    filled.add_failures(METHOD, [Failure(id_, "no gradient", wanted=("forces",))])
    assert [f.wanted for f in filled.failures(Method()) if f.id == id_] == [("forces",)]
    filled.add_labels(METHOD, [Label(id_, {}, forces=np.ones((6, 3)))])
    assert id_ not in [failure.id for failure in filled.failures(Method())]
