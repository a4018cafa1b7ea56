"""The bond graph of a geometry, with its bond orders and stereochemistry, as SMILES."""

import math

import numpy as np
from rdkit import Chem, rdBase
from rdkit.Chem import rdDetermineBonds

from molscatter.chem.embedding import MAX_EMBEDDED_ATOMS
from molscatter.molecules.bonds import covalent_bonds
from molscatter.molecules.molecule import Molecule, is_built

# RDKit tries every combination of the atoms' valences. Unlike a time-out, a count of them ends the
# same way on every machine.
MAX_ITERATIONS = 2000
_NITRO = Chem.MolFromSmarts("[#7D3](~[#8D1])(~[#8D1])~[!D1]")


def smiles_of(molecule: Molecule) -> str | None:
    """The canonical SMILES of a molecule, or None if no Lewis structure fits it.

    The bonds are those of the geometry, and so is the stereochemistry. The molecule's own SMILES
    is taken where its geometry was built from it, and where the geometry alone gives none.
    """
    if molecule.smiles and is_built(molecule.geometry):
        return molecule.smiles
    with rdBase.BlockLogs():
        graph = _perceived(molecule) if len(molecule.numbers) <= MAX_EMBEDDED_ATOMS else None
        if graph is not None:
            Chem.AssignStereochemistryFrom3D(graph)
            graph = Chem.MolFromSmiles(Chem.MolToSmiles(Chem.RemoveHs(graph)))
        if graph is None and molecule.smiles:
            graph = Chem.MolFromSmiles(molecule.smiles)
        return None if graph is None else Chem.MolToSmiles(graph)


def skeleton_of(molecule: Molecule) -> Chem.RWMol:
    """The atoms at their positions, with a single bond wherever the geometry has a bond."""
    skeleton, conformer = Chem.RWMol(), Chem.Conformer(len(molecule.numbers))
    for number in molecule.numbers.tolist():
        atom = Chem.Atom(number)
        atom.SetNoImplicit(True)
        skeleton.AddAtom(atom)
    for first, second in covalent_bonds(molecule).tolist():
        skeleton.AddBond(first, second, Chem.BondType.SINGLE)
    conformer.SetPositions(molecule.positions)
    skeleton.AddConformer(conformer)
    return skeleton


def _perceived(molecule: Molecule) -> Chem.Mol | None:
    skeleton = skeleton_of(molecule)
    unpaired = max(molecule.multiplicity - 1, (int(np.sum(molecule.numbers)) - molecule.charge) % 2)
    nitro_groups = [] if unpaired else _mask_nitro_groups(skeleton)
    graph = Chem.RWMol(skeleton)
    try:
        rdDetermineBonds.DetermineBondOrders(
            graph,
            charge=molecule.charge,
            allowChargedFragments=not unpaired,
            embedChiral=False,
            maxIterations=MAX_ITERATIONS,
        )
    except (ValueError, RuntimeError, IndexError):  # as for some zwitterions
        graph = skeleton
        for atom in graph.GetAtoms():
            if atom.GetAtomicNum() == 7 and atom.GetDegree() == 4:
                atom.SetFormalCharge(1)
    _restore_nitro_groups(graph, nitro_groups)
    if len(molecule.numbers) == 1:
        graph.GetAtomWithIdx(0).SetFormalCharge(molecule.charge)
    if Chem.SanitizeMol(graph, catchErrors=True) != Chem.SANITIZE_NONE:
        return None
    _pair_radicals(graph, molecule, unpaired)
    for atom in graph.GetAtoms():
        is_anion = atom.GetAtomicNum() in (7, 8, 16) and atom.GetNumRadicalElectrons() == 1
        if is_anion and Chem.GetFormalCharge(graph) > molecule.charge:
            atom.SetNumRadicalElectrons(0)
            atom.SetFormalCharge(-1)
    return graph.GetMol() if Chem.GetFormalCharge(graph) == molecule.charge else None


def _mask_nitro_groups(skeleton: Chem.RWMol) -> list[tuple[int, int, int]]:
    """Turns each NO₂ into F and an F₂ apart, since RDKit fails on many conjugated nitro groups.

    Returns the indices of each group's N, O and O.
    """
    groups = [match[:3] for match in skeleton.GetSubstructMatches(_NITRO)]
    for nitrogen, first, second in groups:
        skeleton.RemoveBond(nitrogen, first)
        skeleton.RemoveBond(nitrogen, second)
        skeleton.AddBond(first, second, Chem.BondType.SINGLE)
        for index in (nitrogen, first, second):
            skeleton.GetAtomWithIdx(index).SetAtomicNum(9)
    return groups


def _restore_nitro_groups(skeleton: Chem.RWMol, groups: list[tuple[int, int, int]]) -> None:
    for nitrogen, first, second in groups:
        skeleton.RemoveBond(first, second)
        skeleton.AddBond(nitrogen, first, Chem.BondType.DOUBLE)
        skeleton.AddBond(nitrogen, second, Chem.BondType.SINGLE)
        for index, number, charge in ((nitrogen, 7, 1), (first, 8, 0), (second, 8, -1)):
            skeleton.GetAtomWithIdx(index).SetAtomicNum(number)
            skeleton.GetAtomWithIdx(index).SetFormalCharge(charge)


def _pair_radicals(graph: Chem.RWMol, molecule: Molecule, unpaired: int) -> None:
    """In a radical RDKit may leave every bond single. Neighbours pair up, the nearest first."""
    spare = np.array([atom.GetNumRadicalElectrons() for atom in graph.GetAtoms()])
    if spare.sum() < unpaired + 2:
        return
    Chem.Kekulize(graph, clearAromaticFlags=True)
    ends = {
        bond.GetIdx(): [bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()] for bond in graph.GetBonds()
    }
    for index in sorted(ends, key=lambda index: math.dist(*molecule.positions[ends[index]])):
        bond = graph.GetBondWithIdx(index)
        order = int(bond.GetBondTypeAsDouble())
        while order < 3 and spare[ends[index]].all() and spare.sum() >= unpaired + 2:
            order += 1
            spare[ends[index]] -= 1
        bond.SetBondType(Chem.BondType.values[order])
    for atom, electrons in zip(graph.GetAtoms(), spare.tolist(), strict=True):
        atom.SetNumRadicalElectrons(electrons)
    Chem.SanitizeMol(graph)
