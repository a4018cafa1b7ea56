"""From a bond graph to a relaxed and checked 3D geometry."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from rdkit import Chem, rdBase
from rdkit.Chem import rdDistGeom

from molscatter.chem.embedding.checks import has_its_bonds, has_its_stereochemistry
from molscatter.chem.embedding.force_fields import HYPERVALENT, force_field, is_unfit, minimize
from molscatter.errors import MolscatterError
from molscatter.molecules.geometry import check_geometry
from molscatter.molecules.molecule import BUILT_BY_XTB, MMFF94, UFF, Molecule
from molscatter.molecules.state import UNSTATED

__all__ = ["MAX_EMBEDDED_ATOMS", "drawn_multiplicity", "embed", "force_field"]

MAX_EMBEDDED_ATOMS = 500  # in one fragment; distance geometry costs the cube of it
MAX_XTB_ATOMS = 100  # its time grows as the cube of the atoms
FRAGMENT_GAP = 3.0  # Å

# RDKit's own limit of ten tries per atom is what makes cages fail slowly. A few tries at each of
# these get further, and unlike a time-out they end the same way on every machine.
TRIES = 4
_PLAIN = {"useRandomCoords": True, "useBasicKnowledge": False, "useExpTorsionAnglePrefs": False}
STRATEGIES: tuple[dict[str, bool], ...] = (
    {},
    {"useRandomCoords": True},  # long chains and macrocycles
    _PLAIN,
)
# RDKit's test of a stereocentre turns down the flattened ones of small fused rings, so here it is
# left to ours, after relaxation.
CAGE_STRATEGY = _PLAIN | {"enforceChirality": False, "ignoreSmoothingFailures": True}
# Even then it finds no start for about one cage in 700 of QM9. Its first, raw coordinates will do.
RAW_STRATEGY = CAGE_STRATEGY | {"onlyInitialEmbedding": True}
CAGE_STARTS = 20  # of each, for up to `MAX_XTB_ATOMS`; a larger molecule gets one


def embed(graph: Chem.Mol, seed: int = 0, *, with_xtb: bool = True) -> Molecule:
    """One conformer of a bond graph, at a minimum of MMFF94, or else of UFF or GFN2-xTB.

    Args:
        graph: Sanitized. Any coordinates in it are ignored.
        seed: Chooses the conformer.
        with_xtb: Whether xTB takes over where the force fields fail.

    Returns:
        The atoms in their order, with added hydrogens last. The geometry has the drawn bonds and
        stereochemistry, and its origin names what relaxed it.

    Raises:
        MolscatterError: With the cause; the caller adds which molecule it is.
    """
    with rdBase.BlockLogs():
        full = Chem.AddHs(graph)
        smiles = Chem.MolToSmiles(Chem.RemoveHs(full))
        numbers = np.array([atom.GetAtomicNum() for atom in full.GetAtoms()])
        if not numbers.all():
            raise MolscatterError(f"atom {numbers.argmin() + 1} is an unknown element")
        members: list[tuple[int, ...]] = []
        fragments = Chem.GetMolFrags(full, asMols=True, fragsMolAtomMapping=members)
        positions, origins, edge = np.zeros((len(numbers), 3)), {MMFF94}, 0.0
        for fragment, atoms in zip(fragments, members, strict=True):
            block = np.zeros((1, 3))
            if len(atoms) > 1:
                conformer, origin = _relaxed(fragment, seed, with_xtb=with_xtb)
                block = conformer.GetConformer().GetPositions()
                origins.add(origin)
            block -= block.mean(axis=0)
            block[:, 0] += edge - block[:, 0].min()
            edge = block[:, 0].max() + FRAGMENT_GAP
            positions[list(atoms)] = block
    molecule = Molecule(
        numbers=numbers,
        positions=positions.round(8),
        charge=Chem.GetFormalCharge(full),
        multiplicity=drawn_multiplicity(full),
        smiles=smiles,
        geometry=max(origins, key=(MMFF94, UFF, BUILT_BY_XTB).index),
        is_drawn=True,
    )
    check_geometry(molecule)
    return molecule


def drawn_multiplicity(graph: Chem.Mol) -> int:
    """A doublet for one radical centre on a light atom; otherwise a drawing does not tell.

    CH2 and CF2 are drawn alike, yet one is a triplet and the other a singlet.
    """
    centres = [atom for atom in graph.GetAtoms() for _ in range(atom.GetNumRadicalElectrons())]
    return 2 if len(centres) == 1 and centres[0].GetAtomicNum() <= 20 else UNSTATED


def _relaxed(fragment: Chem.Mol, seed: int, *, with_xtb: bool) -> tuple[Chem.Mol, str]:
    """The fragment with its conformer, and that conformer's origin."""
    count = fragment.GetNumAtoms()
    if count > MAX_EMBEDDED_ATOMS:
        raise MolscatterError(
            f"it has {count} atoms, and geometries are built for up to {MAX_EMBEDDED_ATOMS}; "
            "give 3D coordinates"
        )
    is_hypervalent = fragment.HasSubstructMatch(HYPERVALENT)
    # The force fields have no angles for a hypervalent atom, and would fold its ligands together.
    found = None if is_hypervalent else _by_force_field(fragment, seed)
    if found and (not with_xtb or count > MAX_XTB_ATOMS or not is_unfit(fragment)):
        return found
    if not with_xtb:
        raise MolscatterError("no force field gives it a geometry")
    if count > MAX_XTB_ATOMS:
        raise MolscatterError(
            f"no force field gives it a geometry, and xTB takes over only up to {MAX_XTB_ATOMS} "
            "atoms; give 3D coordinates"
        )
    starts = iter([Chem.Mol(found[0])]) if found else _starts(_with_polyhedra(fragment), seed)
    # Around a hypervalent atom there are several minima, and few atoms make it cheap to compare.
    is_small = count <= 10
    minima = _xtb_minima(islice(starts, 12 if is_small else 4))
    compared = islice(minima, 3 if is_hypervalent and is_small else 1)
    _, conformer = min(compared, key=lambda minimum: round(minimum[0], 1), default=(0, None))
    if conformer:
        return conformer, BUILT_BY_XTB
    if found:
        return found
    raise MolscatterError("no 3D geometry fits its bonds and stereocentres; give 3D coordinates")


