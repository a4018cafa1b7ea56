"""Tight minima that are no saddle points."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from molscatter.chem.methods.saddles import MAX_SADDLES, WORTH_IT, SaddleTest
from molscatter.errors import MolscatterError
from molscatter.models.arrays import Floats
from molscatter.models.minima.chart import Chart
from molscatter.models.minima.descent import Descent, Tolerance, descend
from molscatter.models.minima.surface import Point, Surface, evaluate
from molscatter.molecules.molecule import Molecule

TIGHT = Tolerance(force=0.02, fall=2e-5)  # 1 meV/Å


class End(NamedTuple):
    """Where a relaxation ended, and why that is no minimum, if it is none."""

    point: Point
    fault: str = ""


def true_minima(surface: Surface, molecules: Sequence[Molecule]) -> list[End | MolscatterError]:
    """The nearest minimum of each molecule in a batch, or why the surface has no value for it."""
    ends: dict[int, End | MolscatterError] = {}
    starts = dict(enumerate(molecules))
    for _ in range(MAX_SADDLES):
        stationary = {}
        for row, found in zip(starts, descend(surface, list(starts.values()), TIGHT), strict=True):
            saddle = ends.get(row)
            if isinstance(found, MolscatterError):
                ends.setdefault(row, found)
            elif isinstance(saddle, End) and found.point.energy > saddle.point.energy - WORTH_IT:
                ends[row] = End(saddle.point)
            elif found.is_converged:
                ends[row], stationary[row] = End(found.point), found
            else:
                ends[row] = End(found.point, "the geometry did not converge")
        starts = {}
        for row, lower in _ways_down(surface, stationary).items():
            point = stationary[row].point
            ends[row] = End(point, "the geometry is a saddle point, and no minimum was found")
            starts[row] = replace(point.molecule, positions=lower)
    return [ends[row] for row in range(len(molecules))]


def _ways_down(surface: Surface, descents: dict[int, Descent]) -> dict[int, Floats]:
    """Positions from which to go on, for those that ended at a saddle point."""
    tests = {}
    for row, descent in descents.items():
        positions = descent.point.molecule.positions
        give = Chart([descent.springs], [positions]).give
        tests[row] = SaddleTest(positions, descent.point.forces, give)
    while rows := [row for row, test in tests.items() if not test.is_done]:
        probes = [replace(descents[row].point.molecule, positions=tests[row].probe) for row in rows]
        for row, point in zip(rows, evaluate(surface, probes), strict=True):
            if isinstance(point, MolscatterError):
                del tests[row]
            else:
                tests[row].tell(point.forces)
    return {row: test.way_down for row, test in tests.items() if test.way_down is not None}
