"""From a bond graph to a relaxed 3D geometry."""

from collections.abc import Callable

import numpy as np
from ase.data import covalent_radii
from numpy.typing import NDArray
from rdkit import Chem, rdBase
from rdkit.Chem import rdDistGeom, rdForceFieldHelpers, rdMolTransforms
from rdkit.ForceField.rdForceField import ForceField, MMFFMolProperties

from molscatter.errors import MolscatterError
from molscatter.molecules.geometry import check_geometry
from molscatter.molecules.molecule import UNSTATED, Molecule

MAX_EMBEDDED_ATOMS = 500  # in one fragment; distance geometry costs the cube of it
FRAGMENT_GAP = 3.0  # Å
ALLENE = Chem.MolFromSmarts("*-[C,N]=C=[C,N]-*")
ALLENE_STIFFNESS = 0.01  # kcal/mol/degree²

# RDKit's own limit of ten tries per atom is what makes cages fail slowly. A few tries at each of
# these get further, and unlike a time-out they end the same way on every machine.
TRIES = 4
STRATEGIES: tuple[dict[str, bool], ...] = (
    {},
    {"useRandomCoords": True},  # long chains and macrocycles
    {"useRandomCoords": True, "useBasicKnowledge": False, "useExpTorsionAnglePrefs": False},
)


def embed(graph: Chem.Mol, seed: int = 0) -> Molecule:
    """One conformer of the sanitized `graph`, relaxed by MMFF94, or by UFF where that cannot.

    Atoms keep their order, with added hydrogens last, and any coordinates in `graph` are ignored.
    Raises `MolscatterError` with the cause; the caller adds which molecule it is.
    """
    with rdBase.BlockLogs():
        full = Chem.AddHs(graph)
        smiles = Chem.MolToSmiles(Chem.RemoveHs(full))
        members: list[tuple[int, ...]] = []
        fragments = Chem.GetMolFrags(full, asMols=True, fragsMolAtomMapping=members)
        positions, origins, edge = np.zeros((full.GetNumAtoms(), 3)), {"mmff94"}, 0.0
        for fragment, atoms in zip(fragments, members, strict=True):
            block, origin = _relaxed(fragment, seed)
            block[:, 0] += edge - block[:, 0].min()
            edge = block[:, 0].max() + FRAGMENT_GAP
            positions[list(atoms)] = block
            origins.add(origin)
    molecule = Molecule(
        np.array([atom.GetAtomicNum() for atom in full.GetAtoms()]),
        positions,
        charge=Chem.GetFormalCharge(full),
        multiplicity=_multiplicity(full),
        smiles=smiles,
        geometry="uff" if "uff" in origins else "mmff94",
    )
    check_geometry(molecule)
    return molecule


def force_field(conformer: Chem.Mol) -> tuple[ForceField, str]:
    """The best force field that covers every atom, and its name."""
    properties = rdForceFieldHelpers.MMFFGetMoleculeProperties(conformer)
    if properties and not any(_is_too_long(bond, properties) for bond in conformer.GetBonds()):
        field = rdForceFieldHelpers.MMFFGetMoleculeForceField(conformer, properties)
        _twist_allenes(conformer, field.MMFFAddTorsionConstraint)
        return field, "mmff94"
    Chem.SanitizeMol(conformer)  # MMFF94 has put its own aromaticity in
    if rdForceFieldHelpers.UFFHasAllMoleculeParams(conformer):
        field = rdForceFieldHelpers.UFFGetMoleculeForceField(conformer)
        _twist_allenes(conformer, field.UFFAddTorsionConstraint)
        return field, "uff"
    raise MolscatterError("neither MMFF94 nor UFF covers its atoms; give 3D coordinates")


def _twist_allenes(conformer: Chem.Mol, add_torsion: Callable[..., None]) -> None:
    """Neither force field has a torsion across C=C=C, so its ends would turn freely."""
    matches = conformer.GetSubstructMatches(ALLENE, maxMatches=MAX_EMBEDDED_ATOMS * 4)
    for first, start, _, end, last in {match[2]: match for match in matches}.values():
        atoms = first, start, end, last
        angle = np.copysign(90, rdMolTransforms.GetDihedralDeg(conformer.GetConformer(), *atoms))
        add_torsion(*atoms, False, angle - 0.01, angle + 0.01, ALLENE_STIFFNESS)


def _is_too_long(bond: Chem.Bond, properties: MMFFMolProperties) -> bool:
    """MMFF94 takes some multiple bonds for single ones: 1.46 Å in N2, 1.41 Å in CO2."""
    if bond.GetBondTypeAsDouble() < 2:
        return False
    ends = bond.GetBeginAtom(), bond.GetEndAtom()
    stretch = properties.GetMMFFBondStretchParams(bond.GetOwningMol(), *(a.GetIdx() for a in ends))
    return not stretch or stretch[-1] > 0.96 * sum(covalent_radii[a.GetAtomicNum()] for a in ends)


def _relaxed(fragment: Chem.Mol, seed: int) -> tuple[NDArray[np.float64], str]:
    if (count := fragment.GetNumAtoms()) == 1:
        return np.zeros((1, 3)), "mmff94"
    if count > MAX_EMBEDDED_ATOMS:
        raise MolscatterError(
            f"it has {count} atoms, and geometries are built for up to {MAX_EMBEDDED_ATOMS}; "
            "give 3D coordinates"
        )
    for strategy in STRATEGIES:
        parameters = rdDistGeom.ETKDGv3()
        parameters.randomSeed, parameters.maxIterations = 1 + seed % (2**31 - 1), TRIES
        for name, value in strategy.items():
            setattr(parameters, name, value)
        try:
            if rdDistGeom.EmbedMolecule(fragment, parameters) < 0:
                continue
            field, origin = force_field(fragment)
            field.Minimize(maxIts=2000)
        except RuntimeError:  # how RDKit reports a line search that went astray
            continue
        positions = fragment.GetConformer().GetPositions()
        return positions - positions.mean(axis=0), origin
    raise MolscatterError("no 3D geometry fits its bonds and stereocentres; give 3D coordinates")


def _multiplicity(graph: Chem.Mol) -> int:
    """A doublet for one radical centre on a light atom; otherwise a drawing does not tell.

    CH2 and CF2 are drawn alike, yet one is a triplet and the other a singlet.
    """
    centres = [atom for atom in graph.GetAtoms() for _ in range(atom.GetNumRadicalElectrons())]
    return 2 if len(centres) == 1 and centres[0].GetAtomicNum() <= 20 else UNSTATED
