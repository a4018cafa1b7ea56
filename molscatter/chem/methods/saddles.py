"""Telling a saddle point from a minimum with a few gradients, and leaving it. Lengths are in Å.

An optimizer keeps the symmetry of its start, so planar ammonia or eclipsed ethane would stop at a
saddle point. Each stationary point is therefore tested for negative curvature, and left along it.
"""

from collections.abc import Callable

import numpy as np

from molscatter.molecules.motions import Array, rigid_motions

MAX_SADDLES = 10
# Each costs one gradient. These found every saddle among 55 small molecules with GFN2-xTB.
FEWEST_PROBES, MOST_PROBES = 5, 16
PROBE = 0.016  # long enough that noise does not swamp the change of the gradient
PUSH = 0.2  # for the atom that moves most, off a saddle point
WORTH_IT = 0.01  # kcal/mol; a smaller fall is a free rotor's, or noise


class SaddleTest:
    """Lanczos' method, on differences of forces: `tell` it those at `probe` until it `is_done`.

    Measured against a model Hessian, curvatures cluster near 1, so a few steps single out one that
    is negative.

    Args:
        positions: (atoms, 3), of a stationary point.
        forces: Those at it, in any unit.
        give: The motion of the model Hessian under a load, both (3 × atoms,).

    Attributes:
        probe: The positions whose forces it needs next.
        way_down: Positions a little way down from a saddle point; None at a minimum.
    """

    def __init__(self, positions: Array, forces: Array, give: Callable[[Array], Array]) -> None:
        self._positions, self._forces, self._give = positions, forces, give
        self._rigid = rigid_motions(positions)
        self._most_probes = min(positions.size - self._rigid.shape[1], MOST_PROBES)
        # Rows: each probe's motion, the model's load for it, and the true one.
        self._motions = self._loads = self._images = np.empty((0, positions.size))
        self.way_down: Array | None = None
        self.is_done = len(positions) <= 2
        if not self.is_done:
            # A random load has a part in every symmetry, and mostly moves bends and torsions.
            self._aim(*self._new_part(np.random.default_rng(0).normal(size=positions.size)))

    def tell(self, forces: Array) -> None:
        """Takes the forces at `probe`."""
        image = self._internal((self._forces - forces).ravel()) / self._length
        self._images = np.vstack([self._images, image])
        projected = self._motions @ self._images.T
        curvatures, vectors = np.linalg.eigh(projected + projected.T)
        lowest, weights, probes = curvatures[0] / 2, vectors[:, 0], len(curvatures)
        motion, load = self._new_part(weights @ self._images)
        residual = np.sqrt(abs(motion @ load))
        is_clear = abs(lowest) > 2 * residual and (probes >= FEWEST_PROBES or lowest < 0)
        self.is_done = bool(is_clear or probes >= self._most_probes or residual < 1e-8)
        if not self.is_done:
            self._aim(motion, load)
        elif lowest < 0:
            direction = (weights @ self._motions).reshape(-1, 3)
            longest = np.linalg.norm(direction, axis=1).max()
            self.way_down = self._positions + PUSH * direction / longest

    def _internal(self, vector: Array) -> Array:
        return vector - self._rigid @ (vector @ self._rigid)

    def _new_part(self, load: Array) -> tuple[Array, Array]:
        """The part of a load that no probe has covered, after the motion that it gives."""
        load = self._internal(load)
        for _ in range(2):  # once leaves round-off where little is new
            load = load - (self._motions @ load) @ self._loads
        return self._internal(self._give(load)), load

    def _aim(self, motion: Array, load: Array) -> None:
        size = np.sqrt(motion @ load)
        self._motions = np.vstack([self._motions, motion / size])
        self._loads = np.vstack([self._loads, load / size])
        self._length = PROBE / np.linalg.norm(self._motions[-1])
        self.probe = self._positions + self._length * self._motions[-1].reshape(-1, 3)
