"""From a guess to a self-consistent state that is a minimum, by ever sturdier means."""

import logging
from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial
from operator import attrgetter

import numpy as np

from molscatter.chem.dft.fock import Array
from molscatter.chem.dft.hamiltonian import Hamiltonian
from molscatter.chem.dft.state import SMALLEST_GAP, State, diagonalize, rotation_gradient

log = logging.getLogger(__name__)
by_energy = attrgetter("energy")

TOLERANCE = 5e-7  # hartree still to gain
# The caps and thresholds below were set by judgement, in the ranges that SCF programs use.
CYCLES = 40
HISTORY = 10  # Fock matrices that DIIS combines
LEVEL_SHIFT = 0.25  # hartree
UNSTABLE = -1e-3  # a curvature nearer zero is a free rotation, as of the hole in an atom
CLEARLY_STABLE = 0.03  # hartree; above this curvature Davidson's method may stop early
DAVIDSON_STEPS = 40
DESCENTS = 8  # instabilities to follow, one after another


def converge(hamiltonian: Hamiltonian, start: State, tolerance: float = TOLERANCE) -> State:
    """The first converged state that is no higher than `start`, or else the lowest one seen."""
    lowest = start
    solvers = (
        partial(_diis, shift=0),
        partial(_diis, shift=LEVEL_SHIFT),
        partial(_second_order, tolerance=tolerance),
    )
    for solver in solvers:
        for state in solver(hamiltonian, lowest):
            log.info("  energy %.8f, residual %.1e", state.energy, state.residual)
            lowest = min(lowest, state, key=by_energy)
            if state.residual < tolerance:
                if state.energy < lowest.energy + 20 * TOLERANCE:
                    return state
                break
    return lowest


def stabilize(hamiltonian: Hamiltonian, state: State) -> State:
    """Follow directions of negative curvature downhill, breaking spin symmetry if that helps."""
    for _ in range(DESCENTS):
        saddle = state.unrestricted()
        curvature, direction = softest_mode(hamiltonian, saddle)
        if curvature > UNSTABLE:
            break
        steps = (saddle.rotated(angle * direction) for angle in (0.1, 0.3, 0.6, 1.0, 1.5))
        start = min((hamiltonian.evaluate(step, saddle.electrons) for step in steps), key=by_energy)
        lower = converge(hamiltonian, start, TOLERANCE / 10)
        if lower.energy > state.energy - 10 * TOLERANCE:
            break
        state = lower
    return state


def softest_mode(
    hamiltonian: Hamiltonian, state: State, suspects: Sequence[Array] = ()
) -> tuple[float, Array]:
    """The lowest eigenpair of the orbital Hessian, by Davidson's method on finite differences.

    Given `suspects`, it starts from those directions, and stops once they are clearly stable.
    """
    step = 1e-4
    gaps = np.maximum(state.gaps, SMALLEST_GAP)
    if not gaps.size:
        return np.inf, gaps

    def hessian_times(direction: Array) -> Array:
        orbitals = state.rotated(step * direction)
        fock = hamiltonian.energy_and_fock(orbitals, state.electrons)[1]
        return (rotation_gradient(orbitals, state.electrons, fock) - state.gradient) / step

    log.info("stability analysis")
    # A random start has a part in every symmetry, so it hides no mode.
    random = np.random.default_rng(0).normal(size=gaps.size) / (gaps - 0.8 * gaps.min()) ** 2
    trials = [*suspects] or [random]
    basis, images = np.empty((0, gaps.size)), np.empty((0, gaps.size))
    for _ in range(DAVIDSON_STEPS):
        for trial in trials:
            new = trial - basis.T @ (basis @ trial)
            basis = np.vstack([basis, new / np.linalg.norm(new)])
            images = np.vstack([images, hessian_times(basis[-1])])
        values, vectors = np.linalg.eigh((basis @ images.T + images @ basis.T) / 2)
        curvature, direction = values[0], vectors[:, 0] @ basis
        error = vectors[:, 0] @ images - curvature * direction
        trials = [error / np.maximum(gaps - curvature, SMALLEST_GAP)]
        fall = error @ trials[0]
        log.info("  curvature %.5f, may fall by %.5f", curvature, fall)
        is_clear = bool(suspects) and curvature - 3 * fall > CLEARLY_STABLE
        is_exact = len(basis) == gaps.size
        if is_clear or is_exact or np.linalg.norm(error) < max(2e-3, 0.05 * abs(curvature)):
            break
    return curvature, direction


def _diis(hamiltonian: Hamiltonian, state: State, shift: float) -> Iterator[State]:
    """Pulay's extrapolation. A level shift keeps the electrons in the orbitals that they hold."""
    log.info("DIIS, multiplicity %d, level shift %g", state.multiplicity, shift)
    overlap, orthogonalizer = hamiltonian.overlap, hamiltonian.orthogonalizer
    history: deque[tuple[Array, Array]] = deque(maxlen=HISTORY)
    for _ in range(CYCLES):
        yield state
        channels = zip(state.orbitals, state.electrons, strict=True)
        density = np.array([c[:, :n] @ c[:, :n].T for c, n in channels])
        commutator = orthogonalizer.T @ state.fock @ density @ overlap @ orthogonalizer
        history.append((state.fock, (commutator - commutator.transpose(0, 2, 1)).ravel()))
        focks, errors = map(np.array, zip(*history, strict=True))
        weights = np.linalg.lstsq((errors[-1] - errors[:-1]).T, errors[-1], rcond=1e-8)[0]
        fock = np.tensordot(np.append(weights, 1 - weights.sum()), focks, axes=1)
        fock -= shift * overlap @ density @ overlap
        state = hamiltonian.evaluate(diagonalize(fock, orthogonalizer), state.electrons)


def _second_order(hamiltonian: Hamiltonian, state: State, tolerance: float) -> Iterator[State]:
    log.info("second-order SCF")
    for _ in range(3):
        newton = hamiltonian.solver(state.orbitals, state.electrons).newton()
        newton.set(max_cycle=10, conv_tol=tolerance / 10, conv_tol_grad=np.sqrt(tolerance) / 10)
        newton.set(canonicalization=False).kernel(newton.mo_coeff, newton.mo_occ)
        orbitals = np.reshape(newton.mo_coeff, state.orbitals.shape)
        state = hamiltonian.evaluate(orbitals, state.electrons)
        yield state
