"""`label` beside PySCF as an expert runs it: with density fitting, and a process for each core.

python benchmarks/dft_speed.py DATA [--heavy 5 20] [--solvers]

PySCF's forces leave out the grid's motion, as by its default. Ours include it.
"""

import argparse
import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from pathlib import Path

import numpy as np
from pyscf import dft, gto

from molscatter.chem.dft import Method
from molscatter.chem.dft.convergence import TOLERANCE, converge, softest_mode
from molscatter.chem.dft.hamiltonian import Hamiltonian
from molscatter.chem.readers import read_molecules
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.units import KCAL_PER_HARTREE
from molscatter.steps.label import label
from molscatter.storage.store import Store
from molscatter.workers import usable_cores

METHOD, CORES = Method(), usable_cores()
MEGABYTES = 8000  # for each process, so that the integrals stay in memory


def sample(data, heavy):
    """Neutral molecules of distinct formulas: eight small ones for each core, or one large one."""
    path = data / ("qm7.extxyz.gz" if heavy <= 7 else "openff_industry.extxyz.gz")
    found = {}
    for molecule in read_molecules(path):
        if np.sum(molecule.numbers > 1) == heavy and not molecule.charge:
            found.setdefault(molecule.formula, Molecule(molecule.numbers, molecule.positions))
        if len(found) == CORES * (8 if heavy <= 7 else 1):
            break
    return list(found.values())


def by_pyscf(molecule):
    """The energy, and the further seconds that the forces take."""
    atoms = list(zip(molecule.numbers.tolist(), molecule.positions, strict=True))
    mole = gto.M(atom=atoms, basis=METHOD.basis, verbose=0, max_memory=MEGABYTES)
    solver = dft.RKS(mole, xc=METHOD.xc).density_fit().set(chkfile=None).run()
    start = time.perf_counter()
    solver.Gradients().kernel()
    return solver.e_tot * KCAL_PER_HARTREE, time.perf_counter() - start


def by_label(molecules, forces):
    """With the workers' start and the free atoms."""
    with tempfile.TemporaryDirectory() as folder:
        store = Store(Path(folder, "store"))
        store.add(molecules)
        start = time.perf_counter()
        label(store, METHOD, forces=forces)
        seconds = time.perf_counter() - start
        return store.values_of("total_energy", [molecule.id for molecule in molecules]), seconds


def compare(molecules):
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    start = time.perf_counter()
    with ProcessPoolExecutor(CORES, multiprocessing.get_context("spawn")) as pool:
        energies, extra = zip(*pool.map(by_pyscf, molecules), strict=True)
    theirs = time.perf_counter() - start
    for forces, peer in ((False, theirs - sum(extra) / CORES), (True, theirs)):
        found, ours = by_label(molecules, forces)
        print(
            f"  {'forces' if forces else 'energies'}: {ours:.1f} s against {peer:.1f} s, "
            f"{peer / ours:.2f}x; energies differ by up to {np.abs(found - energies).max():.3f}",
            flush=True,
        )


def solvers(molecules):
    """Our DIIS and Davidson beside PySCF's, with the same grid, integrals, start and accuracy."""
    seconds = np.zeros((2, 2))
    for molecule in islice(molecules, 4):
        hamiltonian = Hamiltonian(molecule, METHOD, MEGABYTES * 1e6)
        guess = hamiltonian.guess("minao")[None], (hamiltonian.mole.nelectron // 2,)
        times = [time.process_time()]
        state = converge(hamiltonian, hamiltonian.evaluate(*guess))
        times.append(time.process_time())
        solver = hamiltonian.solver(*guess).set(conv_tol=10 * TOLERANCE, conv_check=False)
        solver.kernel(solver.make_rdm1())
        times.append(time.process_time())
        both = state.unrestricted()
        softest_mode(hamiltonian, both)
        times.append(time.process_time())
        hamiltonian.solver(both.orbitals, both.electrons).set(
            mo_energy=both.orbital_energies
        ).stability(nroots=1, tol=2e-3)
        times.append(time.process_time())
        seconds += np.diff(times).reshape(2, 2)
    for name, (ours, theirs) in zip(("DIIS", "Davidson"), seconds, strict=True):
        print(f"  {name}: {ours:.1f} s against PySCF's {theirs:.1f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--heavy", type=int, nargs="+", default=[5, 20], help="numbers of atoms")
    parser.add_argument("--solvers", action="store_true", help=solvers.__doc__)
    options = parser.parse_args()
    for heavy in options.heavy:
        molecules = sample(options.data, heavy)
        print(f"{len(molecules)} molecules of {heavy} heavy atoms, {METHOD}", flush=True)
        (solvers if options.solvers else compare)(molecules)


if __name__ == "__main__":
    main()
