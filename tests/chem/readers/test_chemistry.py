"""Elements, charge and spin, checked against the chemistry."""

from dataclasses import replace

import numpy as np
import pytest
from ase.build import molecule as g2
from ase.collections import g2 as g2_set
from hypothesis import given
from hypothesis import strategies as st
from rdkit import Chem
from rdkit.Chem import rdDistGeom

from molscatter.chem.readers.plausibility import Scan, check_structure
from molscatter.chem.readers.records import Draft
from molscatter.chem.readers.screening import are_ordinary
from molscatter.molecules.bonds import find_bonds, graph_key, graph_keys
from molscatter.molecules.geometry import check_geometry
from molscatter.molecules.molecule import Molecule, ids_of


def solid(smiles):
    graph = Chem.AddHs(Chem.MolFromSmiles(smiles))
    rdDistGeom.EmbedMolecule(graph, randomSeed=1)
    return graph


def xyz(smiles, comment="", labels=None):
    graph = solid(smiles)
    labels = labels or [atom.GetSymbol() for atom in graph.GetAtoms()]
    rows = zip(labels, graph.GetConformer().GetPositions(), strict=True)
    return f"{len(labels)}\n{comment}\n" + "".join(f"{s} {x} {y} {z}\n" for s, (x, y, z) in rows)


def mol2(smiles, *, types=None, charges=None, kind="NO_CHARGES", aromatic="", more=""):
    """Bonds within the SMARTS `aromatic` are written as aromatic too, as in a carboxylate."""
    graph = solid(smiles)
    shared = {
        atom for match in graph.GetSubstructMatches(Chem.MolFromSmarts(aromatic)) for atom in match
    }
    types = types or [atom.GetSymbol() for atom in graph.GetAtoms()]
    rows = zip(graph.GetConformer().GetPositions(), types, charges or [0] * len(types), strict=True)
    atoms = [f"{i} X {x} {y} {z} {t} 1 M {q}\n" for i, ((x, y, z), t, q) in enumerate(rows, 1)]
    bonds = []
    for index, bond in enumerate(graph.GetBonds(), 1):
        first, second = bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()
        is_aromatic = bond.GetIsAromatic() or {first, second} <= shared
        order = "ar" if is_aromatic else int(bond.GetBondTypeAsDouble())
        bonds.append(f"{index} {first + 1} {second + 1} {order}\n")
    head = f"@<TRIPOS>MOLECULE\nm\n{len(atoms)} {len(bonds)}\nSMALL\n{kind}\n@<TRIPOS>ATOM\n"
    return f"{head}{''.join(atoms)}{more}@<TRIPOS>BOND\n{''.join(bonds)}"


@pytest.mark.parametrize(
    ("smiles", "labels", "formula"),
    [
        ("CO", ["CA", "OG", "HA", "HB1", "1HB", "HO"], "CH4O"),
        ("NCCl", ["NE", "CD", "CL", "HE", "HG", "H1'", "HS"], "CH4ClN"),
        ("[SiH3]Br", ["SI", "BR", "H", "H", "H"], "H3BrSi"),
    ],
)
def test_atom_names_are_told_from_elements_by_their_bonds(one, smiles, labels, formula):
    assert sorted(one("a.xyz", xyz(smiles, labels=labels)).formula) == sorted(formula)


def test_elements_that_cannot_have_these_bonds_are_refused(read, one):
    assert "(Ca)" in read("a.xyz", xyz("CO", labels=["Ca", "O", *"HHHH"]))[0].error
    assert one("a.xyz", "3\n\nCA 0 0 0\nF 0 0 2\nF 0 2 0\n").formula == "CaF2"


def test_old_pdb_files_have_a_line_number_for_an_element(one):
    lines = Chem.MolToPDBBlock(solid("CO")).splitlines()[:6]
    text = "".join(f"{line[:72]}1XYZ {605 + index}\n" for index, line in enumerate(lines))
    assert one("a.pdb", text).formula == "CH4O"


def test_an_anion_needs_no_hydrogens(one):
    found = one("a.pdb", Chem.MolToPDBBlock(solid("[O-]P([O-])([O-])=O")))
    assert (found.formula, found.charge) == ("O4P", -3)


@pytest.mark.parametrize(
    "comment", ["smiles=CC(=O)[O-]", "id = A | q = -1 | S = 0", "charge=-1=", "Charge: -1"]
)
def test_spellings_of_a_charge(one, comment):
    found = one("a.xyz", xyz("CC(=O)[O-]", comment))
    assert (found.charge, found.properties) == (-1, {})


@pytest.mark.parametrize(
    ("comment", "cause"),
    [
        ("smiles=CCN", "is C2H7N, but its atoms are C2H6O"),
        ("smiles=CCO charge=2", "has charge 0, but its charge is 2"),
        ("smiles=COC", "isomer"),
        ("charge=0 total_charge=2", "charge is 0, but total_charge is 2"),
    ],
)
def test_contradictions_are_refused_by_name(read, comment, cause):
    assert cause in read("a.xyz", xyz("CCO", comment))[0].error


