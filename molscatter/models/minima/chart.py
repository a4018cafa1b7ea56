"""Coordinates in which the model Hessians of a batch of molecules are the identity.

They are the springs' internal coordinates, each times the root of its stiffness. A straight step
in them turns a group about its bond, where a Cartesian step would stretch it. The batch is one
sparse system, so the cost lies in NumPy and SuperLU and grows with the atoms.
"""

from collections.abc import Sequence

import numpy as np

from molscatter.models.arrays import Floats
from molscatter.models.minima.coordinates import Measured, torsion
from molscatter.models.minima.springs import SpringModel

CORRECTIONS = 2  # of a step, towards the curved path
_NO_PERIOD = 1e30


class Chart:
    """Around the `positions` (atoms, 3) of some molecules. Lists have an entry for each.

    Attributes:
        give: The model Hessian's motion under a load, both (3 × all atoms,).
    """

    def __init__(self, models: Sequence[SpringModel], positions: Sequence[Floats]) -> None:
        from scipy.sparse import csr_array  # slow to import
        from scipy.sparse.linalg import splu

        self._positions = np.concatenate(positions)
        self._sizes = np.array([len(block) for block in positions])
        self._starts = self._sizes.cumsum() - self._sizes
        self._atoms, kinds = {}, []
        for kind in models[0]:
            owners = np.repeat(np.arange(len(models)), [len(model[kind].atoms) for model in models])
            atoms = np.concatenate([model[kind].atoms for model in models])
            self._atoms[kind] = atoms.T + self._starts[owners]
            kinds.append((kind, owners, np.concatenate([m[kind].stiffness for m in models]) ** 0.5))

        measured = self._measure(self._positions)
        rows, entries, columns = [], [], []
        for (kind, owners, weights), (values, derivatives) in zip(kinds, measured, strict=True):
            periods = weights * (2 * np.pi if kind is torsion else _NO_PERIOD)
            widths = np.full(len(owners), 3 * len(self._atoms[kind]))
            rows.append(np.tile([owners, weights, periods, widths], len(values)))
            entries.append((derivatives() * weights).transpose(0, 3, 1, 2).ravel())
            own_columns = 3 * self._atoms[kind].T[:, :, None] + np.arange(3)
            columns.append(np.tile(own_columns.ravel(), len(values)))
        owners, self._weights, self._periods, widths = np.concatenate(rows, axis=1)
        self._owners = owners.astype(np.intp)
        self._order = np.argsort(self._owners, kind="stable")
        self._ends = np.bincount(self._owners).cumsum()
        self._values = self._scaled(measured)
        self._jacobian = csr_array(
            (
                np.concatenate(entries),
                np.concatenate(columns),
                np.r_[0, widths.cumsum()].astype(int),
            ),
            shape=(len(owners), self._positions.size),
        )
        hessian = (self._jacobian.T @ self._jacobian).tocsc()
        symmetric = {"diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}
        self.give = splu(hessian, "MMD_AT_PLUS_A", **symmetric).solve

    def gradients(self, forces: Sequence[Floats]) -> list[Floats]:
        """The energy's gradients in these coordinates, from the forces (atoms, 3)."""
        return self._split(self._jacobian @ self.give(-np.concatenate(forces).ravel()))

    def moved(
        self, steps: Sequence[Floats], limits: Floats
    ) -> tuple[list[Floats], list[Floats], Floats]:
        """Follows steps in these coordinates, shortened so that no atom goes past its limit in Å.

        Returns:
            The new positions, the steps that lead to them, and the factors that shortened them.
        """
        wanted = np.empty(len(self._order))
        wanted[self._order] = np.concatenate(steps)
        shift = self._shift(wanted)
        longest = np.maximum.reduceat(np.linalg.norm(shift, axis=1), self._starts)
        factors = limits / np.maximum(longest, limits)
        shift *= factors.repeat(self._sizes)[:, None]
        wanted = self._jacobian @ shift.ravel()
        positions = self._positions + shift
        taken = self._step_to(positions)
        for _ in range(CORRECTIONS):
            corrected = positions + self._shift(wanted - taken)
            nearer = self._step_to(corrected)
            is_better = (
                np.bincount(self._owners, (wanted - nearer) ** 2 - (wanted - taken) ** 2) < 0
            )
            positions = np.where(is_better.repeat(self._sizes)[:, None], corrected, positions)
            taken = np.where(is_better[self._owners], nearer, taken)
        return np.split(positions, self._starts[1:]), self._split(taken), factors

    def _measure(self, positions: Floats) -> list[Measured]:
        axes = np.ascontiguousarray(positions.T)
        return [
            kind(axes.take(atoms, axis=1).swapaxes(0, 1)) for kind, atoms in self._atoms.items()
        ]

    def _scaled(self, measured: Sequence[Measured]) -> Floats:
        return self._weights * np.concatenate([values.ravel() for values, _ in measured])

    def _step_to(self, positions: Floats) -> Floats:
        step = self._scaled(self._measure(positions)) - self._values
        return step - self._periods * np.rint(step / self._periods)

    def _shift(self, step: Floats) -> Floats:
        """The Cartesian motion (atoms, 3) that comes nearest to a step, to first order."""
        return self.give(self._jacobian.T @ step).reshape(-1, 3)

    def _split(self, rows: Floats) -> list[Floats]:
        return np.split(rows[self._order], self._ends[:-1])
