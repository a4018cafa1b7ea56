"""Quasi-Newton descent for many molecules in step, so that each step is one call of the surface."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from molscatter.errors import MolscatterError
from molscatter.models.arrays import Floats
from molscatter.models.minima.chart import Chart
from molscatter.models.minima.springs import spring_model
from molscatter.models.minima.surface import BATCH_ATOMS, Point, Surface, evaluate
from molscatter.molecules.batches import batches_by_atoms
from molscatter.molecules.molecule import Molecule

MAX_STEPS = 500
MEMORY = 30  # steps
FIRST_STEP, LONGEST_STEP, SHORTEST_STEP = 0.3, 0.6, 1e-5  # Å, for the atom that moves most
NOISE = 1e-4  # kcal/mol, of an energy in single precision; it grows with the atoms
# The springs are set anew once an atom has drifted this far, in Å, in so many steps or more.
STALE = ((1.5, 0), (0.3, 30))


class Tolerance(NamedTuple):
    """A descent ends when both are met."""

    force: float
    """The largest on an atom, kcal/mol/Å."""
    fall: float
    """What the next step promises, kcal/mol."""


class Descent:
    """One molecule's way downhill: L-BFGS in a `Chart`, within a trust radius.

    Attributes:
        point: The lowest so far.
        fall: The fall in energy that the next step promises, kcal/mol.
        is_converged: Whether the tolerance is met.
    """

    def __init__(self, start: Point) -> None:
        self.point, self.fall, self.is_converged = start, np.inf, False
        self.steps, self.radius = 0, FIRST_STEP
        self._set_springs()

    def _set_springs(self) -> None:
        self.springs = spring_model(self.point.molecule)
        self._anchor = self.point.molecule.positions, self.steps
        self._history: deque[tuple[Floats, Floats, float]] = deque(maxlen=MEMORY)
        self._last: tuple[Floats, float] | None = None
        self._failures = 0

    def propose(self, gradient: Floats, tolerance: Tolerance) -> Floats:
        """The next step, from the gradient at `point`, both in the chart's coordinates."""
        if self._last:
            self._learn(*self._last, gradient)
        self._gradient, self._last = gradient, None
        step, amounts = -gradient, []
        for moved, change, curvature in reversed(self._history):
            amounts.append(moved @ step / curvature)
            step -= amounts[-1] * change
        for moved, change, curvature in self._history:
            step += (amounts.pop() - change @ step / curvature) * moved
        self.fall = -float(gradient @ step) / 2
        largest = np.sqrt((self.point.forces**2).sum(axis=1).max())
        self.is_converged = bool(largest < tolerance.force and self.fall < tolerance.fall)
        return step

    def _learn(self, moved: Floats, factor: float, gradient: Floats) -> None:
        change, expected = gradient - self._gradient, -factor * self._gradient
        found, assumed = moved @ change, moved @ expected
        if assumed <= 0:
            return
        if found < 0.2 * assumed:  # Powell's damping keeps the Hessian positive
            share = 0.8 * assumed / (assumed - found)
            change = share * change + (1 - share) * expected
        self._history.append((moved, change, float(moved @ change)))

    def judge(self, trial: Point | MolscatterError, moved: Floats, factor: float) -> None:
        """Goes to the end of a step, `factor` of the one proposed, unless that is higher."""
        self.steps += 1
        start = self.point.molecule.positions
        noise = NOISE * (10 + len(start))
        if isinstance(trial, MolscatterError) or trial.energy > self.point.energy + noise:
            went = self.radius if isinstance(trial, MolscatterError) else _farthest(trial, start)
            self.radius = min(went, self.radius) / 3
            self._failures += 1
            if self._failures == 2:  # as where an angle has straightened
                self._set_springs()
            return
        if factor < 1 and trial.energy < self.point.energy + self._gradient @ moved / 4 + noise:
            self.radius = min(2 * self.radius, LONGEST_STEP)
        self.point, self._last, self._failures = trial, (moved, factor), 0
        drift, age = _farthest(trial, self._anchor[0]), self.steps - self._anchor[1]
        if any(drift > far and age >= old for far, old in STALE):
            self._set_springs()

    @property
    def is_over(self) -> bool:
        """Whether it has converged, or never will."""
        return self.is_converged or self.steps >= MAX_STEPS or self.radius < SHORTEST_STEP


def descend(
    surface: Surface, molecules: Sequence[Molecule], tolerance: Tolerance
) -> list[Descent | MolscatterError]:
    """Each molecule's finished descent, or why the surface has no value at its start."""
    return [own for (own,) in race(surface, [[molecule] for molecule in molecules], tolerance)]


def race(
    surface: Surface, groups: Sequence[Sequence[Molecule]], tolerance: Tolerance
) -> list[list[Descent | MolscatterError]]:
    """`descend` for groups of conformers. One that cannot become its group's lowest is given up."""
    results = []
    for batch in batches_by_atoms(groups, BATCH_ATOMS, lambda g: sum(len(m.numbers) for m in g)):
        points = iter(evaluate(surface, [molecule for group in batch for molecule in group]))
        started = [[_started(next(points)) for _ in group] for group in batch]
        rivals = [[own for own in group if isinstance(own, Descent)] for group in started]
        running = {descent: group for group in rivals for descent in group}
        while running:
            running = {descent: running[descent] for descent in _step(surface, running, tolerance)}
        results += started
    return results


def _started(point: Point | MolscatterError) -> Descent | MolscatterError:
    return point if isinstance(point, MolscatterError) else Descent(point)


def _step(
    surface: Surface, rivals: dict[Descent, list[Descent]], tolerance: Tolerance
) -> list[Descent]:
    """Takes a step with each descent that goes on, and returns those."""
    descents = list(rivals)
    chart = Chart([d.springs for d in descents], [d.point.molecule.positions for d in descents])
    gradients = chart.gradients([descent.point.forces for descent in descents])
    steps = [
        d.propose(gradient, tolerance) for d, gradient in zip(descents, gradients, strict=True)
    ]
    moves = zip(*chart.moved(steps, np.array([d.radius for d in descents])), strict=True)
    going = {
        descent: move
        for descent, move in zip(descents, moves, strict=True)
        if not descent.is_over and not _is_beaten(descent, rivals[descent])
    }
    trials = [replace(d.point.molecule, positions=move[0]) for d, move in going.items()]
    for (descent, move), trial in zip(going.items(), evaluate(surface, trials), strict=True):
        descent.judge(trial, *move[1:])
    return list(going)


def _is_beaten(descent: Descent, rivals: Sequence[Descent]) -> bool:
    # Soft modes hide part of the fall that is to come, hence the factor and the margin.
    hope = descent.point.energy - 3 * descent.fall - 0.1
    return any(rival.point.energy < hope for rival in rivals)


def _farthest(point: Point, start: Floats) -> float:
    return float(np.sqrt(((point.molecule.positions - start) ** 2).sum(axis=1).max()))
