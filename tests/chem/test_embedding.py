from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from rdkit import Chem

from molscatter.chem import readers
from molscatter.chem.embedding import embed
from molscatter.chem.perception import smiles_of
from molscatter.errors import MolscatterError
from molscatter.molecules.bonds import find_bonds
from molscatter.molecules.molecule import UNSTATED, is_built


def from_smiles(smiles, seed=0):
    return embed(Chem.MolFromSmiles(smiles), seed)


@pytest.mark.parametrize(
    "smiles",
    [
        "O=CCC1OC2COC12",
        "C1=CC2=CC=C1C2",
        "CC(=O)Oc1ccccc1C(=O)O",
        "C" * 30,
        "CB(C)C",
        "CC(=O)[O-].[Na+].O",
        "[H][H]",
    ],
)
def test_the_geometry_has_the_bonds_that_were_drawn(smiles):
    drawn = Chem.AddHs(Chem.MolFromSmiles(smiles)).GetBonds()
    expected = {tuple(sorted((bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()))) for bond in drawn}
    assert set(map(tuple, find_bonds(from_smiles(smiles)).tolist())) == expected


@pytest.mark.parametrize(("smiles", "length"), [("O=C=O", 1.16), ("N#N", 1.10), ("S=C", 1.61)])
def test_multiple_bonds_have_their_length(smiles, length):
    first, second = from_smiles(smiles).positions[:2]
    assert np.linalg.norm(first - second) == pytest.approx(length, abs=0.08)


def test_the_seed_fixes_the_conformer():
    assert from_smiles("CCCCO", 1).id == from_smiles("CCCCO", 1).id != from_smiles("CCCCO", 2).id


def test_enantiomers_get_opposite_hands():
    def hand(smiles):
        positions = from_smiles(smiles).positions
        return np.sign(np.linalg.det(positions[[0, 2, 3]] - positions[1]))

    assert hand("F[C@H](Cl)Br") == -hand("F[C@@H](Cl)Br")


@pytest.mark.parametrize(
    ("smiles", "charge", "multiplicity", "geometry"),
    [
        ("CCO", 0, UNSTATED, "mmff94"),
        ("C[NH3+]", 1, UNSTATED, "mmff94"),
        ("C[CH2]", 0, 2, "mmff94"),
        ("[C]", 0, UNSTATED, "mmff94"),
        ("CB(C)C", 0, UNSTATED, "uff"),
    ],
)
def test_charge_spin_and_origin(smiles, charge, multiplicity, geometry):
    molecule = from_smiles(smiles)
    assert molecule.smiles == Chem.CanonSmiles(smiles)
    assert (molecule.charge, molecule.multiplicity) == (charge, multiplicity)
    assert molecule.geometry == geometry


@pytest.mark.parametrize(
    ("smiles", "cause"),
    [("C" * 200, "602 atoms"), ("Cl[Rf](Cl)(Cl)(Cl)(Cl)Cl", "no 3D geometry"), ("C.*", "element")],
)
def test_what_cannot_be_built_is_refused_with_its_cause(smiles, cause):
    with pytest.raises(MolscatterError, match=cause):
        from_smiles(smiles)


@pytest.mark.parametrize("smiles", ["C=C=C", "C=C=CCl", "C=C=C(F)Cl", "C(C)=C=CC", "C=C=N"])
@pytest.mark.parametrize("seed", range(4))
def test_the_ends_of_an_allene_are_at_right_angles(smiles, seed):
    graph = Chem.AddHs(Chem.MolFromSmiles(smiles))
    atoms = embed(graph, seed).to_atoms()
    matches = graph.GetSubstructMatches(Chem.MolFromSmarts("*-*=C=*-*"))
    twists = [atoms.get_dihedral(a, b, c, d) % 180 for a, b, _, c, d in matches]
    assert twists and np.abs(np.array(twists) - 90).max() < 10


@pytest.mark.parametrize(
    ("smiles", "pair", "length"),
    [
        ("CNC(=O)Oc1ccccc1", "[#7]-[#1]", 1.01),  # RDKit's first minimization stalls
        ("[O-][N+]#N", "O-N", 1.19),
        ("C#CC#N", "C-C", 1.38),
        ("C#CCl", "C-Cl", 1.64),
        ("c1cc[se]c1", "c:[se]", 1.86),
        ("[O]N=O", "O-N", 1.19),
    ],
)
def test_bonds_that_a_force_field_alone_gets_wrong(smiles, pair, length):
    built = readers.from_smiles(smiles)
    graph = Chem.AddHs(Chem.MolFromSmiles(built.smiles))
    ends = graph.GetSubstructMatch(Chem.MolFromSmarts(pair))
    assert built.to_atoms().get_distance(*ends) == pytest.approx(length, abs=0.03)


@pytest.mark.parametrize(
    ("smiles", "angles"),
    [
        ("[P-](F)(F)(F)(F)(F)F", [90] * 12 + [180] * 3),
        ("P(F)(F)(F)(F)F", [90] * 6 + [120] * 3 + [180]),
        ("[I-](I)I", [180]),
    ],
)
def test_hypervalent_atoms_get_their_polyhedra(smiles, angles):
    molecule = from_smiles(smiles)
    pairs = combinations(range(1, len(molecule.numbers)), 2)
    found = sorted(molecule.to_atoms().get_angle(first, 0, last) for first, last in pairs)
    assert found == pytest.approx(angles, abs=2)
    assert is_built(molecule.geometry) and "xtb" in molecule.geometry


@pytest.mark.parametrize(
    "smiles", ["C[C@H]1[C@@H](O)[C@H]2[C@H]3O[C@H]3[C@@H]12", "N#C[C@H]1[C@@H](C=O)[C@H]2N[C@@H]12"]
)
def test_strained_cages_keep_their_stereocentres(smiles):
    assert smiles_of(replace(from_smiles(smiles), smiles="")) == Chem.CanonSmiles(smiles)
