import json
from functools import cache

import numpy as np
import pytest
from ase import Atoms
from ase.build import molecule
from hypothesis import given, settings
from hypothesis import strategies as st
from rdkit import Chem
from scipy.spatial.transform import Rotation

from molscatter import MolscatterError
from molscatter.chem.embedding import embed
from molscatter.models.uncertainty import Uncertainty, novelty
from molscatter.models.uncertainty.bonding import Bonding
from molscatter.models.uncertainty.environments import Environments
from molscatter.models.uncertainty.variance import Variance
from tests.samples import NAMES, dataset, displaced


@cache
def _embedded(smiles):
    return embed(Chem.AddHs(Chem.MolFromSmiles(smiles)))


def built(smiles):
    return Atoms(_embedded(smiles).numbers, _embedded(smiles).positions)


def fitted(structures, groups=None, residuals=None):
    count = len(structures)
    return Uncertainty.fit(
        structures,
        groups=np.arange(count) if groups is None else groups,
        residuals=np.random.default_rng(0).normal(size=count) if residuals is None else residuals,
    )


@cache
def thermal():
    """Of displaced small molecules, among which water and the like resemble no other."""
    return fitted(dataset(5)[0], groups=np.tile(NAMES, 5))


def twisted(smiles, first, second):
    """The atoms on the side of `second` are turned by 90° about the bond."""
    atoms, graph = built(smiles), Chem.AddHs(Chem.MolFromSmiles(smiles))
    steps = Chem.GetDistanceMatrix(graph)
    side, pivot = steps[second] < steps[first], atoms.positions[second].copy()
    axis = pivot - atoms.positions[first]
    turn = Rotation.from_rotvec(np.pi / 2 * axis / np.linalg.norm(axis))
    atoms.positions[side] = pivot + turn.apply(atoms.positions[side] - pivot)
    return atoms


def doubled(atoms, fixed, moved):
    atoms = atoms.copy()
    atoms.positions[moved] += atoms.positions[moved] - atoms.positions[fixed]
    return atoms


def bonding(atoms):
    return set(next(Environments.in_batches([atoms])).bonding.tolist())


def test_ordinary_molecules_are_familiar():
    assert np.mean(thermal().assess(dataset(5, seed=500)[0]).novelty > 1) <= 0.02


@pytest.mark.parametrize("name", ["CH3CH2OH", "C6H6", "CH3CONH2", "H2O", "C4H4NH"])
def test_every_lost_hydrogen_and_every_doubled_bond_is_flagged(name):
    atoms = displaced(name, seed=77)
    distances = atoms.get_all_distances()
    damaged = [doubled(atoms, *bond) for bond in np.argwhere((distances > 0) & (distances < 1.6))]
    damaged += [atoms[np.arange(len(atoms)) != h] for h in np.flatnonzero(atoms.numbers == 1)]
    assert thermal().assess(damaged).novelty.min() > 1


@pytest.mark.parametrize(
    ("smiles", "bond"),
    [("C=C", (0, 1)), ("CC=N", (1, 2)), ("C=CC=C", (0, 1)), ("C=C=C", (1, 2)), ("CN=NC", (1, 2))],
)
def test_a_twisted_double_bond_is_flagged_and_gets_a_wider_interval(smiles, bond):
    found = thermal().assess([built(smiles), twisted(smiles, *bond)])
    assert found.novelty[0] < 1 < found.novelty[1]
    assert found.half_width[1] > found.half_width[0]


@pytest.mark.parametrize("smiles", ["C=CC=C", "C=CC=O", "C=CC#CC=C"])
def test_a_twisted_single_bond_leaves_all_electrons_paired(smiles):
    assert bonding(twisted(smiles, 1, 2)) == {Bonding.PAIRED}


@pytest.mark.parametrize(
    "smiles", ["CS(C)(=O)=O", "O=C1CC(=O)C1", "C1C2CC1C2", "OP(O)(O)=O", "N#N"]
)
def test_strained_and_hypervalent_molecules_are_paired(smiles):
    assert bonding(built(smiles)) == {Bonding.PAIRED}


