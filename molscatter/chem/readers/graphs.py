"""From RDKit's molecules to ours: what is missing is built, and what is given is kept."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import numpy as np
from ase.data import covalent_radii
from numpy.typing import NDArray
from rdkit import Chem, rdBase

from molscatter.chem.embedding import MAX_EMBEDDED_ATOMS, embed, force_field
from molscatter.chem.embedding.force_fields import minimize
from molscatter.chem.readers.records import Draft
from molscatter.chem.readers.values import shown
from molscatter.errors import MolscatterError
from molscatter.molecules.geometry import MAX_ATOMS, check_geometry, lengths_of
from molscatter.molecules.molecule import Molecule

HYDROGENS_ADDED = "hydrogens added"
"""The geometry origin of heavy atoms as given, with hydrogens placed by a force field."""


@contextmanager
def rdkit_failures() -> Iterator[None]:
    """Turns what RDKit raises on a senseless graph, in any of its functions, into our error."""
    try:
        with rdBase.BlockLogs():
            yield
    except (RuntimeError, Chem.MolSanitizeException) as error:
        cause = " ".join(str(error).split())[:120]
        raise MolscatterError(f"RDKit can make no sense of its atoms and bonds ({cause})") from None


def parse_quietly(parse: Callable[[], Chem.Mol | None]) -> tuple[Chem.Mol | None, str]:
    """What one of RDKit's parsers returns, and the errors that it would have printed."""
    with rdBase.BlockLogs():
        rdBase.EnableLog("rdApp.error")
        with rdBase.CaptureErrorLog() as log:
            try:
                return parse(), log.messages
            except (
                RuntimeError,
                ValueError,
            ) as error:  # a broken invariant, or text it cannot take
                return None, str(error)


def as_given(graph: Chem.Mol) -> Molecule:
    """The graph's own atoms, at its conformer's positions."""
    _check_atoms(graph)
    numbers = np.array([atom.GetAtomicNum() for atom in graph.GetAtoms()])
    return Molecule(numbers, graph.GetConformer().GetPositions(), Chem.GetFormalCharge(graph))


def sanitized(graph: Chem.Mol) -> Chem.Mol:
    """A sanitized copy. Raises `MolscatterError` with what RDKit found wrong."""
    _check_atoms(graph)
    graph = Chem.Mol(graph)
    try:
        with rdBase.BlockLogs():
            Chem.SanitizeMol(graph)
    except Chem.AtomValenceException as error:
        atom = graph.GetAtomWithIdx(error.cause.GetAtomIdx())
        cause = f"atom {atom.GetIdx() + 1} ({atom.GetSymbol()}) has more bonds than it can have"
        raise MolscatterError(f"{cause}; check its bonds and charge") from None
    except Chem.MolSanitizeException:
        cause = "its aromatic atoms fit no pattern of single and double bonds"
        raise MolscatterError(f"{cause}; is an [nH] or a charge missing?") from None
    return graph


def built(graph: Chem.Mol, source: str) -> Draft:
    """A geometry for the sanitized `graph`, which came from `source`, as a note will say."""
    # By way of its canonical SMILES, a molecule gets one geometry however it was written.
    with rdBase.BlockLogs():
        canonical = Chem.MolFromSmiles(Chem.MolToSmiles(Chem.RemoveHs(graph)))
    notes = []
    try:
        molecule = embed(canonical or graph)
    except MolscatterError:
        # RDKit may write a symmetric cage with stereocentres that no geometry can have.
        freed = _without_bridgehead_marks(canonical or graph)
        if freed is None:
            raise
        molecule = embed(freed)
        notes.append("no geometry has the hands marked at its bridgeheads, so its rings chose them")
    notes.insert(0, f"hydrogens and a 3D geometry built from {source} ({molecule.geometry})")
    if _leaves_isomers_open(canonical or graph):
        notes.append("its stereochemistry is not fully given; one isomer was built")
    if len(Chem.GetMolFrags(graph)) > 1:
        notes.append("a salt or mixture: its parts were set side by side, in no real arrangement")
    return Draft(molecule, notes=notes, has_all_atoms=True, is_built=True)


def _leaves_isomers_open(graph: Chem.Mol) -> bool:
    """RDKit takes any octahedron or bipyramid for a stereocentre, even that of SF6 or RSF5."""
    polyhedra = Chem.StereoType.Atom_Octahedral, Chem.StereoType.Atom_TrigonalBipyramidal
    for centre in Chem.FindPotentialStereo(graph):
        if centre.specified == Chem.StereoSpecified.Specified:
            continue
        if centre.type not in polyhedra:
            return True
        atom = graph.GetAtomWithIdx(centre.centeredOn)
        ranks = Chem.CanonicalRankAtoms(graph, breakTies=False)
        ligands = Counter(ranks[ligand.GetIdx()] for ligand in atom.GetNeighbors())
        if atom.GetTotalDegree() - max(ligands.values(), default=0) > 1:
            return True
    return False


