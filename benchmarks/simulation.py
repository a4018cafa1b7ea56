"""What the benchmarks of potentials share: frames, dynamics and the time of a force call."""

import gzip
import io
import time
from itertools import islice

import ase.io
import numpy as np
from ase import units
from ase.md import Langevin, VelocityVerlet
from threadpoolctl import threadpool_limits

from molscatter.molecules.bonds import find_bonds
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.units import KCAL_PER_EV

MEV_PER_KCAL = 1000 / KCAL_PER_EV
STEP = 0.5  # fs
BROKEN = 1.5  # times a bond's first length


def read(data, name, count=None):
    text = gzip.decompress((data / f"{name}.extxyz.gz").read_bytes()).decode()
    return list(islice(ase.io.iread(io.StringIO(text), format="extxyz"), count))


def force_errors(model, frames):
    """Of every component, in meV/Å."""
    _, forces = model.surface([Molecule.from_atoms(atoms) for atoms in frames])
    reference = np.concatenate([atoms.get_forces() for atoms in frames]) * 1000
    return np.concatenate(forces) * MEV_PER_KCAL - reference


def dynamics(atoms, calculator, picoseconds, kelvin, *, thermostat=True):
    """Whether its bonds lasted, and its total energy in eV every 25 fs."""
    atoms, random = atoms.copy(), np.random.default_rng(0)
    atoms.calc = calculator
    spreads = np.sqrt(atoms.get_masses() * units.kB * kelvin)[:, None]
    atoms.set_momenta(spreads * random.normal(size=atoms.positions.shape))
    first, second = find_bonds(Molecule.from_atoms(atoms)).T
    lengths = atoms.get_all_distances()[first, second]
    # A hydrogen may pass between two oxygens, as acetylacetone's does.
    is_kept = atoms.numbers[first] * atoms.numbers[second] != 8
    run = VelocityVerlet(atoms, STEP * units.fs)
    if thermostat:
        settings = {"temperature_K": kelvin, "friction": 0.01 / units.fs, "fixcm": False}
        run = Langevin(atoms, STEP * units.fs, rng=random, **settings)
    energies = []
    for _ in range(round(picoseconds * 40)):
        run.run(round(25 / STEP))
        energies.append(atoms.get_total_energy())
        if (atoms.get_all_distances()[first, second] > BROKEN * lengths)[is_kept].any():
            return False, np.array(energies)
    return True, np.array(energies)


def call_times(atoms, calls, repeats=30):
    """The median milliseconds of each call on one core, by turns, as the atoms move a little."""
    times = {name: [] for name in calls}
    with threadpool_limits(1):
        for seed in range(repeats):
            moved = atoms.copy()
            moved.rattle(0.005, seed)
            for name, call in calls.items():
                start = time.perf_counter()
                call(moved)
                times[name].append(1e3 * (time.perf_counter() - start))
    return ", ".join(f"{name} {np.median(own):.1f} ms" for name, own in times.items())
