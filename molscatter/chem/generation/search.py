"""A quick search for the low conformers of a molecule, with a force field.

Distance geometry varies the rings. The bonds outside them are turned one after another, and the
best few combinations go on to the next bond, which takes no minimization.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from math import gcd, lcm
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from rdkit import Chem, rdBase
from rdkit.ForceField.rdForceField import ForceField

from molscatter.chem.embedding import embed, force_field
from molscatter.chem.embedding.checks import has_its_bonds, has_its_stereochemistry
from molscatter.chem.embedding.force_fields import minimize
from molscatter.chem.generation.geometries import SAME_ENERGY, placed_at
from molscatter.chem.perception import skeleton_of
from molscatter.errors import MolscatterError
from molscatter.molecules.molecule import BUILT_BY_XTB, Molecule

type Positions = NDArray[np.float64]

MAX_ATOMS = 150  # past this a few conformers of millions are not worth their seconds
MOST_RING_SHAPES, MOST_MINIMIZED, MOST_KEPT = 8, 12, 8
BEAM = 12
TOLERANCE = 5e-3  # twice this left most minima of four drugs within 0.04 kcal/mol
WINDOW = 5.0  # kcal/mol above the lowest; MMFF94 misranks conformers by 1 or 2

_END = "[!D1;!$(*#*);!$([D4](-[#1])(-[#1])-[#1]);!$([D4](F)(F)F)]"
ROTOR = Chem.MolFromSmarts(f"{_END}-&!@{_END}")
# An atom that can fold its ring, or a nitrogen in a ring that can invert.
FLAP = Chem.MolFromSmarts("[$([^3;x2;!r3]),$([N;^3;D3;x2])]")


class _Rotor(NamedTuple):
    axis: tuple[int, int]
    side: list[int]
    """The atoms that turn."""
    angles: NDArray[np.floating]
    """Of its other stops."""


def low_conformers(molecule: Molecule) -> list[Molecule]:
    """Distinct force-field minima of a built molecule's stereoisomer, the lowest first.

    A flexible molecule gets more. One that is rigid, very large, in several parts or beyond the
    force fields gets only itself.
    """
    with rdBase.BlockLogs(), suppress(MolscatterError, RuntimeError):
        if graph := _graph_of(molecule):
            return [replace(molecule, positions=found) for found in _search(graph)]
    return [molecule]


def _graph_of(molecule: Molecule) -> Chem.Mol | None:
    """With the molecule's order of atoms, its geometry, and that geometry's stereochemistry."""
    is_beyond = molecule.geometry == BUILT_BY_XTB or len(molecule.numbers) > MAX_ATOMS
    drawn = None if is_beyond or "." in molecule.smiles else Chem.MolFromSmiles(molecule.smiles)
    if drawn is None:
        return None
    graph = Chem.AddHs(drawn)
    if graph.GetNumAtoms() != len(molecule.numbers):
        return None
    numbers = [atom.GetAtomicNum() for atom in graph.GetAtoms()]
    if numbers != molecule.numbers.tolist() or not has_its_bonds(placed_at(graph, molecule)):
        match = skeleton_of(molecule).GetSubstructMatch(_bare(graph))
        if not match:
            return None
        graph = Chem.RenumberAtoms(graph, np.argsort(match).tolist())
    graph = placed_at(graph, molecule)
    Chem.SanitizeMol(graph)
    Chem.AssignStereochemistryFrom3D(graph)
    return graph


def _bare(graph: Chem.Mol) -> Chem.Mol:
    """With single bonds and no charges."""
    bare = Chem.RWMol()
    for atom in graph.GetAtoms():
        bare.AddAtom(Chem.Atom(atom.GetAtomicNum()))
    for bond in graph.GetBonds():
        bare.AddBond(bond.GetBeginAtomIdx(), bond.GetEndAtomIdx(), Chem.BondType.SINGLE)
    return bare


def _search(graph: Chem.Mol) -> list[Positions]:
    rotors, flaps = _rotors(graph), len(graph.GetSubstructMatches(FLAP))
    given = graph.GetConformer().GetPositions()
    if not rotors and not flaps:
        return [given]
    freedom = len(rotors) + (flaps + 1) // 2
    shapes = [given, *_ring_shapes(graph, min((flaps + 1) // 2, MOST_RING_SHAPES))]
    moving = Chem.Mol(graph)
    field, _ = force_field(moving)  # it points into `moving`
    minima = [(_energy(field, shape), shape) for shape in shapes]
    turned = [found for _, shape in _distinct(minima) for found in _turned(field, shape, rotors)]
    known = {energy for energy, _ in minima}
    starts = [start for energy, start in _distinct(turned) if energy not in known]
    for start in starts[: min(1 + 3 * len(rotors) // 2, MOST_MINIMIZED)]:
        trial = Chem.Mol(graph)
        trial.GetConformer().SetPositions(start)
        own_field, _ = force_field(trial)
        if (
            minimize(own_field, TOLERANCE)
            and has_its_bonds(trial)
            and has_its_stereochemistry(trial)
        ):
            minima.append((own_field.CalcEnergy(), trial.GetConformer().GetPositions()))
    kept = _distinct(minima)[: min(2 + freedom // 2, MOST_KEPT)]
    return [positions for energy, positions in kept if energy < kept[0][0] + WINDOW]


def _ring_shapes(graph: Chem.Mol, count: int) -> Iterator[Positions]:
    with suppress(MolscatterError):  # a cage that is hard to embed has no other shape
        for seed in range(1, count + 1):
            yield embed(graph, seed, with_xtb=False).positions


def _rotors(graph: Chem.Mol) -> list[_Rotor]:
    steps = Chem.GetDistanceMatrix(graph)
    axes = graph.GetSubstructMatches(ROTOR)
    movable = {atom for match in (*axes, *graph.GetSubstructMatches(FLAP)) for atom in match}
    ranks = Chem.CanonicalRankAtoms(graph, breakTies=False)

    def symmetry(end: int, other: int) -> int:
        """How often a rigid group repeats in a turn: twice for phenyl, thrice for t-butyl."""
        atom, group = graph.GetAtomWithIdx(end), np.flatnonzero(steps[end] < steps[other])
        arms = [ranks[n.GetIdx()] for n in atom.GetNeighbors() if n.GetIdx() != other]
        is_flat = atom.GetHybridization() == Chem.HybridizationType.SP2
        is_regular = len(set(arms)) == 1 and len(arms) == (2 if is_flat else 3)
        return len(arms) if is_regular and movable.intersection(group) == {end} else 1

    rotors = []
    for first, second in axes:
        ends = [graph.GetAtomWithIdx(end).GetHybridization() for end in (first, second)]
        stops = (3, 6, 2)[ends.count(Chem.HybridizationType.SP2)]
        side = np.flatnonzero(steps[second] < steps[first]).tolist()
        distinct = stops // gcd(stops, lcm(symmetry(first, second), symmetry(second, first)))
        rotors.append(_Rotor((first, second), side, 2 * np.pi / stops * np.arange(1, distinct)))
    return rotors


def _turned(
    field: ForceField, start: Positions, rotors: list[_Rotor]
) -> list[tuple[float, Positions]]:
    """The best settings of the rotors, each with its energy, while all else is rigid."""
    beam = [(_energy(field, start), start)]
    for rotor in rotors:
        tried = [turned for _, positions in beam for turned in _stops(positions, rotor)]
        beam = _distinct(beam + [(_energy(field, turned), turned) for turned in tried])[:BEAM]
    return beam


def _stops(positions: Positions, rotor: _Rotor) -> Positions:
    """(angles, atoms, 3): the rotor at each of its other stops."""
    base, tip = positions[list(rotor.axis)]
    x, y, z = axis = (tip - base) / np.linalg.norm(tip - base)
    arms = positions[rotor.side] - tip
    across = arms @ np.array([[0, z, -y], [-z, 0, x], [y, -x, 0]])
    outward = arms - np.outer(arms @ axis, axis)
    angles = rotor.angles[:, None, None]
    turned = np.repeat(positions[None], len(angles), axis=0)
    turned[:, rotor.side] += np.sin(angles) * across + (np.cos(angles) - 1) * outward
    return turned


def _energy(field: ForceField, positions: Positions) -> float:
    return field.CalcEnergy(positions.ravel().tolist())


def _distinct(found: list[tuple[float, Positions]]) -> list[tuple[float, Positions]]:
    """By rising energy, and one for each."""
    distinct: list[tuple[float, Positions]] = []
    for entry in sorted(found, key=lambda entry: entry[0]):
        if not distinct or entry[0] > distinct[-1][0] + SAME_ENERGY:
            distinct.append(entry)
    return distinct
