"""An atom's novelty: its distance to the nearest training atom of its element and bonding."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from molscatter.models.arrays import Floats, Rows
from molscatter.models.solvers.distances import Points, farthest_points, nearest
from molscatter.models.uncertainty.bonding import Bonding
from molscatter.models.uncertainty.environments import Environments

# The limits are quantiles over held-out training molecules. These settings were chosen so that
# together they flag about 1% of ordinary molecules, on the training files of benchmarks/domain.py.
PAIRED_QUANTILE = 0.997
MARGINS = {100: 1.4, 300: 1.25, 1000: 1.1}  # by the number of groups: few show little of the tail
UNPAIRED_QUANTILE = 0.993
RARE = 0.015  # unpaired atoms in fewer of the molecules teach a model too little to be trusted
STRICT_LIMIT = 0.25  # for unpaired atoms then: only near copies of a training atom pass
LEAST_LIMIT = 0.1  # about what 1% in a bond's length amounts to
UNSEEN = 10.0  # the novelty of an atom whose type no training atom has

# A geometry from another method moves every hydrogen a little. Chosen on QM9 against UFF minima.
SHIFT_FLOOR = 0.08  # added to distances, before their logarithm
SHIFT_HYDROGENS = 8  # more of them add no evidence, since they are not independent
SHIFT_QUANTILE, LEAST_SHIFT = 0.995, 0.5

MAX_REFERENCES, MAX_OF_A_TYPE = 16_000, 1000
MAX_CALIBRATION_ATOMS = 100_000
GRID = 128  # references are whole steps of 1 / GRID, so choosing them involves no round-off

HYDROGEN, HEAVY, UNPAIRED = range(3)
"""The three limits. Apart, so that the variety of heavy atoms hides nothing in the others."""


@dataclass(frozen=True)
class Novelty:
    """Reference atoms that cover the training set, and the distances that count as novel.

    Attributes:
        types: (references,), sorted.
        references: (references, invariants), in steps of 1 / `GRID`.
        limits: (3,), for paired hydrogens, paired heavy atoms, and all other atoms.
        shift: (2,), the usual logarithm of a hydrogen's distance, and the limit of a molecule's
            excess over it.
    """

    types: NDArray[np.int64]
    references: NDArray[np.int16]
    limits: Floats
    shift: Floats

    @classmethod
    def fit(cls, atoms: Environments, groups: NDArray[Any]) -> "Novelty":
        """`groups` is (molecules,). Limits come from the distances to other groups' atoms."""
        bounds = np.iinfo(np.int16)
        steps = np.rint(atoms.invariants * GRID).clip(bounds.min, bounds.max).astype(np.int16)
        chosen = _choose_references(atoms.types, steps)
        unscaled = cls(atoms.types[chosen], steps[chosen], limits=np.ones(3), shift=np.ones(2))

        owners = np.repeat(np.arange(len(atoms.sizes)), atoms.sizes)
        families = np.unique(groups, return_inverse=True)[1][owners]
        draws = np.random.default_rng(0).random(len(atoms.sizes))
        sampled = draws < MAX_CALIBRATION_ATOMS / len(owners)
        distances = np.full(len(owners), np.inf)
        for type_, span in unscaled._spans.items():
            rows = np.flatnonzero((atoms.types == type_) & sampled[owners])
            distances[rows] = nearest(
                atoms.invariants[rows],
                unscaled._points[span],
                families=(families[rows], families[chosen[span]]),
            )

        farthest = np.zeros((len(atoms.sizes), 3))
        known = np.isfinite(distances)  # no limit would let the others pass
        np.maximum.at(farthest, (owners[known], _limit_of(atoms)[known]), distances[known])
        margin = float(np.interp(families.max() + 1, list(MARGINS), list(MARGINS.values())))

        hydrogens = distances[known & (_limit_of(atoms) == HYDROGEN)]
        usual = np.log(SHIFT_FLOOR + (np.median(hydrogens) if len(hydrogens) else 0))
        excess = np.quantile(_excess(atoms, distances, usual)[sampled], SHIFT_QUANTILE)
        return replace(
            unscaled,
            limits=_limits(farthest[sampled], margin),
            shift=np.array([usual, max(margin / min(MARGINS.values()) * excess, LEAST_SHIFT)]),
        )

    def __call__(self, atoms: Environments) -> Floats:
        """(atoms,). Above 1, an atom is unfamiliar."""
        novelty, limits = np.full(len(atoms.types), UNSEEN), self.limits[_limit_of(atoms)]
        for type_ in self._spans.keys() & set(atoms.types.tolist()):
            rows = np.flatnonzero(atoms.types == type_)
            distances = nearest(atoms.invariants[rows], self._points[self._spans[type_]])
            novelty[rows] = distances / limits[rows]
        return novelty

    def of_shift(self, atoms: Environments, novelty: Floats) -> Floats:
        """(molecules,), from the atoms' novelty. Above 1, the hydrogens are all somewhat off."""
        usual, limit = self.shift
        return _excess(atoms, novelty * self.limits[HYDROGEN], usual) / limit

    @cached_property
    def _points(self) -> Points:
        """The references, with their squared norms as a last column."""
        points = self.references.astype(np.float32) / GRID
        return np.column_stack([points, np.square(points).sum(axis=1)])

    @cached_property
    def _spans(self) -> dict[int, slice]:
        types, starts, counts = np.unique(self.types, return_index=True, return_counts=True)
        return dict(zip(types.tolist(), map(slice, starts, starts + counts), strict=True))


def _excess(atoms: Environments, distances: Floats, usual: float) -> Floats:
    """(molecules,): by how much the logarithms of the hydrogens' distances exceed the usual."""
    counted = (_limit_of(atoms) == HYDROGEN) & np.isfinite(distances)
    logs = np.where(counted, np.log(distances + SHIFT_FLOOR) - usual, 0)
    counts = np.add.reduceat(counted, atoms.starts)
    means = np.add.reduceat(logs, atoms.starts) / np.maximum(counts, 1)
    return means * np.sqrt(np.minimum(counts, SHIFT_HYDROGENS))


def _limits(farthest: Floats, margin: float) -> Floats:
    """From each held-out molecule's largest distance under each limit, (molecules, 3)."""
    limits = margin * np.quantile(farthest, PAIRED_QUANTILE, axis=0)
    limits[UNPAIRED] = STRICT_LIMIT
    if np.mean(farthest[:, UNPAIRED] > 0) > RARE:
        usual = np.quantile(farthest[:, UNPAIRED], UNPAIRED_QUANTILE)
        limits[UNPAIRED] = max(limits[UNPAIRED], usual)
    return np.maximum(limits, LEAST_LIMIT)


def _limit_of(atoms: Environments) -> Rows:
    paired = np.where(atoms.numbers == 1, HYDROGEN, HEAVY)
    return np.where(atoms.bonding == Bonding.PAIRED, paired, UNPAIRED)


def _choose_references(types: NDArray[np.int64], steps: NDArray[np.int16]) -> Rows:
    """Sorted by type. What a rare type does not need of the budget goes to the common ones."""
    distinct, counts = np.unique(types, return_counts=True)
    chosen, budget = {}, MAX_REFERENCES
    for done, type_ in enumerate(distinct[np.argsort(counts, kind="stable")]):
        rows = np.flatnonzero(types == type_)
        share = min(budget // (len(distinct) - done), MAX_OF_A_TYPE)
        if len(rows) > share:
            rows = rows[farthest_points(steps[rows].astype(np.float32), share)]
        chosen[type_] = rows
        budget -= len(rows)
    return np.concatenate([chosen[type_] for type_ in distinct])
