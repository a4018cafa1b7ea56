"""Whether a geometry is that of the molecule that was drawn."""

import numpy as np
from ase.data import covalent_radii
from numpy.typing import NDArray
from rdkit import Chem
from rdkit.Chem import rdMolTransforms

# Distances over the sum of the covalent radii. Bonds run from 0.77 (N2) to 1.24 (F2). Opposite
# corners of bicyclo[1.1.1]pentane, which are not bonded, are at 1.22.
SHORTEST_BOND, LONGEST_BOND, CLOSEST_CONTACT = 0.65, 1.3, 1.1
FLAT = 0.25  # the volume that three unit bonds span; a regular tetrahedron's span 0.77
_HANDS = {Chem.ChiralType.CHI_TETRAHEDRAL_CW: -1, Chem.ChiralType.CHI_TETRAHEDRAL_CCW: 1}
_FACES = [[0, 1, 2], [0, 3, 1], [0, 2, 3], [1, 3, 2]]
_CIS = (Chem.BondStereo.STEREOZ, Chem.BondStereo.STEREOCIS)
_TRANS = (Chem.BondStereo.STEREOE, Chem.BondStereo.STEREOTRANS)


def has_its_bonds(conformer: Chem.Mol) -> bool:
    """Whether every drawn bond has the length of one, and no other pair of atoms has."""
    radii = covalent_radii[[atom.GetAtomicNum() for atom in conformer.GetAtoms()]]
    positions = conformer.GetConformer().GetPositions()
    distances = np.linalg.norm(positions[:, None] - positions, axis=2)
    stretch = distances / (radii[:, None] + radii)
    np.fill_diagonal(stretch, np.inf)
    is_bonded = Chem.GetAdjacencyMatrix(conformer) > 0
    # A metal's radius reaches past its ligands' first atoms.
    is_small = radii < 1.25
    contacts = stretch[~is_bonded & is_small & is_small[:, None]]
    bonds = stretch[is_bonded]
    is_whole = np.all((bonds > SHORTEST_BOND) & (bonds < LONGEST_BOND))
    return bool(is_whole and np.all(contacts > CLOSEST_CONTACT))


def has_its_stereochemistry(conformer: Chem.Mol) -> bool:
    """Whether no stereocentre or double bond has come out the other way than it was drawn."""
    positions = conformer.GetConformer().GetPositions()
    for atom in conformer.GetAtoms():
        if atom.GetChiralTag() in _HANDS and _hand(atom, positions) == -_HANDS[atom.GetChiralTag()]:
            return False
    for bond in conformer.GetBonds():
        stereo = bond.GetStereo()
        if stereo in _CIS or stereo in _TRANS:
            first, last = bond.GetStereoAtoms()
            atoms = first, bond.GetBeginAtomIdx(), bond.GetEndAtomIdx(), last
            is_cis = abs(rdMolTransforms.GetDihedralDeg(conformer.GetConformer(), *atoms)) < 90
            if is_cis != (stereo in _CIS):
                return False
    return True


def _hand(atom: Chem.Atom, positions: NDArray[np.float64]) -> int:
    """1 if its neighbours run anticlockwise, -1 if clockwise, and 0 if it has no hand.

    Small fused rings can push an atom to a face of its neighbours' tetrahedron, or out of it.
    Programs disagree on the hand of such an atom, and its rings leave it no choice.
    """
    centre = atom.GetIdx()
    arms = positions[[bond.GetOtherAtomIdx(centre) for bond in atom.GetBonds()]] - positions[centre]
    arms /= np.linalg.norm(arms, axis=1, keepdims=True)
    volumes = np.linalg.det(arms[_FACES if len(arms) == 4 else _FACES[:1]])
    if volumes.min() > FLAT:
        return 1
    return -1 if volumes.max() < -FLAT else 0
