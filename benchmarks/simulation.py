"""What the benchmarks of potentials share: frames, dynamics and the time of a force call."""

import gzip
import io
import time
from dataclasses import replace
from itertools import islice

import ase.io
import numpy as np
from ase import Atoms, units
from ase.calculators.calculator import Calculator
from ase.md import Langevin, VelocityVerlet
from threadpoolctl import threadpool_limits

from molscatter.molecules.bonds import find_bonds
from molscatter.molecules.geometry import lengths_of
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
    energies = []
    for energy, torn in _course(atoms, calculator, picoseconds, kelvin, STEP, thermostat):
        energies.append(energy)
        if len(torn):
            return False, np.array(energies)
    return True, np.array(energies)


def survivors(molecules, surface, picoseconds, kelvin):
    """How many keep their bonds. They move in step, by 1 fs, which makes each step one call."""
    together = Atoms()
    for place, molecule in enumerate(molecules):
        together += Atoms(molecule.numbers, molecule.positions + 50 * place)
    owners = np.repeat(np.arange(len(molecules)), [len(each.numbers) for each in molecules])

    class Apart(Calculator):
        implemented_properties = ("energy", "forces")

        def calculate(self, atoms, *_):
            super().calculate(atoms)
            parts = (atoms.positions[owners == place] for place in range(len(molecules)))
            pairs = zip(molecules, parts, strict=True)
            energies, forces = surface([replace(each, positions=own) for each, own in pairs])
            self.results["energy"] = energies.sum() / KCAL_PER_EV
            self.results["forces"] = np.concatenate(forces) / KCAL_PER_EV

    course = _course(together, Apart(), picoseconds, kelvin, step=1.0, thermostat=True)
    return len(molecules) - len({owner for _, torn in course for owner in owners[torn]})


def _course(atoms, calculator, picoseconds, kelvin, step, thermostat):
    """Every 25 fs: the total energy, and an atom of each broken bond."""
    atoms, random = atoms.copy(), np.random.default_rng(0)
    atoms.calc = calculator
    spreads = np.sqrt(atoms.get_masses() * units.kB * kelvin)[:, None]
    atoms.set_momenta(spreads * random.normal(size=atoms.positions.shape))
    bonds = find_bonds(atoms)
    # A hydrogen may pass between two oxygens, as acetylacetone's does.
    bonds = bonds[atoms.numbers[bonds].prod(axis=1) != 8]
    lengths = lengths_of(atoms.positions, bonds)
    run = VelocityVerlet(atoms, step * units.fs)
    if thermostat:
        settings = {"temperature_K": kelvin, "friction": 0.01 / units.fs, "fixcm": False}
        run = Langevin(atoms, step * units.fs, rng=random, **settings)
    for _ in range(round(picoseconds * 40)):
        run.run(round(25 / step))
        is_broken = lengths_of(atoms.positions, bonds) > BROKEN * lengths
        yield atoms.get_total_energy(), bonds[is_broken, 0]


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