def test_one_bad_bond_shows_in_a_large_molecule_at_its_own_atoms():
    chain = built("C" * 20)
    hydrogen = len(chain) - 1
    found = thermal().assess([built("CCC"), chain, doubled(chain, 19, hydrogen)])
    assert found.novelty[1] < 1 < found.novelty[2]
    assert found.half_width[1] > 1.5 * found.half_width[0]
    assert {19, hydrogen} == set(np.argsort(found.atom_novelty[2])[-2:])
    assert found.atom_novelty[2][:15].max() < 1


@pytest.mark.parametrize("symbol", ["H", "C", "O"])
def test_a_stray_atom_is_flagged(symbol):
    found = thermal().assess([molecule("CH4") + Atoms(symbol, [(30, 0, 0)]), Atoms(symbol)])
    assert (found.atom_novelty[0] > 1).tolist() == [False] * 5 + [True]
    assert found.novelty[1] > 1


def test_molecules_in_contact_are_flagged_and_distant_ones_are_not():
    def pair(distance):
        other = molecule("H2O")
        other.translate([distance, 0, 0])
        return molecule("H2O") + other

    close, distant = thermal().assess([pair(2.9), pair(20)]).novelty
    assert distant < 1 < close


def test_a_model_that_saw_one_radical_knows_that_one_alone():
    model = fitted([*dataset(3)[0], molecule("CH3")])
    seen, other = model.assess([molecule("CH3"), molecule("C2H5")]).novelty
    assert seen < 1 < other


def test_a_model_of_radicals_finds_them_familiar():
    model = fitted([displaced("C2H5", seed) for seed in range(100)])
    assert np.mean(model.assess([displaced("C2H5", 100 + k) for k in range(50)]).novelty > 1) < 0.1


@settings(max_examples=25, deadline=None, derandomize=True)
@given(name=st.sampled_from(NAMES), seed=st.integers(0, 10**6), size=st.sampled_from([0.02, 0.15]))
def test_answers_ignore_the_frame_the_order_of_atoms_and_the_batch(name, seed, size):
    atoms, random = displaced(name, seed, size), np.random.default_rng(seed)
    order = random.permutation(len(atoms))
    moved = atoms[order]
    moved.positions = 7 - Rotation.from_quat(random.normal(size=4)).apply(moved.positions)
    alone, among = thermal().assess([atoms]), thermal().assess([molecule("C6H6"), moved])
    assert among.atom_novelty[1] == pytest.approx(alone.atom_novelty[0][order], rel=1e-4, abs=1e-4)
    assert among.half_width[1] == pytest.approx(alone.half_width[0], rel=1e-3)


def test_intervals_cover_nine_in_ten_of_errors_that_grow_with_the_size():
    random = np.random.default_rng(0)
    training, test = dataset(15)[0], dataset(15, seed=500)[0]
    residuals, errors = (random.normal(0, [len(a) for a in part]) for part in (training, test))
    residuals[::5] = np.nan
    half_width = fitted(training, residuals=residuals).assess(test).half_width
    assert 0.87 <= np.mean(np.abs(errors) <= half_width) <= 0.93


def test_small_and_large_molecules_are_covered_alike_also_after_saving():
    random = np.random.default_rng(0)
    training, test = dataset(30)[0], dataset(15, seed=500)[0]
    sizes, test_sizes = (np.array([len(atoms) for atoms in part]) for part in (training, test))
    model = fitted(training, residuals=random.normal(0, sizes))
    restored = Uncertainty.restore(model.header(), model.arrays())
    errors = random.normal(0, test_sizes, (100, len(test)))
    covered = np.abs(errors) <= restored.assess(test).half_width
    assert 0.85 < covered[:, test_sizes <= 4].mean() < 0.95
    assert 0.85 < covered[:, test_sizes >= 9].mean() < 0.95


