"""The error of learned densities against the SCF density itself, with no fit or blur between.

    python benchmarks/density_error.py FOLDER [--train 270] [--test 30] [--steps N]

The folder keeps the molecules, their orbitals and their fits, which take about 2.4 core-seconds
each. Delete its `*.fit.npy` files after a change to the fit.
"""

import argparse
import json
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from pyscf import dft

from molscatter.chem.dft import Method
from molscatter.chem.dft.basis import build_mole
from molscatter.chem.dft.calculation import free_atom, refine
from molscatter.chem.dft.fitting import fit_molecule
from molscatter.chem.dft.ground_state import ground_state
from molscatter.chem.dft.hamiltonian import Hamiltonian
from molscatter.chem.dft.state import State
from molscatter.chem.generation.space import Space
from molscatter.density import superpose
from molscatter.features.rasterizing import values_at
from molscatter.models.densities import training
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.units import BOHR
from molscatter.output.tables import print_table
from molscatter.steps.generate import generate
from molscatter.storage.store import Store

METHOD, MEMORY = Method(), 2e9


def free_atoms(file):
    if not file.exists():
        atoms = {z: Molecule(np.array([z]), np.zeros(3)) for z in (1, 6, 7, 8)}
        file.write_text(json.dumps({z: free_atom(a, METHOD, MEMORY) for z, a in atoms.items()}))
    return {int(z): atom["density"] for z, atom in json.loads(file.read_text()).items()}


def solved(molecule, file):
    """PySCF's molecule, and its state with the orbitals alone."""
    if not file.exists():
        hamiltonian = Hamiltonian(molecule, METHOD, MEMORY)
        state = refine(hamiltonian, ground_state(hamiltonian, molecule.multiplicity), False)
        np.savez(file, orbitals=state.orbitals, electrons=state.electrons)
    with np.load(file) as kept:
        orbitals, electrons = kept["orbitals"], tuple(kept["electrons"].tolist())
    state = State(orbitals, electrons, energy=np.nan, fock=np.zeros_like(orbitals))
    return build_mole(molecule, 0, METHOD.basis), state


def labelled(molecule, file, atoms):
    """With the density that `label --density` would store."""
    start, fit = (
        superpose(molecule.numbers, molecule.positions, atoms),
        file.with_suffix(".fit.npy"),
    )
    if not fit.exists():
        np.save(fit, fit_molecule(*solved(molecule, file), start).bonding)
    return replace(molecule, density=replace(start, bonding=np.load(fit)))


def errors(densities, mole, state):
    """∫|Δρ| / N of each, on a Becke grid."""
    grid, both = dft.Grids(mole).set(atom_grid=(40, 86), prune=None).build(), state.unrestricted()
    basis = mole.eval_gto("GTOval", grid.coords)
    spins = zip(both.orbitals, both.electrons, strict=True)
    exact = sum(np.square(basis @ orbitals[:, :count]).sum(1) for orbitals, count in spins)
    offsets = torch.from_numpy(grid.coords * BOHR - densities[0].positions[:, None]).float()
    found = []
    for density in densities:
        terms = torch.from_numpy(density.coefficients("total"))
        values = torch.cat([values_at(terms, block) for block in offsets.split(1000, 1)])
        found.append(np.abs(values.numpy() * BOHR**3 - exact) @ grid.weights / mole.nelectron)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--train", type=int, default=270)
    parser.add_argument("--test", type=int, default=30)
    parser.add_argument("--steps", type=int, help="in place of the default for so many molecules")
    options = parser.parse_args()
    count, folder = options.train + options.test, options.folder
    (folder / "scf").mkdir(parents=True, exist_ok=True)
    store, atoms = Store(folder / "store"), free_atoms(folder / "atoms.json")
    generate(store, Space(("C", "N", "O"), max_heavy=5, seed=7), max(count, 400))
    files = [folder / f"scf/{place}.npz" for place in range(count)]
    pairs = zip(store.molecules(np.sort(store.ids())[:count]), files, strict=True)
    molecules = [labelled(molecule, file, atoms) for molecule, file in pairs]

    if options.steps:
        training.steps_for = lambda molecules: options.steps
    start = time.process_time()
    model = training.fit_operator(molecules[: options.train], str(METHOD))
    print(f"trained on {options.train} in {(time.process_time() - start) / 60:.1f} core-minutes")
    model.save(folder / "density.model", force=True)

    tested, rows = molecules[options.train :], []
    for molecule, file in zip(tested, files[options.train :], strict=True):
        mole, state = solved(molecule, file)
        free = molecule.density.promolecule()
        coarse = fit_molecule(mole, state, free, coarse=True)
        rows.append(
            errors([*model.predict([molecule]), molecule.density, coarse, free], mole, state)
        )
    titles = ["learned", "the stored fit", "the coarse fit", "promolecular"]
    columns = zip(titles, 100 * np.transpose(rows), strict=True)
    print_table(
        ["% from the SCF density", "mean", "median", "worst"],
        [[title, each.mean(), np.median(each), each.max()] for title, each in columns],
    )
    for title, some in [("held out", tested), ("trained on", molecules[: options.test])]:
        print(f"from the stored fit, {title}: {training.errors_of(model, some)[:, 0].mean():.3%}")


if __name__ == "__main__":
    main()
