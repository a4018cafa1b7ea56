"""The lowest state of a molecule: at a stated spin, or over all spins."""

import logging
from typing import NamedTuple

import numpy as np
from ase.data import ground_state_magnetic_moments
from ase.units import Hartree

from molscatter.chem.dft.convergence import (
    TOLERANCE,
    UNSTABLE,
    by_energy,
    converge,
    softest_mode,
    stabilize,
)
from molscatter.chem.dft.hamiltonian import Grid, Hamiltonian
from molscatter.chem.dft.kernels import Array
from molscatter.chem.dft.state import State, diagonalize
from molscatter.molecule import UNSTATED

log = logging.getLogger(__name__)

# What the cheapest spin flip must cost, by orbital energies, to rule out:
NO_BROKEN_SYMMETRY = 7.0 / Hartree  # stretched N2 breaks at 6.4 eV, H2 at 6.0
NO_HIGHER_SPIN = 5.5 / Hartree  # triplet O2 shows 2.4 eV, and Ne²⁺ 3.9
OUT_OF_REACH = 1.5 / Hartree  # the same, by the estimated total energy after the flip
FRONTIER = 3
OTHER_GUESSES = ("huckel", "1e")
D_AND_F_BLOCKS = frozenset([*range(21, 30), *range(39, 48), *range(57, 80), *range(89, 112)])


class Flip(NamedTuple):
    """One spin-down electron moved to the best empty spin-up orbital."""

    cost: float
    hole: int
    empty: Array
    """The empty spin-up orbitals, that one first."""


def ground_state(hamiltonian: Hamiltonian, multiplicity: int) -> State:
    """The lowest state found, which the caller must check for convergence."""
    mole = hamiltonian.mole
    if multiplicity == UNSTATED and mole.natm == 1 and mole.charge == 0:
        multiplicity = int(ground_state_magnetic_moments[hamiltonian.numbers[0]]) + 1  # as observed
    has_metal = not D_AND_F_BLOCKS.isdisjoint(hamiltonian.numbers)
    unpaired = mole.spin if multiplicity == UNSTATED else multiplicity - 1
    down = (mole.nelectron - unpaired) // 2
    state = _from_guess(hamiltonian, "minao", (down + unpaired, down) if unpaired else (down,))
    flips = _flips(hamiltonian, state)

    def higher_spin(state: State, flips: list[Flip]) -> State | None:
        """A start at the next multiplicity, where that could be the ground state."""
        if multiplicity != UNSTATED or not flips:
            return None
        if not has_metal and flips[0].cost > NO_HIGHER_SPIN:
            return None
        flipped = _apply(hamiltonian, state, flips[0])
        in_reach = flipped.energy - flipped.residual / 2 < state.energy + OUT_OF_REACH
        return flipped if has_metal or in_reach else None

    is_plain = not (unpaired or has_metal) and _is_plain_closed_shell(hamiltonian, state, flips)
    if is_plain and not higher_spin(state, flips):
        return state

    state = converge(hamiltonian, hamiltonian.regrid(state, Grid.SEARCH))
    best = state = state if is_plain else _settle(hamiltonian, state, has_metal)
    # A metal's energy may rise with one more flip and fall with the next.
    while state.multiplicity <= best.multiplicity + 2 * has_metal:
        if not (flipped := higher_spin(state, _flips(hamiltonian, state))):
            break
        state = converge(hamiltonian, flipped)
        if has_metal or state.energy < best.energy + OUT_OF_REACH:
            state = _settle(hamiltonian, state, has_metal)
        best = min(best, state, key=by_energy)
    return best


def _from_guess(hamiltonian: Hamiltonian, name: str, electrons: tuple[int, ...]) -> State:
    log.info("guess: %s", name)
    orbitals = np.array([hamiltonian.guess(name)] * len(electrons))
    return converge(hamiltonian, hamiltonian.evaluate(orbitals, electrons))


def _settle(hamiltonian: Hamiltonian, state: State, has_rivals: bool) -> State:
    """A stable state of the same spin; from other guesses too, where one is not to be trusted."""
    found = [stabilize(hamiltonian, state)]
    if has_rivals or found[0].residual > TOLERANCE:
        for name in OTHER_GUESSES:
            found.append(stabilize(hamiltonian, _from_guess(hamiltonian, name, state.electrons)))
    return min(found, key=by_energy)


def _is_plain_closed_shell(hamiltonian: Hamiltonian, state: State, flips: list[Flip]) -> bool:
    """Whether it is converged, and no cheap flip leads downhill to a broken-symmetry singlet."""
    if state.residual > TOLERANCE:
        return False
    if not (cheap := [flip for flip in flips if flip.cost < NO_BROKEN_SYMMETRY]):
        return True
    empty = state.orbitals[0][:, state.electrons[0] :]
    angles = np.zeros((empty.shape[1], state.electrons[0]))
    for flip in cheap:
        angles[:, flip.hole] = empty.T @ hamiltonian.overlap @ flip.empty[:, 0]
    apart = np.ravel([angles, -angles])
    return softest_mode(hamiltonian, state.unrestricted(), apart)[0] > UNSTABLE


def _flips(hamiltonian: Hamiltonian, state: State) -> list[Flip]:
    """Those out of the highest orbitals, cheapest first.

    With exact exchange, empty levels do not feel the hole that the electron leaves. Adding its
    attraction picks a compact orbital over a diffuse one, and keeps the wide gaps of
    range-separated functionals from hiding a cheap flip.
    """
    up, down = state.electrons[0], state.electrons[-1]
    if down == 0 or up == state.orbitals.shape[-1]:
        return []
    holes = np.arange(max(0, down - FRONTIER), down)
    focks = state.fock[0] - hamiltonian.exact_exchange(state.orbitals[-1][:, holes])
    empty = diagonalize(focks, state.orbitals[0][:, up:])
    costs = np.einsum("hb,hbc,hc->h", empty[..., 0], focks, empty[..., 0]) - state.levels[-1, holes]
    log.info("a spin flip costs %.2f eV by orbital energies", costs.min() * Hartree)
    return [Flip(costs[i], holes[i], empty[i]) for i in np.argsort(costs)]


def _apply(hamiltonian: Hamiltonian, state: State, flip: Flip) -> State:
    both = state.unrestricted()
    (up, down), orbitals = both.electrons, both.orbitals.copy()
    orbitals[0][:, up:] = flip.empty
    orbitals[1][:, [flip.hole, down - 1]] = orbitals[1][:, [down - 1, flip.hole]]
    return hamiltonian.evaluate(orbitals, (up + 1, down - 1))