@pytest.mark.parametrize("group_size", [1, 4, 70])
def test_held_out_variances_are_those_of_a_fit_without_the_group(group_size, monkeypatch):
    monkeypatch.setattr("molscatter.models.uncertainty.variance.MAX_FEATURES", 64)
    structures = dataset(3)[0]
    groups = np.arange(len(structures)) // group_size
    _, held_out = Variance.fit(list(Environments.in_batches(structures)), groups)
    rest, _ = Variance.fit(
        list(Environments.in_batches(structures[group_size:])), groups[group_size:]
    )
    expected = rest(next(Environments.in_batches(structures[:group_size])))
    assert held_out[:group_size] == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(("count", "finite"), [(0, False), (8, False), (9, True)])
def test_too_few_residuals_give_an_infinite_interval_that_survives_saving(count, finite):
    structures = dataset(1)[0][:12]
    model = fitted(structures, residuals=np.where(np.arange(12) < count, 1.0, np.nan))
    header = json.loads(json.dumps(model.header(), allow_nan=False))
    half_width = Uncertainty.restore(header, model.arrays()).assess(structures).half_width
    assert np.isfinite(half_width).tolist() == [finite] * 12
    np.testing.assert_array_equal(half_width, model.assess(structures).half_width)


def test_a_newer_version_is_refused():
    header = {"uncertainty": thermal().header()["uncertainty"] | {"version": 99}}
    with pytest.raises(MolscatterError, match=r"version 99.*upgrade"):
        Uncertainty.restore(header, thermal().arrays())


def test_capped_references_keep_the_rare_environment(monkeypatch):
    monkeypatch.setattr(novelty, "MAX_OF_A_TYPE", 20)
    monkeypatch.setattr("molscatter.models.solvers.distances.CANDIDATES", 50)
    common = [displaced("C2H6", seed) for seed in range(300)]
    model = fitted([*common[:151], molecule("C2H2"), *common[151:]], groups=np.arange(301))
    assert len(model.arrays()["uncertainty.references"]) == 40
    assert model.assess([molecule("C2H2")]).novelty[0] < 0.1


def test_many_elements_make_a_small_file_and_leave_the_random_state_alone():
    hydrides = [
        Atoms([z, 1], [(0, 0, 0), (0, 0, 1.5 + k / 50)]) for z in range(1, 56) for k in range(6)
    ]
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    model = fitted(hydrides)
    assert (np.random.get_state()[1] == before).all()  # noqa: NPY002
    assert sum(array.nbytes for array in model.arrays().values()) < 1.5e6
    assert model.assess(hydrides).novelty.max() < 1


def with_longer_bonds_to_hydrogen(atoms, extra):
    atoms, hydrogens = atoms.copy(), np.flatnonzero(atoms.numbers == 1)
    distances = atoms.get_all_distances() + 9 * np.eye(len(atoms))
    for hydrogen, partner in zip(hydrogens, distances[hydrogens].argmin(axis=1), strict=True):
        atoms.set_distance(partner, hydrogen, extra, fix=0, add=True)
    return atoms


def test_hydrogens_that_are_all_a_little_off_are_flagged_though_no_atom_is():
    training = [displaced("C3H8", seed, size=0.003) for seed in range(200)]
    for outlier, extra in zip(training, (0.07, -0.07), strict=False):
        outlier.set_distance(0, 3, extra, fix=0, add=True)
    off = with_longer_bonds_to_hydrogen(molecule("C3H8"), 0.025)
    found = fitted(training).assess([molecule("C3H8"), off])
    assert max(found.novelty[0], found.atom_novelty[1].max()) < 1 < found.novelty[1]


def test_examples_of_another_methods_geometries_teach_it_to_flag_them():
    family = [built("C" * n + end) for n in range(2, 8) for end in ("", "O", "N", "OC", "(C)C")]
    own, test = family[::2] * 3, family[1::2]
    others, off = ([with_longer_bonds_to_hydrogen(a, 0.005) for a in part] for part in (own, test))
    plain = fitted(own, groups=np.tile(np.arange(15), 3))
    taught = plain.contrasted(own=own, built=others)
    taught = Uncertainty.restore(taught.header(), taught.arrays())
    assert np.mean(plain.assess(off).novelty > 1) < 0.1
    assert np.mean(taught.assess(off).novelty > 1) > 0.7
    assert taught.assess(test).novelty.max() < 1
    assert plain.contrasted(own=own, built=own).assess(test).novelty.max() < 1
