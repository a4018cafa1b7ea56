"""The lowest state of a molecule: at a stated spin, or over all spins."""

import logging

import numpy as np
from ase.data import ground_state_magnetic_moments
from ase.units import Hartree

from molscatter.chem.dft.convergence import TOLERANCE, by_energy, converge, stabilize
from molscatter.chem.dft.hamiltonian import Hamiltonian
from molscatter.chem.dft.kernels import Array
from molscatter.chem.dft.state import State, diagonalize
from molscatter.molecule import UNSTATED

log = logging.getLogger(__name__)

# A spin flip that costs more than this rules out higher spins and broken-symmetry singlets:
CLEAR_BY_LEVELS = 5.0 / Hartree  # judged by orbital energies
CLEAR_BY_ENERGY = 2.2 / Hartree  # judged by the energy of the flipped determinant
FRONTIER = 3
OTHER_GUESSES = ("huckel", "1e")
D_AND_F_BLOCKS = frozenset([*range(21, 30), *range(39, 48), *range(57, 80), *range(89, 112)])


def ground_state(hamiltonian: Hamiltonian, multiplicity: int) -> State:
    """The lowest state found, which the caller must check for convergence."""
    mole = hamiltonian.mole
    if multiplicity == UNSTATED and mole.natm == 1 and mole.charge == 0:
        multiplicity = int(ground_state_magnetic_moments[hamiltonian.numbers[0]]) + 1  # as observed
    has_metal = not D_AND_F_BLOCKS.isdisjoint(hamiltonian.numbers)
    unpaired = mole.spin if multiplicity == UNSTATED else multiplicity - 1
    beta = (mole.nelectron - unpaired) // 2
    electrons = (beta + unpaired, beta) if unpaired else (beta,)
    guess = hamiltonian.guess("minao")
    state = converge(hamiltonian, hamiltonian.evaluate(guess[[0] * len(electrons)], electrons))
    is_plain = len(electrons) == 1 and state.residual < TOLERANCE and not has_metal
    if is_plain and _flip(hamiltonian, state) is None:
        return state
    best = state = _settle(hamiltonian, state, has_metal)
    # A metal's energy may rise with one more flip and fall with the next.
    while multiplicity == UNSTATED and state.multiplicity <= best.multiplicity + 2 * has_metal:
        if (flipped := _flip(hamiltonian, state, always=has_metal)) is None:
            break
        state = _settle(hamiltonian, converge(hamiltonian, flipped), has_metal)
        best = min(best, state, key=by_energy)
    return best


def _settle(hamiltonian: Hamiltonian, state: State, has_rivals: bool) -> State:
    """A stable state of the same spin; from other guesses too, where one is not to be trusted."""
    found = [stabilize(hamiltonian, state)]
    if has_rivals or found[0].residual > TOLERANCE:
        for name in OTHER_GUESSES:
            log.info("another guess: %s", name)
            orbitals = hamiltonian.guess(name)[[0] * len(state.electrons)]
            start = hamiltonian.evaluate(orbitals, state.electrons)
            found.append(stabilize(hamiltonian, converge(hamiltonian, start)))
    return min(found, key=by_energy)


def _flip(hamiltonian: Hamiltonian, state: State, always: bool = False) -> State | None:
    """The cheapest determinant with one more spin up, unless it is clearly out of reach."""
    state = state.unrestricted()
    up, down = state.electrons
    if down == 0 or up == state.orbitals.shape[-1]:
        return None
    cost, orbitals = _cheapest_flip(hamiltonian, state)
    log.info("a spin flip costs %.2f eV by orbital energies", cost * Hartree)
    if cost > CLEAR_BY_LEVELS and not always:
        return None
    flipped = hamiltonian.evaluate(orbitals, (up + 1, down - 1))
    cost = flipped.energy - flipped.residual - state.energy
    log.info("and %.2f eV by total energies", cost * Hartree)
    return None if cost > CLEAR_BY_ENERGY and not always else flipped


def _cheapest_flip(hamiltonian: Hamiltonian, state: State) -> tuple[float, Array]:
    """Its cost by orbital energies, and its orbitals.

    With exact exchange, empty levels do not feel the hole that the electron leaves. Adding its
    attraction makes the cost mean the same for every functional, and picks a compact orbital
    over a diffuse one.
    """
    up, down = state.electrons
    holes = np.arange(max(0, down - FRONTIER), down)
    focks = state.fock[0] - hamiltonian.exact_exchange(state.orbitals[1][:, holes])
    empty = diagonalize(focks, state.orbitals[0][:, up:])
    costs = np.einsum("hb,hbc,hc->h", empty[..., 0], focks, empty[..., 0]) - state.levels[1, holes]
    cheapest = costs.argmin()
    orbitals = state.orbitals.copy()
    orbitals[0][:, up:] = empty[cheapest]
    orbitals[1][:, [holes[cheapest], down - 1]] = orbitals[1][:, [down - 1, holes[cheapest]]]
    return costs[cheapest], orbitals
