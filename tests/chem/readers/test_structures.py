"""SDF, MOL, MOL2 and PDB."""

import numpy as np
import pytest
from ase.collections import g2
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from rdkit import Chem
from rdkit.Chem import rdDepictor, rdDistGeom

MOL2 = """# written by hand
@<TRIPOS>MOLECULE
ammonium
5 4
SMALL
NO_CHARGES

@<TRIPOS>ATOM
1 N1  0.00  0.00  0.00 N.4
2 H1  0.59  0.59  0.59 H
3 H2 -0.59 -0.59  0.59 H
4 H3 -0.59  0.59 -0.59 H
5 H4  0.59 -0.59 -0.59 H
@<TRIPOS>BOND
1 1 2 1
2 1 3 1
3 1 4 1
4 1 5 1
"""
BARE_MOL2 = """@<TRIPOS>MOLECULE
ethanol
3 2
SMALL
NO_CHARGES
@<TRIPOS>ATOM
1 C1  1.17 -0.40 0.10 C.3
2 C2  0.00  0.56 0.00 C.3
3 O1 -1.19 -0.23 0.10 O.3
@<TRIPOS>BOND
1 1 2 1
2 2 3 1
"""


def solid(smiles, name=""):
    graph = Chem.AddHs(Chem.MolFromSmiles(smiles))
    rdDistGeom.EmbedMolecule(graph, randomSeed=1)
    graph.SetProp("_Name", name)
    return graph


def flat(smiles, hydrogens=False):
    graph = Chem.MolFromSmiles(smiles)
    graph = Chem.AddHs(graph) if hydrogens else graph
    rdDepictor.Compute2DCoords(graph)
    return graph


def sdf(graph, **items):
    data = "".join(f"> <{key}>\n{value}\n\n" for key, value in items.items())
    return f"{Chem.MolToMolBlock(graph)}{data}$$$$\n"


ACETATE = sdf(solid("CC(=O)[O-]", "007"), pKa="4.76", note="sour", ranks="1\n2")
METHANOL_PDB = Chem.MolToPDBBlock(solid("CO", "methanol"))


@pytest.mark.parametrize(
    "text",
    [
        ACETATE,
        "\ufeff" + ACETATE.replace("\n", "\r\n"),
        "\n\n" + ACETATE + "\n\n",
        ACETATE.replace("M  CHG", "\n\nM  CHG"),
        ACETATE.replace("$$$$\n", ""),
        ACETATE.replace("4.76\n\n", "4,76\n"),
    ],
)
def test_sdf_keeps_name_charge_values_and_coordinates(one, text):
    found = one("a.sdf", text)
    assert (found.name, found.charge, found.properties) == ("007", -1, {"pKa": 4.76})
    given = solid("CC(=O)[O-]").GetConformer().GetPositions()
    assert found.positions == pytest.approx(given, abs=1e-4)


def test_joined_mol_files_are_all_read(read):
    text = "".join(Chem.MolToMolBlock(solid(smiles, smiles)) for smiles in ("CO", "CN", "CF"))
    found = [(record.name, record.molecule.formula) for record in read("a.sdf", text)]
    assert found == [("CO", "CH4O"), ("CN", "CH5N"), ("CF", "CH3F")]


def test_v3000(one):
    assert one("a.mol", Chem.MolToV3KMolBlock(solid("C[NH3+]"))).charge == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (ACETATE.replace(" O   ", " Qq  ", 1), "atom 3 is an unknown element"),
        (ACETATE.replace("  7  6", "  9  6"), "atom 8 of 9 has no coordinates"),
        (ACETATE.replace(ACETATE.splitlines()[4][:10], "       nan"), "atom 1 "),
        (ACETATE[:300] + "\n$$$$\n", "cut short"),
        ("hello\n$$$$\n", "counts of atoms and bonds"),
        (sdf(flat("*C")), "unknown element"),
    ],
)
def test_a_bad_sdf_record_spoils_no_other(read, text, cause):
    before, bad, after = read("a.sdf", ACETATE + text + ACETATE)
    assert cause in bad.error
    assert bad.position == f"molecule 2 (line {ACETATE.count(chr(10)) + 1})"
    assert before.molecule.id == after.molecule.id


@pytest.mark.parametrize("hydrogens", [False, True])
@pytest.mark.parametrize(
    "smiles", ["O", "O=C=O", "c1ccccc1", "C[C@H](N)O", "C/C=C\\Cl", "C/C=C/Cl"]
)
def test_a_drawing_is_built_like_its_smiles(read, one, smiles, hydrogens):
    (record,) = read("a.sdf", sdf(flat(smiles, hydrogens)))
    assert record.molecule.id == one("a.smi", smiles).id
    assert "built" in record.notes[0]


