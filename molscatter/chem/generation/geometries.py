"""The conformers of one bond graph, and thermal displacements of them."""

from collections.abc import Iterator
from dataclasses import replace
from zlib import crc32

import numpy as np
from rdkit import Chem

from molscatter.chem.embedding import embed, force_field
from molscatter.errors import MolscatterError
from molscatter.molecules.bonds import find_bonds
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.units import BOLTZMANN

TRIES_PER_CONFORMER = 4
SAME_ENERGY = 0.01  # kcal/mol; closer minima are one conformer, or mirror images

# Positions at equilibrium do not depend on the masses, so all are 1. The step resolves a triple
# bond's period, and a sample forgets the one before it.
TIME_STEP = 0.004
FRICTION = 2.0
STEPS = 600


def conformers(smiles: str, count: int) -> list[Molecule]:
    """Up to `count` force-field minima of one stereoisomer. They depend on nothing else."""
    graph = Chem.AddHs(Chem.MolFromSmiles(smiles))
    found: dict[float, Molecule] = {}
    for attempt in range(count * TRIES_PER_CONFORMER):
        try:
            molecule = embed(graph, crc32(f"{smiles} {attempt}".encode()), with_xtb=False)
        except MolscatterError:
            break
        if not _has_bonds_of(graph, molecule):
            continue
        if count == 1:
            return [molecule]
        placed = placed_at(graph, molecule)
        energy = force_field(placed)[0].CalcEnergy()
        if all(abs(energy - other) > SAME_ENERGY for other in found):
            found[energy] = replace(molecule, smiles=smiles)
            graph = placed_at(graph, molecule)
            Chem.AssignStereochemistryFrom3D(graph)  # later tries then keep this stereoisomer
        if len(found) == count:
            break
    return list(found.values())


def displaced(conformer: Molecule, temperature: float, *, steps: int = STEPS) -> Iterator[Molecule]:
    """Endless samples, `steps` apart, of the force field's Langevin dynamics at `temperature` K."""
    graph = Chem.AddHs(Chem.MolFromSmiles(conformer.smiles))
    placed = placed_at(graph, conformer)  # the field points into it, so it must stay alive
    field, origin = force_field(placed)
    random = np.random.default_rng(conformer.id)
    speed = np.sqrt(BOLTZMANN * temperature)
    damping = np.exp(-FRICTION * TIME_STEP)
    positions = conformer.positions.flatten()
    velocities = random.normal(0, speed, len(positions))
    while True:
        for kick in random.normal(0, speed * np.sqrt(1 - damping**2), (steps, len(positions))):
            coordinates = positions.tolist()
            field.CalcEnergy(coordinates)  # refreshes its cached distances
            velocities -= TIME_STEP * np.array(field.CalcGrad(coordinates))
            damped = damping * velocities + kick
            positions += TIME_STEP * (velocities + damped) / 2
            velocities = damped
        yield replace(conformer, positions=positions, geometry=f"{origin} at {temperature:g} K")


def placed_at(graph: Chem.Mol, molecule: Molecule) -> Chem.Mol:
    """A copy of the graph, with the molecule's positions as its one conformer."""
    placed = Chem.Mol(graph, quickCopy=True)
    coordinates = Chem.Conformer(graph.GetNumAtoms())
    coordinates.SetPositions(molecule.positions)
    placed.AddConformer(coordinates)
    return placed


def _has_bonds_of(graph: Chem.Mol, molecule: Molecule) -> bool:
    """A strained graph can relax into a geometry that anyone would read as another molecule."""
    drawn = np.argwhere(np.triu(Chem.GetAdjacencyMatrix(graph)))
    return drawn.tolist() == sorted(find_bonds(molecule).tolist())
