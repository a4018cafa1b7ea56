"""`label` beside a plain PySCF loop, on the same cores and the same molecules of QM7.

python benchmarks/dft_speed.py qm7.extxyz.gz
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
from ase.data import ground_state_magnetic_moments
from pyscf import dft, gto, lib

from molscatter.chem.dft import Method
from molscatter.chem.readers import read_molecules
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.units import KCAL_PER_HARTREE
from molscatter.steps.label import label
from molscatter.storage.store import Store
from molscatter.workers import Pool


def sample(path: Path, each: int, seed: int) -> list[Molecule]:
    """`each` molecules of every size from 3 to 7 heavy atoms."""
    frames, rng = list(read_molecules(path)), np.random.default_rng(seed)
    heavy = np.array([np.sum(atoms.numbers > 1) for atoms in frames])
    rows = [rng.choice(np.flatnonzero(heavy == size), each, replace=False) for size in range(3, 8)]
    return [Molecule(frames[row].numbers, frames[row].positions) for row in np.ravel(rows)]


def plain_energy(numbers, positions, method: Method, spin: int = 0) -> float:
    atoms = list(zip(numbers, positions, strict=True))
    solver = dft.KS(gto.M(atom=atoms, basis=method.basis, spin=spin, verbose=0), xc=method.xc)
    solver.kernel()
    if not solver.converged:
        solver = solver.newton().run()
    return solver.e_tot * KCAL_PER_HARTREE


def plain_loop(molecules: list[Molecule], method: Method) -> list[float]:
    atoms = {
        z: plain_energy([z], [(0, 0, 0)], method, int(ground_state_magnetic_moments[z]))
        for z in {z for molecule in molecules for z in molecule.numbers.tolist()}
    }
    return [
        plain_energy(m.numbers.tolist(), m.positions, method) - sum(atoms[z] for z in m.numbers)
        for m in molecules
    ]


def labelling(molecules: list[Molecule], method: Method) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        store = Store(Path(folder, "store"))
        store.add(molecules)
        label(store, method)
        return store.values_of("atomization_energy", [molecule.id for molecule in molecules])


def clocks() -> np.ndarray:
    """Wall time, and the CPU time of this process and its finished children."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return np.array([time.monotonic(), time.process_time() + sum(children[:2])])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--each", type=int, default=6, help="molecules of each size")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    molecules, method = sample(arguments.data, arguments.each, arguments.seed), Method()
    print(f"{len(molecules)} molecules, {method}", end="; ")
    print(f"{Pool().size} workers against {lib.num_threads()} threads")

    energies, seconds = [], []
    for run in (labelling, plain_loop):
        start = clocks()
        energies.append(run(molecules, method))
        seconds.append(clocks() - start)
        print(
            f"{run.__name__}: {seconds[-1][0]:.1f} s wall, {seconds[-1][1]:.1f} s CPU", flush=True
        )
    print("throughput: {:.1f}x by wall time, {:.1f}x by CPU time".format(*seconds[1] / seconds[0]))
    errors = np.abs(np.subtract(*energies))
    print(f"difference: mean {errors.mean():.3f}, worst {errors.max():.3f} kcal/mol")


if __name__ == "__main__":
    main()
