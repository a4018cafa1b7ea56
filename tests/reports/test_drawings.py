import base64
from dataclasses import replace

import pytest
from rdkit import Chem

from molscatter.chem.readers import from_smiles
from molscatter.molecules.molecule import AS_GIVEN, Molecule
from molscatter.reports.drawings import charged_formula, drawing, drawn_graph


@pytest.mark.parametrize(
    "smiles",
    [
        "C[N+](=O)[O-]",
        "O=C1NC(=O)C(=C1)[N+](=O)[O-]",
        "Cc1c(cc(cc1[N+](=O)[O-])[N+](=O)[O-])[N+](=O)[O-]",
        "CS(C)(=O)=O",
        "O=S(=O)(c1ccccc1)c1ccc(cc1)[N+](=O)[O-]",
        "CS(=O)(=O)[O-]",
        "[NH4+]",
        "C[n+]1ccccc1",
        "[NH3+]CC(=O)[O-]",
        "[Cl-]",
    ],
)
def test_nitro_groups_sulfones_and_ions_with_or_without_their_smiles(smiles):
    molecule = replace(from_smiles(smiles), geometry=AS_GIVEN)
    for stored in (smiles, "", "CCO", "not a SMILES"):
        graph = drawn_graph(replace(molecule, smiles=stored))
        assert Chem.MolToSmiles(graph) == Chem.CanonSmiles(smiles), stored
    assert b"<svg" in base64.b64decode(drawing(molecule).partition(",")[2])


def test_bonds_of_unknown_order_are_not_drawn_as_single():
    corners = [[1.1, 0, 0], [-1.1, 0, 0], [0, 1.1, 0], [0, -1.1, 0], [0, 0, 1.1], [0, 0, -1.1]]
    molecule = Molecule([6] + [1] * 6, [[0, 0, 0], *corners], charge=2)
    assert [str(bond.GetBondType()) for bond in drawn_graph(molecule).GetBonds()] == ["ZERO"] * 6
    assert b"dasharray" in base64.b64decode(drawing(molecule).partition(",")[2])
    assert charged_formula(molecule) == "CH6²⁺"
