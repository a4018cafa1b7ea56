"""A model's own dynamics, which stop where it grows unsure."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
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
from molscatter.output.progress import progress_bar

FRAME_FS = 10  # between the frames that are checked and kept: a C–H bond's period
FRICTION = 5e-3  # per fs
BROKEN = 0.5  # Å from a bond's first length, as in Fu et al. 2023
UNSURE = 2.0  # a novelty. One ordinary frame in a hundred passes 1, so that would end every run


@dataclass(frozen=True, kw_only=True)
class Conditions:
    """Of Langevin dynamics: the temperature in K, and the time step in fs."""

    temperature: float
    timestep: float

    @property
    def steps(self) -> int:
        """From one frame to the next."""
        return ceil(FRAME_FS / self.timestep)


@dataclass
class Trajectory:
    """Frames `FRAME_FS` apart, none with a broken bond. If it ended early, `stop` says why."""

    start: Molecule
    frames: list[Molecule] = field(default_factory=list)
    stop: str = ""

    @property
    def picoseconds(self) -> float:
        return len(self.frames) * FRAME_FS / 1000


def simulate(
    model: Model,
    starts: Sequence[Molecule],
    conditions: Conditions,
    *,
    picoseconds: float,
    random: np.random.Generator,
    patience: int,
) -> list[Trajectory]:
    """One from each start, with thermal velocities. They go in step, which is far quicker.

    Args:
        model: It `has_forces`, and covers the starts.
        starts: Their geometries.
        conditions: The temperature and the time step.
        picoseconds: The length of each.
        random: For the velocities and the thermostat.
        patience: All end once so many have stopped.
    """
    walkers = moving = [_Walker(start, conditions, random) for start in starts]
    frames = ceil(round(picoseconds * 1000 / FRAME_FS, 6))
    title = f"{len(starts)} × {picoseconds:g} ps at {conditions.temperature:g} K"
    with progress_bar(title, frames) as advance:
        for _ in range(frames):
            for _ in range(conditions.steps):
                _, forces = model.surface([walker.molecule for walker in moving])
                for walker, own in zip(moving, forces, strict=True):
                    walker.step(own)
            moving = [walker for walker in moving if not walker.run.stop]
            novelty = model.uncertainty.assess([walker.molecule for walker in moving]).novelty
            for walker, own in zip(moving, novelty.tolist(), strict=True):
                walker.run.frames.append(walker.molecule)
                walker.run.stop = "" if own <= UNSURE else "the model grew unsure"
            moving = [walker for walker in moving if not walker.run.stop]
            advance(1)
            if not moving or len(walkers) - len(moving) >= patience:
                break
    return [walker.run for walker in walkers]


class _Walker:
    """One molecule under the BAOAB scheme of Leimkuhler and Matthews, in ASE's units."""

    def __init__(self, start: Molecule, conditions: Conditions, random: np.random.Generator):
        self.run, self.random = Trajectory(start), random
        self.molecule = replace(start, geometry=AS_GIVEN, name="")
        self.bonds = covalent_bonds(start)
        self.lengths = lengths_of(start.positions, self.bonds)
        self.time = FRAME_FS / conditions.steps * units.fs
        self.kept = exp(-FRICTION * FRAME_FS / conditions.steps)
        self.masses = atomic_masses[start.numbers][:, None]
        self.thermal = np.sqrt(units.kB * conditions.temperature / self.masses)
        self.velocities = self._drawn()

    def step(self, forces: Floats) -> None:
        """It stays where it is rather than break a bond, so the model never meets a wreck."""
        if self.run.stop:
            return
        pushed = self.velocities + self.time * forces / KCAL_PER_EV / self.masses
        self.velocities = self.kept * pushed + sqrt(1 - self.kept**2) * self._drawn()
        positions = self.molecule.positions + self.time * (pushed + self.velocities) / 2
        is_finite = np.isfinite(positions).all()
        if is_finite and np.all(np.abs(lengths_of(positions, self.bonds) - self.lengths) < BROKEN):
            self.molecule = replace(self.molecule, positions=positions)
        else:
            self.run.stop = "a bond broke"

    def _drawn(self) -> Floats:
        return self.thermal * self.random.normal(size=self.molecule.positions.shape)
