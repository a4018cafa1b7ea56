"""Clusters at the student's own minima, where they touch far more closely than docked ones do."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from distillation.families import FAMILY
from distillation.moves import Moves, joined_to
from molscatter.models.arrays import Floats
from molscatter.models.minima.descent import Descent, Tolerance, descend
from molscatter.models.potential.evaluation import evaluate
from molscatter.models.potential.frames import Frames
from molscatter.models.potential.network import Network
from molscatter.molecules.bonds import find_bonds
from molscatter.molecules.molecule import Molecule

TOLERANCE = Tolerance(force=1.0, fall=0.02)
# In Å, by which one molecule is drawn away. With two frames apart, half of the pairs that training
# takes from a family differ by the whole interaction.
SHIFTS = ((0.0, 0.0), (-0.3, -0.05), (0.05, 0.4), (0.4, 1.5), (5.0, 8.0), (8.0, 15.0))
FIRST_FAMILY = 2**40  # beyond those of the drawn frames


def settled(network: Network, starts: Sequence[Molecule], seed: int) -> Frames:
    """For each start that is a neutral cluster, a family from its minimum to its parts."""

    def surface(molecules: Sequence[Molecule]) -> tuple[Floats, list[Floats]]:
        frames = Frames.of(molecules)
        found = evaluate(network, frames, forces=True)
        return found.values, frames.by_frame(found.forces)

    random = np.random.default_rng(seed)
    # The teacher smears an ion's charge over a distant partner.
    clusters = [each for each in starts if not each.charge and not _last_part(each).all()]
    descents = [each for each in descend(surface, clusters, TOLERANCE) if isinstance(each, Descent)]
    molecules = []
    for minimum in (descent.point.molecule for descent in descents):
        moving = _last_part(minimum)
        if moving.all():  # they reacted
            continue
        away = minimum.positions[moving].mean(axis=0) - minimum.positions[~moving].mean(axis=0)
        step = moving[:, None] * away / np.linalg.norm(away)
        positions = Moves(minimum, random).shaken(0.001, 0.015)
        shifts = [random.uniform(*limits) for limits in SHIFTS]
        molecules += [replace(minimum, positions=positions + shift * step) for shift in shifts]
    frames = Frames.of(molecules)
    families = FIRST_FAMILY + np.arange(len(frames)) // FAMILY
    return replace(frames, positions=frames.positions.astype(np.float32), families=families)


def _last_part(cluster: Molecule) -> np.ndarray:
    """(atoms,): those of the molecule that was docked last."""
    return joined_to(-1, find_bonds(cluster), len(cluster.numbers))
