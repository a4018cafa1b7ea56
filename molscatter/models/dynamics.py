"""A model's own dynamics, which stop where it grows unsure."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from math import ceil, exp, sqrt

import numpy as np
from ase import units
from ase.data import atomic_masses

from molscatter.models.arrays import Floats
from molscatter.models.model import Model
from molscatter.molecules.bonds import covalent_bonds
from molscatter.molecules.geometry import lengths_of
from molscatter.molecules.molecule import AS_GIVEN, Molecule
from molscatter.molecules.units import KCAL_PER_EV

FRAME_FS = 10  # between the frames that are checked and kept: a C–H bond's period
FRICTION = 5e-3  # per fs
BROKEN = 0.5  # Å from a bond's first length, as in Fu et al. 2023
UNSURE = 2.0  # a novelty. One ordinary frame in a hundred passes 1, so that would end every run
CHECKED_AT_ONCE = 10  # frames


@dataclass(frozen=True, kw_only=True)
class Conditions:
    """Of Langevin dynamics: the temperature in K, and the time step in fs."""

    temperature: float
    timestep: float


@dataclass(frozen=True)
class Trajectory:
    """Frames `FRAME_FS` apart, none with a broken bond. If it ended early, `stop` says why."""

    frames: list[Molecule]
    stop: str = ""

    @property
    def picoseconds(self) -> float:
        return len(self.frames) * FRAME_FS / 1000


def simulate(
    model: Model,
    start: Molecule,
    conditions: Conditions,
    *,
    picoseconds: float,
    random: np.random.Generator,
    advance: Callable[[int], None] = lambda frames: None,
) -> Trajectory:
    """From `start`, with thermal velocities, by a model that `has_forces` and covers it."""
    start = replace(start, geometry=AS_GIVEN, name="")
    bonds = covalent_bonds(start)
    lengths = lengths_of(start.positions, bonds)
    moving = islice(_langevin(model, start, conditions, random), frames_in(picoseconds))
    frames: list[Molecule] = []
    while True:
        block, stop = [], ""
        for positions in islice(moving, CHECKED_AT_ONCE):
            if not np.all(np.abs(lengths_of(positions, bonds) - lengths) < BROKEN):
                stop = "a bond broke"
                break
            block.append(replace(start, positions=positions))
        unsure = np.flatnonzero(~(model.uncertainty.assess(block).novelty <= UNSURE))
        if len(unsure):
            block, stop = block[: unsure[0] + 1], "the model grew unsure"
        frames += block
        advance(len(block))
        if stop or len(block) < CHECKED_AT_ONCE:
            return Trajectory(frames, stop)


def frames_in(picoseconds: float) -> int:
    return ceil(round(picoseconds * 1000 / FRAME_FS, 6))


def _langevin(
    model: Model, start: Molecule, conditions: Conditions, random: np.random.Generator
) -> Iterator[Floats]:
    """Each frame's positions, by the BAOAB scheme of Leimkuhler and Matthews, in ASE's units."""
    steps = ceil(FRAME_FS / conditions.timestep)
    step, kept = FRAME_FS / steps * units.fs, exp(-FRICTION * FRAME_FS / steps)
    masses = atomic_masses[start.numbers][:, None]
    thermal = np.sqrt(units.kB * conditions.temperature / masses)
    positions = start.positions
    velocities = thermal * random.normal(size=positions.shape)
    while True:
        for _ in range(steps):
            forces = model.surface([replace(start, positions=positions)])[1][0] / KCAL_PER_EV
            if not np.isfinite(forces).all():
                yield np.full_like(positions, np.nan)
                return
            velocities = velocities + step * forces / masses
            kicks = sqrt(1 - kept**2) * thermal * random.normal(size=positions.shape)
            before, velocities = velocities, kept * velocities + kicks
            positions = positions + step * (before + velocities) / 2
        yield positions
