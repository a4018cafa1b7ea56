"""RDKit's force fields, and the bonding that they are known to get wrong."""

from collections.abc import Callable

import numpy as np
from ase.data import covalent_radii
from rdkit import Chem
from rdkit.Chem import rdForceFieldHelpers, rdMolTransforms
from rdkit.ForceField.rdForceField import ForceField, MMFFMolProperties

from molscatter.errors import MolscatterError
from molscatter.molecules.molecule import MMFF94, UFF

ALLENE = Chem.MolFromSmarts("*-[C,N]=C=[C,N]-*")
ALLENE_STIFFNESS = 0.01  # kcal/mol/degree²
# MMFF94 gives these single bonds the length that they have at an sp3 atom. Their measured lengths,
# in Å and by the second atom's element, are those of butadiyne, N2O and the haloacetylenes.
SP_BONDS = [
    Chem.MolFromSmarts("[$(C#*)]-[$(C#*),Cl,Br,I]"),
    Chem.MolFromSmarts("[$(N#*)]-[O-]"),
]
SP_LENGTHS = {6: 1.38, 8: 1.19, 17: 1.64, 35: 1.79, 53: 1.99}
SP_STIFFNESS = 200.0  # kcal/mol/Å², soft enough to leave the bond's vibration much as it is
CONVERGED = 0.5  # kcal/mol/Å, the largest force; a run that succeeds ends below 0.05

HYPERVALENT = Chem.MolFromSmarts("[D{5-},$([#16,#34,#52;D4;v4]),$([#17,#35,#53,#54;D{2-}])]")
# Each kind had bonds over 0.1 Å from those of the W4-17 molecules, in MMFF94 and UFF alike.
_UNFIT = [
    HYPERVALENT,
    Chem.MolFromSmarts("[$(C#*)]-[O-]"),
    Chem.MolFromSmarts("[C+,$([N,O;+;D2](=*)=*)]~[N,O]"),  # cations that a lone pair shares
    Chem.MolFromSmarts("[O-]-[O,F,$([N;D2]=*)]"),  # ozone, peroxides, nitrite
    Chem.MolFromSmarts("[O,S]=[S;D{1-2}]"),
]
_CONJUGATING = Chem.MolFromSmarts("[!#1;!$([C;X4])]~[!#1;!$([C;X4])]")


def is_unfit(graph: Chem.Mol) -> bool:
    """Whether a force field would give the molecule wrong bonds, though it has its atom types."""
    if any(graph.HasSubstructMatch(pattern) for pattern in _UNFIT):
        return True
    # An unpaired electron spreads into a neighbour's lone pair or multiple bond.
    radicals = {atom.GetIdx() for atom in graph.GetAtoms() if atom.GetNumRadicalElectrons()}
    return bool(radicals) and any(
        not radicals.isdisjoint(pair) for pair in graph.GetSubstructMatches(_CONJUGATING)
    )


def minimize(field: ForceField, tolerance: float = 1e-4) -> bool:
    """Relaxes the field's conformer, and says whether it reached a minimum.

    RDKit reports success also where its line search has stalled, so the forces decide.
    `tolerance` is RDKit's, on a scaled gradient.
    """
    for _ in range(3):
        try:
            field.Minimize(maxIts=2000, forceTol=tolerance)
        except RuntimeError:  # how RDKit reports a line search that went astray
            return False
        field.CalcEnergy()  # refreshes its cached distances
        if np.abs(field.CalcGrad()).max() < CONVERGED:
            return True
    return False


def force_field(conformer: Chem.Mol) -> tuple[ForceField, str]:
    """The best force field that covers every atom, and its name.

    The field points into `conformer`, which must outlive it.

    Raises:
        MolscatterError: Neither MMFF94 nor UFF does.
    """
    properties = rdForceFieldHelpers.MMFFGetMoleculeProperties(conformer)
    if properties and not any(_is_too_long(bond, properties) for bond in conformer.GetBonds()):
        field = rdForceFieldHelpers.MMFFGetMoleculeForceField(conformer, properties)
        _twist_allenes(conformer, field.MMFFAddTorsionConstraint)
        _shorten_sp_bonds(conformer, field, properties)
        return field, MMFF94
    Chem.SanitizeMol(conformer)  # MMFF94 has put its own aromaticity in
    if rdForceFieldHelpers.UFFHasAllMoleculeParams(conformer):
        field = rdForceFieldHelpers.UFFGetMoleculeForceField(conformer)
        _twist_allenes(conformer, field.UFFAddTorsionConstraint)
        return field, UFF
    raise MolscatterError("neither MMFF94 nor UFF covers its atoms; give 3D coordinates")


def _twist_allenes(conformer: Chem.Mol, add_torsion: Callable[..., None]) -> None:
    """Neither force field has a torsion across C=C=C, so its ends would turn freely."""
    matches = conformer.GetSubstructMatches(ALLENE, maxMatches=8 * conformer.GetNumAtoms())
    for first, start, _, end, last in {match[2]: match for match in matches}.values():
        atoms = first, start, end, last
        angle = np.copysign(90, rdMolTransforms.GetDihedralDeg(conformer.GetConformer(), *atoms))
        add_torsion(*atoms, False, angle - 0.01, angle + 0.01, ALLENE_STIFFNESS)


def _shorten_sp_bonds(
    conformer: Chem.Mol, field: ForceField, properties: MMFFMolProperties
) -> None:
    """Adds a spring that balances MMFF94's own stretching force at the measured length."""
    bonds = [bond for pattern in SP_BONDS for bond in conformer.GetSubstructMatches(pattern)]
    for first, second in bonds:
        length = SP_LENGTHS[conformer.GetAtomWithIdx(second).GetAtomicNum()]
        _, stiffness, own_length = properties.GetMMFFBondStretchParams(conformer, first, second)
        stretch = length - own_length
        # The derivative of MMFF94's quartic bond term (Halgren 1996), from mdyn/Å to kcal/mol.
        slope = 143.9325 * stiffness * stretch * (1 - 3 * stretch + 14 / 3 * stretch**2)
        spring = max(SP_STIFFNESS, -2 * slope / length)  # so that its own length is positive
        target = length + slope / spring
        field.MMFFAddDistanceConstraint(first, second, False, target, target, spring)


def _is_too_long(bond: Chem.Bond, properties: MMFFMolProperties) -> bool:
    """MMFF94 takes some multiple bonds for single ones: 1.46 Å in N2, 1.41 Å in CO2."""
    if bond.GetBondTypeAsDouble() < 2:
        return False
    ends = bond.GetBeginAtom(), bond.GetEndAtom()
    stretch = properties.GetMMFFBondStretchParams(bond.GetOwningMol(), *(a.GetIdx() for a in ends))
    single = sum(covalent_radii[atom.GetAtomicNum()] for atom in ends)
    return not stretch or stretch[-1] > 0.96 * single
