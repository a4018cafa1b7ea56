from dataclasses import replace

import pytest
from ase.build import molecule as g2
from rdkit import Chem
from rdkit.Chem import rdDistGeom

from molscatter.chem.perception import smiles_of
from molscatter.chem.readers import from_rdkit, from_smiles
from molscatter.errors import MolscatterError
from molscatter.molecules.molecule import AS_GIVEN, Molecule, is_built


@pytest.mark.parametrize(
    "smiles",
    [
        *("C[C@H](N)C(=O)O", "C/C=C\\Cl", "c1ccc2[nH]ccc2c1", "C1C2CC1C2", "CC(=O)[O-]", "C"),
        *("C[N+](=O)[O-]", "[NH3+]CC(=O)[O-]", "C[CH2]", "CS(C)(=O)=O", "[Cl-]", "[H][H]"),
        *("O=C1NC(=O)C(=C1)[N+](=O)[O-]", "[NH3+]CC#CC#CC(=O)[O-]", "[CH]=O", "[C]#N"),
    ],
)
def test_a_geometry_gives_back_its_smiles(smiles):
    built = from_smiles(smiles)
    bare = replace(built, smiles="", geometry=AS_GIVEN)
    assert is_built(built.geometry)
    assert smiles_of(bare) == Chem.CanonSmiles(smiles)
    assert from_smiles(smiles_of(bare)).id == built.id


def test_what_has_no_lewis_structure_gives_none():
    atoms = g2("CH4") + g2("H2")
    atoms.positions[-2:] = [[0, 0, 1.1], [0, 0, -1.1]]
    assert smiles_of(Molecule.from_atoms(atoms)) is None


def test_rdkit_molecules_are_read_like_files():
    graph = Chem.MolFromSmiles("OCC")
    assert from_rdkit(graph).id == from_smiles("CCO").id
    solid = Chem.AddHs(graph)
    rdDistGeom.EmbedMolecule(solid, randomSeed=1)
    solid.SetProp("_Name", "ethanol")
    kept = from_rdkit(solid)
    assert (kept.name, kept.geometry) == ("ethanol", AS_GIVEN)
    assert kept.positions == pytest.approx(solid.GetConformer().GetPositions())
    assert from_rdkit(Chem.RemoveHs(solid)).formula == "C2H6O"
    with pytest.raises(MolscatterError, match="unclosed ring"):
        from_smiles("C1CC")
