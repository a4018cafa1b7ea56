from collections import Counter
from itertools import islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rdkit import Chem
from rdkit.Chem import rdMolDescriptors

from molscatter.chem.embedding import force_field
from molscatter.chem.generation import geometries, graphs
from molscatter.chem.generation.graphs import distinct_smiles
from molscatter.chem.generation.rules import VALENCES, is_sensible
from molscatter.chem.generation.space import Space
from molscatter.errors import MolscatterError
from molscatter.molecules.bonds import find_bonds, graph_key


def test_drawing_finds_nothing_that_enumeration_misses(monkeypatch):
    drawn = list(distinct_smiles("CNO", range(1, 5), seed=1))
    monkeypatch.setattr(graphs, "PATIENCE", 0)
    assert sorted(drawn) == sorted(distinct_smiles("CNO", range(1, 5), seed=2))
    assert len(drawn) == len(set(drawn)) > 150


def test_all_five_hexanes_are_there():
    found = map(Chem.MolFromSmiles, distinct_smiles("C", range(6, 7), seed=0))
    assert Counter(map(rdMolDescriptors.CalcMolFormula, found))["C6H14"] == 5


def test_an_element_that_makes_no_chains_ends_at_once():
    assert sorted(distinct_smiles(["F"], range(1, 4), seed=0)) == ["F"]


def test_a_sample_spreads_over_sizes_compositions_and_rings():
    sample = [*map(Chem.MolFromSmiles, islice(distinct_smiles("CNO", range(1, 10), 0), 300))]
    assert {graph.GetNumAtoms() for graph in sample} == set(range(1, 10))
    assert len(set(map(rdMolDescriptors.CalcMolFormula, sample))) > 100
    for motif in ("a", "[r3]", "[r6;A]", "C=O", "C#N", "C=C"):
        assert any(graph.HasSubstructMatch(Chem.MolFromSmarts(motif)) for graph in sample), motif


@pytest.mark.parametrize(
    "smiles", ["COOC", "C=CO", "CC(O)O", "C1#CCCC1", "C1=CC=C1", "C1=C2CCC1CC2", "NNN", "CNF"]
)
def test_unstable_graphs_are_refused(smiles):
    assert not is_sensible(Chem.MolFromSmiles(smiles))


@pytest.mark.parametrize(
    "smiles", ["c1ccccc1", "c1cnoc1", "c1ccc2[nH]ccc2c1", "CC(=O)O", "CC=NO", "C1CC2CCC1C2", "FCF"]
)
def test_everyday_graphs_pass(smiles):
    assert is_sensible(Chem.MolFromSmiles(smiles))


@settings(max_examples=10)
@given(st.sets(st.sampled_from(list(VALENCES)), max_size=4), st.integers(3, 12), st.integers())
def test_molecules_are_neutral_closed_shells_with_the_drawn_bonds(others, size, seed):
    space = Space(("C", *others), max_heavy=size, seed=seed)
    for smiles, key in islice(space.graphs(), 4):
        for molecule in space.geometries(smiles)[0]:
            assert set(molecule.to_atoms().symbols) <= {"H", "C", *others}
            assert 1 <= np.sum(molecule.numbers > 1) <= size
            assert molecule.charge == molecule.numbers.sum() % 2 == 0
            assert graph_key(molecule.numbers, find_bonds(molecule)) == key


def test_conformers_differ_in_shape_and_not_in_hand():
    found = geometries.conformers("CC(O)CCC", 4)
    hands = {np.sign(np.linalg.det(m.positions[[0, 2, 3]] - m.positions[1])) for m in found}
    assert len(hands) == 1
    assert len({round(np.linalg.norm(m.positions[0] - m.positions[5]), 3) for m in found}) == 4
    assert len(geometries.conformers("c1ccccc1", 4)) == 1


def test_displacements_hold_half_kt_for_each_vibration():
    graph = Chem.AddHs(Chem.MolFromSmiles("CC#N"))

    def energy(molecule):
        placed = geometries.placed_at(graph, molecule)
        return force_field(placed)[0].CalcEnergy()

    (minimum,) = geometries.conformers("CC#N", 1)
    samples = list(islice(geometries.displaced(minimum, 400), 60))
    mean = np.mean([energy(sample) for sample in samples]) - energy(minimum)
    assert mean == pytest.approx(12 * geometries.BOLTZMANN * 400 / 2, rel=0.2)
    assert samples[0].geometry == "mmff94 at 400 K"


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"elements": ("C", "Xx")}, "'Xx'"),
        ({"elements": ("H",)}, "heavy element"),
        ({"max_heavy": 1000}, "max_heavy is 1000"),
        ({"min_heavy": 6}, "above max_heavy"),
        ({"temperature": float("nan")}, "temperature"),
    ],
)
def test_impossible_settings_are_named(fields, cause):
    with pytest.raises(MolscatterError, match=cause):
        Space(**fields)