def _starts(fragment: Chem.Mol, seed: int, *, with_raw: bool = False) -> Iterator[Chem.Mol]:
    """Copies of the fragment, each with rough coordinates from distance geometry."""
    repeats = CAGE_STARTS if fragment.GetNumAtoms() <= MAX_XTB_ATOMS else 1
    strategies = [*STRATEGIES, *[CAGE_STRATEGY] * repeats]
    if with_raw:  # xTB would tear them apart
        strategies += [RAW_STRATEGY] * repeats
    for attempt, strategy in enumerate(strategies):
        parameters = rdDistGeom.ETKDGv3()
        offset = 7919 * max(attempt + 1 - len(STRATEGIES), 0)
        parameters.randomSeed = 1 + (seed + offset) % (2**31 - 1)
        parameters.maxIterations = TRIES
        for name, value in strategy.items():
            setattr(parameters, name, value)
        start = Chem.Mol(fragment)
        try:
            is_embedded = rdDistGeom.EmbedMolecule(start, parameters) >= 0
        except RuntimeError:
            continue
        if is_embedded:
            yield start


def _by_force_field(fragment: Chem.Mol, seed: int) -> tuple[Chem.Mol, str] | None:
    for conformer in _starts(fragment, seed, with_raw=True):
        try:
            field, origin = force_field(conformer)
        except (MolscatterError, RuntimeError):
            return None
        if minimize(field) and has_its_bonds(conformer) and has_its_stereochemistry(conformer):
            return conformer, origin
    return None


def _xtb_minima(starts: Iterator[Chem.Mol]) -> Iterator[tuple[float, Chem.Mol]]:
    """Those that are still the drawn molecule, each with its energy."""
    from molscatter.chem.embedding.tight_binding import relax  # slow to import

    for conformer in filter(has_its_stereochemistry, starts):
        energy = relax(conformer)
        if energy is not None and has_its_bonds(conformer) and has_its_stereochemistry(conformer):
            yield energy, conformer


def _with_polyhedra(fragment: Chem.Mol) -> Chem.Mol:
    """RDKit embeds an octahedron or a bipyramid only where the atom is marked as one."""
    marked = Chem.Mol(fragment)
    shapes = {5: Chem.ChiralType.CHI_TRIGONALBIPYRAMIDAL, 6: Chem.ChiralType.CHI_OCTAHEDRAL}
    for atom in marked.GetAtoms():
        if atom.GetDegree() in shapes and atom.GetChiralTag() == Chem.ChiralType.CHI_UNSPECIFIED:
            atom.SetChiralTag(shapes[atom.GetDegree()])
            atom.SetUnsignedProp("_chiralPermutation", 1)
    return marked