@pytest.mark.parametrize(
    ("smiles", "aromatic"),
    [
        *(
            (s, "")
            for s in ("Cn1cnc2c1c(=O)n(C)c(=O)n2C", "NC(N)=N", "c1cc[nH+]cc1", "Cc1nn[n-]n1")
        ),
        *(
            (s, "")
            for s in ("C[N+](=O)[O-]", "CS(=O)(=O)[O-]", "C[S+](C)C", "CS(C)=O", "C[N+]#[C-]")
        ),
        ("[NH3+]CC(=O)[O-]", "O~C~O"),
        ("Nc1ccccc1C(=O)[O-]", "O~C~O"),
        ("Nc1ccccc1-c1nnn[n-]1", ""),
        ("COP(=O)([O-])[O-]", "P~[OD1]"),
        ("NC(N)=[NH2+]", "N~C"),
        ("c1ccccc1[N+](=O)[O-]", "N~O"),
    ],
)
def test_mol2_without_charges_has_that_of_its_bonds(one, smiles, aromatic):
    charge = Chem.GetFormalCharge(Chem.MolFromSmiles(smiles))
    assert one("a.mol2", mol2(smiles, aromatic=aromatic)).charge == charge


def test_mol2_types_and_charges(read, one):
    gaff = ["c3", "na", "cl", "hc", "h1", "ho", "hn"]
    assert one("a.mol2", mol2("C(N)Cl", types=gaff)).formula == "CH4ClN"
    ones = [1, 0, 0, 0]
    assert one("a.mol2", mol2("N", charges=ones, kind="GASTEIGER")).charge == 0
    assert "electrons odd" in read("a.mol2", mol2("N", charges=ones, kind="USER_CHARGES"))[0].error
    assert (
        one("a.mol2", mol2("[CH3+]", more="@<TRIPOS>UNITY_ATOM_ATTR\n1 1\ncharge 1\n")).charge == 1
    )


def sdf(smiles, item=""):
    """With no mark of a radical, a charge or a valence."""
    graph = solid(smiles)
    for atom in graph.GetAtoms():
        atom.SetNumRadicalElectrons(0)
        atom.SetNoImplicit(False)
    return Chem.MolToMolBlock(graph) + (f"> <{item}>\n1\n\n" if item else "")


def test_a_data_item_explains_an_open_valence(one):
    radical, cation = one("a.sdf", sdf("C[CH2]", "spin")), one("a.sdf", sdf("C[CH2]", "charge"))
    assert (radical.formula, radical.multiplicity) == ("C2H5", 2)
    assert (cation.formula, cation.charge) == ("C2H5", 1)


def test_an_odd_electron_that_an_sdf_does_not_mark_is_refused(read):
    lines = Chem.MolToMolBlock(solid("C[O]")).splitlines(keepends=True)
    text = "".join(line for line in lines if "RAD" not in line)
    assert "17 electrons are odd" in read("a.sdf", text)[0].error


def test_a_carbene_that_rdkit_wrote_has_no_stated_spin(one):
    text = Chem.MolToMolBlock(solid("Cl[C]F"))
    assert one("a.sdf", text).multiplicity == 0
    assert one("a.sdf", text.replace("RDKit", "Other")).multiplicity == 3


def test_open_babels_unknown_configuration(one):
    text = Chem.MolToV3KMolBlock(solid("C=N")).replace("V30 1 2 1 2", "V30 1 2 1 2 CFG=4")
    assert "CFG=4" in text
    assert one("a.sdf", text).formula == "CH3N"


def test_a_dissociation_curve_is_no_drawing_in_bohr_or_without_hydrogens(read):
    records = read("a.xyz", "".join(f"2\n\nC 0 0 0\nO 0 0 {r}\n" for r in (2.4, 1.43, 1.13)))
    assert [record.molecule.formula for record in records] == ["CO"] * 3


@given(st.integers(0, 1000), st.sampled_from([0, 0.1, 0.4]), st.sampled_from([0.55, 1, 1.89]))
def test_what_is_done_for_many_at_once_is_what_is_done_one_by_one(seed, noise, scale):
    random, names = np.random.default_rng(seed), g2_set.names[seed % 20 :: 20]
    molecules = [
        Molecule(a.numbers, scale * a.positions + random.normal(0, noise, a.positions.shape))
        for a in map(g2, names)
    ]
    assert ids_of([replace(m) for m in molecules]) == [m.id for m in molecules]
    assert graph_keys(molecules) == [graph_key(m.numbers, find_bonds(m)) for m in molecules]
    for molecule, is_ordinary in zip(molecules, are_ordinary(molecules), strict=True):
        if is_ordinary:
            check_geometry(molecule)
            draft = Draft(molecule)
            check_structure(molecule, draft, length_unit=None, scan=Scan(), add_hydrogens=False)
            assert not draft.notes
