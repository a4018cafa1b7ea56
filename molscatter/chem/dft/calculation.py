"""One molecule's energy, frontier orbitals, dipole, forces and density."""

import time
from dataclasses import dataclass, replace

import numpy as np

from molscatter.chem.dft.convergence import TOLERANCE, by_energy, converge
from molscatter.chem.dft.fitting import fit_atom, fit_molecule
from molscatter.chem.dft.fock import Array
from molscatter.chem.dft.forces import forces_on
from molscatter.chem.dft.ground_state import ground_state
from molscatter.chem.dft.hamiltonian import Grid, Hamiltonian
from molscatter.chem.dft.state import State
from molscatter.chem.dft.theory import LevelOfTheory
from molscatter.chem.methods.contract import FINE_FIT, FreeAtom
from molscatter.density import Density, FreeAtoms, superpose
from molscatter.errors import MolscatterError
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.units import EV_PER_HARTREE, KCAL_PER_HARTREE

TOLERANCE_PER_ATOM = 1e-6  # hartree left to gain on the fine grid
# Forces are first order in the error of the orbitals, where the energy is second order.
TOLERANCE_FOR_FORCES = 2e-9


@dataclass(frozen=True)
class Result:
    total_energy: float
    """kcal/mol."""
    multiplicity: int
    spin_squared: float
    homo: float
    """eV."""
    lumo: float
    """eV; NaN where the basis leaves no orbital empty."""
    dipole: Array
    """(3,), debye, about the centre of nuclear charge."""
    seconds: float
    forces: Array | None
    """(atoms, 3), kcal/mol/Å."""
    density: Density | None


def calculate(
    molecule: Molecule,
    theory: LevelOfTheory,
    memory: float,
    forces: bool = False,
    atoms: FreeAtoms | None = None,
    coarse_fit: bool = False,
) -> Result:
    """Raises `MolscatterError` rather than return an unconverged energy.

    Given the method's free `atoms`, it also fits the density.
    """
    started = time.perf_counter()
    hamiltonian = Hamiltonian(molecule, theory, memory)
    state = refine(hamiltonian, ground_state(hamiltonian, molecule.multiplicity), for_forces=forces)
    solver = hamiltonian.solver(state.orbitals, state.electrons)
    mole = hamiltonian.mole
    centre = np.average(mole.atom_coords(), axis=0, weights=molecule.numbers)
    is_filled = np.arange(state.orbital_energies.shape[1]) < np.array(state.electrons)[:, None]
    start = superpose(molecule.numbers, molecule.positions, atoms) if atoms else None
    return Result(
        total_energy=state.energy * KCAL_PER_HARTREE,
        multiplicity=state.multiplicity,
        spin_squared=float(solver.spin_square()[0]),
        homo=float(state.orbital_energies[is_filled].max() * EV_PER_HARTREE),
        lumo=float(min(state.orbital_energies[~is_filled], default=np.nan) * EV_PER_HARTREE),
        dipole=solver.dip_moment(origin=centre, verbose=0),
        forces=forces_on(hamiltonian, state) if forces else None,
        density=fit_molecule(mole, state, start, coarse_fit) if start else None,
        seconds=time.perf_counter() - started,
    )


def free_atom(atom: Molecule, theory: LevelOfTheory, memory: float) -> FreeAtom:
    """With its multiplicity and density. `memory` is in bytes."""
    hamiltonian = Hamiltonian(atom, theory, memory)
    state = refine(hamiltonian, ground_state(hamiltonian, atom.multiplicity), for_forces=False)
    density = fit_atom(hamiltonian.mole, state, atom.numbers.item())
    return {
        "energy": state.energy * KCAL_PER_HARTREE,
        "multiplicity": state.multiplicity,
        "density": density.tolist(),
        FINE_FIT: True,
    }


class Surface:
    """Follows one electronic state: each geometry starts from the orbitals of the last."""

    def __init__(self, molecule: Molecule, theory: LevelOfTheory, memory: float) -> None:
        self.molecule, self.theory, self.memory = molecule, theory, memory
        self.state: State | None = None

    def __call__(self, positions: Array) -> tuple[float, Array]:
        moved = replace(self.molecule, positions=positions)
        hamiltonian = Hamiltonian(moved, self.theory, self.memory)
        if self.state is None:
            state = ground_state(hamiltonian, moved.multiplicity)
        else:
            state = converge(hamiltonian, hamiltonian.adopt(self.state))
        self.state = refine(hamiltonian, state, for_forces=True)
        return self.state.energy * KCAL_PER_HARTREE, forces_on(hamiltonian, self.state)


def refine(hamiltonian: Hamiltonian, state: State, for_forces: bool) -> State:
    """Carry a state to the fine grid. One Fock matrix there usually shows it to be converged."""
    tolerance = TOLERANCE_FOR_FORCES if for_forces else TOLERANCE_PER_ATOM * hamiltonian.mole.natm
    if state.residual < TOLERANCE:
        points, coarse = hamiltonian.points, state
        state = hamiltonian.regrid(state, Grid.FINE)
        if state.residual >= tolerance:
            with hamiltonian.imitated_on(points, coarse=coarse, fine=state):
                closer = converge(hamiltonian, state, tolerance / 2)
            state = min(
                state, hamiltonian.evaluate(closer.orbitals, state.electrons), key=by_energy
            )
        hamiltonian.cache_basis_values()
        state = converge(hamiltonian, state, tolerance)
        if state.residual < tolerance:
            return state
    raise MolscatterError(
        f"the SCF did not converge at multiplicity {state.multiplicity}, with DIIS, a level shift, "
        "second-order steps or other guesses; check the geometry, charge and spin"
    )