@pytest.mark.parametrize("header", ["2D", "3D"])
def test_a_molecule_that_is_really_planar_is_left_alone(one, header):
    graph, benzene = flat("c1ccccc1", hydrogens=True), g2["C6H6"]
    graph.GetConformer().SetPositions(benzene.positions)
    found = one("a.sdf", sdf(graph).replace("2D", header))
    assert found.geometry == "as given"
    assert found.positions == pytest.approx(benzene.positions, abs=1e-4)


@pytest.mark.parametrize(("name", "write"), [("a.sdf", sdf), ("a.pdb", Chem.MolToPDBBlock)])
@pytest.mark.parametrize(("smiles", "formula"), [("CC(C)C=O", "C4H8O"), ("OS(=O)(=O)O", "H2O4S")])
def test_structures_get_their_hydrogens(read, name, write, smiles, formula):
    (record,) = read(name, write(Chem.RemoveHs(solid(smiles))), add_hydrogens=name == "a.pdb")
    assert (record.molecule.formula, record.molecule.geometry) == (formula, "hydrogens added")
    assert "hydrogens added" in record.notes[0]


def test_radicals_keep_their_spin_and_get_no_hydrogen(one):
    ethyl = one("a.sdf", sdf(solid("C[CH2]")))
    assert (ethyl.formula, ethyl.multiplicity) == ("C2H5", 2)
    assert one("a.sdf", sdf(solid("[CH2]"), Multiplicity=1)).multiplicity == 1


def test_mol2(read):
    text = MOL2 + MOL2.replace("N.4", "Du") + BARE_MOL2
    assert "--add-hydrogens" in read("a.mol2", text)[2].error
    ammonium, bad, ethanol = read("a.mol2", text, add_hydrogens=True)
    assert (ammonium.name, ammonium.molecule.formula, ammonium.molecule.charge) == (
        "ammonium",
        "H4N",
        1,
    )
    assert "unknown element" in bad.error
    assert (ethanol.molecule.formula, ethanol.molecule.charge) == ("C2H6O", 0)


def test_pdb_models_charges_and_elements(read):
    charged = Chem.MolToPDBBlock(solid("[O-]CCl")).replace("END\n", "")
    without_elements = "".join(line[:66] + "\n" for line in charged.splitlines())
    first, second = read("a.pdb", f"MODEL 1\n{charged}ENDMDL\nMODEL 2\n{without_elements}ENDMDL\n")
    assert (first.molecule.formula, first.molecule.charge) == ("CH2ClO", -1)
    assert np.array_equal(first.molecule.numbers, second.molecule.numbers)


def test_pdb_takes_one_of_alternate_locations(one):
    name, carbon, *rest = METHANOL_PDB.splitlines(keepends=True)
    twice = [carbon[:16] + location + carbon[17:] for location in "AB"]
    found = one("a.pdb", "".join([name, *twice, *rest]))
    assert (found.name, found.formula) == ("methanol", "CH4O")


def test_pdb_colour_codes_hide_no_atom(one):
    assert one("a.pdb", METHANOL_PDB.replace("\nH", "\n\x1b[01;31mH", 1)).formula == "CH4O"


def test_pdb_cells(read, one):
    cell = "CRYST1{0:9.3f}{0:9.3f}{0:9.3f}  90.00  90.00  90.00 P 1           1\n"
    assert "periodic" in read("a.pdb", cell.format(5) + METHANOL_PDB)[0].error
    assert one("a.pdb", cell.format(20) + METHANOL_PDB).formula == "CH4O"
    crystal = cell.format(20).replace("P 1    ", "P 21 21")
    assert "periodic" in read("a.pdb", crystal + METHANOL_PDB)[0].error
    assert one("a.pdb", cell.format(1) + METHANOL_PDB).formula == "CH4O"


SAMPLES = {
    "a.sdf": ACETATE,
    "a.mol2": MOL2,
    "a.pdb": METHANOL_PDB,
    "a.xyz": "2\nProperties=species:S:1:pos:R:3 charge=0 e=1\nC 0 0 0\nO 0 0 1.13\n",
    "a.csv": 'name,smiles,y\n"a,b",CO,1.5\nc,C#N,2\n',
    "a.smi": "C[C@H](N)O a\nc1ccoc1\n",
}


@pytest.mark.parametrize("name", SAMPLES)
@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.floats(0, 1), st.integers(0, 12), st.text('019-.,;"=@$ \n\tCNHx\0é', max_size=4))
def test_a_damaged_file_gives_molecules_or_causes(read, name, place, length, text):
    start = int(place * len(SAMPLES[name]))
    records = read(name, SAMPLES[name][:start] + text + SAMPLES[name][start + length :])
    assert records
    assert all(record.molecule or record.error for record in records)