def _without_bridgehead_marks(graph: Chem.Mol) -> Chem.Mol | None:
    """A copy with no hand at the atoms that two small rings share, or None if there are none."""
    freed, rings = Chem.Mol(graph), graph.GetRingInfo()
    marked = [
        atom
        for atom in freed.GetAtoms()
        if atom.GetChiralTag() != Chem.ChiralType.CHI_UNSPECIFIED
        and sum(size <= 6 for size in rings.AtomRingSizes(atom.GetIdx())) > 1
    ]
    for atom in marked:
        atom.SetChiralTag(Chem.ChiralType.CHI_UNSPECIFIED)
    return freed if marked else None


def from_drawing(graph: Chem.Mol) -> Draft:
    """The molecule of a flat drawing, built as from its SMILES."""
    graph = sanitized(graph)
    Chem.DetectBondStereochemistry(graph)
    Chem.AssignStereochemistry(graph, cleanIt=True)
    return built(graph, "a flat drawing")


def from_mol2(text: str) -> Chem.Mol | None:
    """RDKit's reading of a MOL2 block, with the open valences of a drawing left for hydrogens."""
    graph, _ = parse_quietly(lambda: Chem.MolFromMol2Block(text, sanitize=False, removeHs=False))
    if graph is None:
        return None
    if 1 not in as_given(graph).numbers:  # RDKit has then taken every open valence for a charge
        for atom in graph.GetAtoms():
            atom.SetFormalCharge(0)
            atom.SetNoImplicit(False)
    graph.UpdatePropertyCache(strict=False)
    return graph


@rdkit_failures()
def with_hydrogens(graph: Chem.Mol) -> Molecule:
    """The sanitized `graph` with its implicit hydrogens in place. Its own atoms do not move."""
    check_geometry(as_given(graph))
    with rdBase.BlockLogs():
        graph.GetConformer().Set3D(True)
        full = Chem.AddHs(graph, addCoords=True)
        smiles = Chem.MolToSmiles(Chem.RemoveHs(full))
        if full.GetNumAtoms() <= MAX_EMBEDDED_ATOMS:
            with suppress(MolscatterError, RuntimeError):  # RDKit's ideal places will do
                field, _ = force_field(full)
                for index in range(graph.GetNumAtoms()):
                    field.AddFixedPoint(index)
                minimize(field)
    placed = as_given(full)
    return Molecule(
        placed.numbers, placed.positions, placed.charge, smiles=smiles, geometry=HYDROGENS_ADDED
    )


def graph_of(
    molecule: Molecule, bonds: NDArray[np.intp], orders: NDArray[np.intp], charges: NDArray[np.intp]
) -> Chem.Mol:
    """The sanitized graph with these bonds (bonds, 2), their orders, and formal charges."""
    graph, conformer = Chem.RWMol(), Chem.Conformer(len(charges))
    for number, charge in zip(molecule.numbers.tolist(), charges.tolist(), strict=True):
        graph.GetAtomWithIdx(graph.AddAtom(Chem.Atom(number))).SetFormalCharge(charge)
    for (first, second), order in zip(bonds.tolist(), orders.tolist(), strict=True):
        graph.AddBond(first, second, Chem.BondType.values[order])
    conformer.SetPositions(molecule.positions)
    graph.AddConformer(conformer)
    return sanitized(graph.GetMol())


def is_drawing(graph: Chem.Mol) -> bool:
    """Whether the coordinates are a sketch. A planar molecule's real geometry is not one."""
    molecule, conformer = as_given(graph), graph.GetConformer()
    if graph.GetNumAtoms() == 1:
        return lacks_hydrogens(graph)
    if not np.ptp(molecule.positions, axis=0).min() < 1e-3:
        return False
    if not graph.GetNumBonds():
        return not np.ptp(molecule.positions, axis=0).any()
    if any(atom.GetDegree() > 3 and atom.GetAtomicNum() <= 18 for atom in graph.GetAtoms()):
        return True
    ends = np.array([(bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()) for bond in graph.GetBonds()])
    orders = np.array([max(bond.GetBondTypeAsDouble(), 1) for bond in graph.GetBonds()])
    lengths = lengths_of(molecule.positions, ends)
    expected = covalent_radii[molecule.numbers[ends]].sum(axis=1) - 0.31 * np.log(orders)  # Pauling
    if conformer.Is3D():
        return bool(np.abs(lengths - expected).max() > 0.33)
    # The header says 2D, which some writers put on anything with no depth.
    sketched = np.allclose(lengths, 1.0, atol=2e-3) or np.allclose(lengths, 1.5, atol=2e-3)
    return sketched or lacks_hydrogens(graph) or bool(np.abs(lengths - expected).max() > 0.2)


def lacks_hydrogens(graph: Chem.Mol) -> bool:
    """Whether its valences imply hydrogens that are not among its atoms."""
    return any(atom.GetTotalNumHs() for atom in graph.GetAtoms())


def _check_atoms(graph: Chem.Mol) -> None:
    count = graph.GetNumAtoms()
    if not 0 < count <= MAX_ATOMS:
        raise MolscatterError(f"it has {count} atoms; a molecule has 1 to {MAX_ATOMS}")
    for atom in graph.GetAtoms():
        if atom.GetAtomicNum() == 0:
            label = shown(atom.GetSymbol())
            raise MolscatterError(f"atom {atom.GetIdx() + 1} is an unknown element, {label}")
