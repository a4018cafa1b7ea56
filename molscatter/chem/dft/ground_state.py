"""The lowest state of a molecule: at a stated spin, or over all spins."""

import logging
from typing import NamedTuple

import numpy as np

from molscatter.chem.dft.convergence import (
    TOLERANCE,
    UNSTABLE,
    by_energy,
    converge,
    softest_mode,
    stabilize,
)
from molscatter.chem.dft.fock import Array
from molscatter.chem.dft.hamiltonian import Grid, Hamiltonian
from molscatter.chem.dft.state import State, diagonalize
from molscatter.chem.methods.spin import atomic_multiplicity
from molscatter.molecules.molecule import UNSTATED
from molscatter.molecules.units import EV_PER_HARTREE

log = logging.getLogger(__name__)

# Costs of a spin flip by orbital energies, which hardly depend on the functional.
CHEAP_FLIP = 2.5 / EV_PER_HARTREE  # a higher spin takes over below about 1 eV, as in carbenes
SUSPECT_FLIP = 5.0 / EV_PER_HARTREE  # stretched H2 and N2 break their spin symmetry below 4.5 eV
WITHIN_REACH = 1.5 / EV_PER_HARTREE  # no instability brings down a state that lies higher than this
UNPAIRED = 0.1  # electrons in a natural orbital that would be empty if all pairs held
FRONTIER = 3  # the highest occupied orbitals that a flip may leave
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
        multiplicity = atomic_multiplicity(hamiltonian.numbers[0])
    has_metal = not D_AND_F_BLOCKS.isdisjoint(hamiltonian.numbers)
    unpaired = mole.spin if multiplicity == UNSTATED else multiplicity - 1
    down = (mole.nelectron - unpaired) // 2
    electrons = (down + unpaired, down) if unpaired else (down,)
    state = _from_guess(hamiltonian, "minao", electrons)
    if not (unpaired or has_metal) and _is_plain_closed_shell(hamiltonian, state):
        return state

    state = converge(hamiltonian, hamiltonian.regrid(state, Grid.SEARCH))
    best = state = _stable_state(hamiltonian, state, try_other_guesses=has_metal)
    # A metal's spins lie close, and its energy may rise with one flip and fall with the next.
    overshoot = 2 if has_metal else 0
    while multiplicity == UNSTATED and state.multiplicity <= best.multiplicity + overshoot:
        start = _higher_spin(hamiltonian, state, max_cost=np.inf if has_metal else CHEAP_FLIP)
        if start is None:
            break
        state = converge(hamiltonian, start)
        if has_metal or state.energy < best.energy + WITHIN_REACH:
            state = _stable_state(hamiltonian, state, try_other_guesses=has_metal)
        best = min(best, state, key=by_energy)
    return best


def _from_guess(hamiltonian: Hamiltonian, name: str, electrons: tuple[int, ...]) -> State:
    log.info("guess: %s", name)
    orbitals = np.array([hamiltonian.guess(name)] * len(electrons))
    return converge(hamiltonian, hamiltonian.evaluate(orbitals, electrons))


def _stable_state(hamiltonian: Hamiltonian, state: State, try_other_guesses: bool) -> State:
    """A stable state of the same spin; from other guesses too, where one is not to be trusted."""
    found = [stabilize(hamiltonian, state)]
    if try_other_guesses or found[0].residual > TOLERANCE:
        for name in OTHER_GUESSES:
            found.append(stabilize(hamiltonian, _from_guess(hamiltonian, name, state.electrons)))
    return min(found, key=by_energy)


def _is_plain_closed_shell(hamiltonian: Hamiltonian, state: State) -> bool:
    """Whether it is converged, no flip is cheap, and none leads down to a broken symmetry."""
    flips = [flip for flip in _flips(hamiltonian, state) if flip.cost < SUSPECT_FLIP]
    if state.residual > TOLERANCE or (flips and flips[0].cost < CHEAP_FLIP):
        return False
    if not flips:
        return True
    empty = state.orbitals[0][:, state.electrons[0] :]
    suspects = []
    for flip in flips:
        angles = np.zeros((empty.shape[1], state.electrons[0]))
        angles[:, flip.hole] = empty.T @ hamiltonian.overlap @ flip.empty[:, 0]
        suspects.append(np.ravel([angles, -angles]))
    return softest_mode(hamiltonian, state.unrestricted(), suspects)[0] > UNSTABLE


def _flips(hamiltonian: Hamiltonian, state: State) -> list[Flip]:
    """Those out of the highest orbitals, cheapest first.

    With exact exchange, empty levels do not feel the hole that the electron leaves. Adding its
    attraction makes a cost mean the same for every functional, and picks a compact orbital over
    a diffuse one.
    """
    up, down = state.electrons[0], state.electrons[-1]
    if down == 0 or up == state.orbitals.shape[-1]:
        return []
    holes = np.arange(max(0, down - FRONTIER), down)
    focks = state.fock[0] - hamiltonian.hole_potentials(state.orbitals[-1][:, holes])
    empty = diagonalize(focks, state.orbitals[0][:, up:])
    costs = (
        np.einsum("hb,hbc,hc->h", empty[..., 0], focks, empty[..., 0])
        - state.orbital_energies[-1, holes]
    )
    log.info("a spin flip costs %.2f eV by orbital energies", costs.min() * EV_PER_HARTREE)
    return [Flip(costs[i], holes[i], empty[i]) for i in np.argsort(costs)]


def _higher_spin(hamiltonian: Hamiltonian, state: State, max_cost: float) -> State | None:
    """A start with one more spin up, unless that would cost more than `max_cost`."""
    both = state.unrestricted()
    up, down = both.electrons
    orbitals = both.orbitals.copy()
    occupied = np.hstack([orbitals[0][:, :up], orbitals[1][:, :down]])
    inner = hamiltonian.orthogonalizer.T @ hamiltonian.overlap @ occupied
    natural, amplitudes, _ = np.linalg.svd(inner)
    if np.any(amplitudes[up:] ** 2 > UNPAIRED):
        # A pair has come apart. Aligning its spins costs little, whatever the orbital energies say.
        orbitals[:] = hamiltonian.orthogonalizer @ natural
    else:
        flips = _flips(hamiltonian, state)
        if not flips or flips[0].cost >= max_cost:
            return None
        orbitals[0][:, up:] = flips[0].empty
        orbitals[1][:, [flips[0].hole, down - 1]] = orbitals[1][:, [down - 1, flips[0].hole]]
    return hamiltonian.evaluate(orbitals, (up + 1, down - 1))
