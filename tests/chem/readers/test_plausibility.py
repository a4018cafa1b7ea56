from collections import Counter

import numpy as np
import pytest
from ase.collections import g2, s22
from ase.units import Bohr
from rdkit import Chem
from rdkit.Chem import rdDepictor

from molscatter.chem.embedding import embed


def xyz(numbers, positions, comment=""):
    lines = (
        f"{n} {x:.5f} {y:.5f} {z:.5f}\n" for n, (x, y, z) in zip(numbers, positions, strict=True)
    )
    return f"{len(numbers)}\n{comment}\n{''.join(lines)}"


def stripped(smiles, comment=""):
    whole = embed(Chem.MolFromSmiles(smiles))
    heavy = whole.numbers > 1
    return whole, xyz(whole.numbers[heavy], whole.positions[heavy], comment)


def test_real_molecules_radicals_and_dimers_are_untouched(read):
    """G2 has carbenes, radicals and many molecules without hydrogen."""
    real = [*g2, *s22]
    records = read("a.xyz", "".join(xyz(atoms.numbers, atoms.positions) for atoms in real))
    assert [record.error for record in records if record.error] == []
    for atoms, record in zip(real, records, strict=True):
        assert record.molecule.positions == pytest.approx(atoms.positions, abs=1e-5)


def test_bohr_is_refused_with_a_hint_and_read_when_declared(read):
    real = [atoms for atoms in [*g2, *s22] if len(atoms) > 1]
    text = "".join(xyz(atoms.numbers, atoms.positions / Bohr) for atoms in real)
    assert all("--length-unit bohr" in record.error for record in read("a.xyz", text))
    for atoms, record in zip(real, read("a.xyz", text, length="bohr"), strict=True):
        assert record.molecule.positions == pytest.approx(atoms.positions, abs=1e-5)


def test_stretched_bonds_and_noble_gases(read, one):
    assert one("a.xyz", "2\n\nH 0 0 0\nH 0 0 1.4\n", length="angstrom").positions[1, 2] == 1.4
    assert one("a.xyz", "2\n\nAr 0 0 0\nAr 0 0 3.76\n").formula == "Ar2"
    (record,) = read("a.xyz", xyz(g2["CH4"].numbers, g2["CH4"].positions), length="bohr")
    assert "too short for bohr" in record.error


@pytest.mark.parametrize(
    "smiles",
    [
        "CCO",
        "CC#N",
        "c1ccccc1",
        "c1cc[nH]c1",
        "C1C2CC1C2",
        "CC(=O)Oc1ccccc1C(=O)O",
        "Cn1cnc2c1c(=O)n(C)c(=O)n2C",
        "O=[N+]([O-])c1ccc(S(N)(=O)=O)cc1",
    ],
)
def test_missing_hydrogens_are_guessed_only_when_asked_for(read, smiles):
    whole, text = stripped(smiles, "gap=2")
    assert "--add-hydrogens" in read("a.xyz", text)[0].error
    (record,) = read("a.xyz", text, add_hydrogens=True)
    found = record.molecule
    assert Counter(found.numbers) == Counter(whole.numbers)
    assert found.positions[found.numbers > 1] == pytest.approx(
        whole.positions[whole.numbers > 1], abs=1e-4
    )
    assert (found.geometry, found.properties) == ("hydrogens added", {"gap": 2})
    assert "hydrogens added" in record.notes[0]


@pytest.mark.parametrize(
    ("smiles", "comment"), [("CO", ""), ("CCO", "0 1"), ("CC[O-]", "charge=-1")]
)
def test_hydrogens_that_cannot_be_placed_safely_are_asked_for(read, smiles, comment):
    assert "lack its hydrogens" in read("a.xyz", stripped(smiles, comment)[1])[0].error


def test_a_stated_origin_keeps_a_bare_cluster(one):
    assert one("a.xyz", stripped("c1ccccc1", "geometry=dft")[1]).formula == "C6"


def test_an_ion_without_its_charge_is_remarked_on(read):
    ion = embed(Chem.MolFromSmiles("[NH4+]"))
    assert "is a charge missing" in read("a.xyz", xyz(ion.numbers, ion.positions))[0].notes[0]


@pytest.mark.parametrize("smiles", ["CCO", "c1ccccc1"])
@pytest.mark.parametrize("with_hydrogens", [True, False])
def test_a_drawing_saved_as_xyz_is_refused(read, smiles, with_hydrogens):
    graph = Chem.MolFromSmiles(smiles)
    graph = Chem.AddHs(graph) if with_hydrogens else graph
    rdDepictor.Compute2DCoords(graph)
    numbers = np.array([atom.GetAtomicNum() for atom in graph.GetAtoms()])
    assert (
        "flat drawing" in read("a.xyz", xyz(numbers, graph.GetConformer().GetPositions()))[0].error
    )


def test_a_calculation_on_a_bare_cluster_or_a_transition_state_is_taken_as_it_is(one):
    assert one("a.xyz", stripped("c1ccccc1", "energy=-6200 multiplicity=1")[1]).formula == "C6"
    assert one("a.xyz", "3\n\nF 0 0 -1.15\nH 0 0 0\nF 0 0 1.15\n").formula == "HF2"
