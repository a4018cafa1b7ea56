"""Whether a molecule is in a model's domain, atom by atom, and its 90% interval."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import ceil, inf
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from molscatter.errors import MolscatterError
from molscatter.models.arrays import Floats, Rows
from molscatter.models.uncertainty.contrast import Contrast
from molscatter.models.uncertainty.environments import Environments
from molscatter.models.uncertainty.measures import MEASURES, Arrays, ByAtom, ByMolecule, Measure
from molscatter.models.uncertainty.novelty import Novelty
from molscatter.models.uncertainty.variance import Variance
from molscatter.molecules.geometry import Structure
from molscatter.molecules.spool import selected

LEVEL = 0.9
TOLERANCE = 0.03  # coverage falls short by this much no more often than it is over by as much
PREFIX = "uncertainty."
MOST_ATOMS = 2_000_000  # that stand for the domain; fitting takes about 500 bytes for each

# A Gaussian process would have the exponent 1/2. The prior keeps it near there until the residuals
# outweigh it, and the bounds keep a stranger molecule's interval wider.
PRIOR_EXPONENT, PRIOR_WEIGHT = 0.5, 50
EXPONENTS = 0.25, 1.0

# With many training molecules, the variance hardly grows with the size, but the error does.
GROWTH_PRIOR_WEIGHT = 20  # towards no growth; 100 molecules of 5 to 40 atoms weigh as much
GROWTHS = 0.0, 1.0


@dataclass(frozen=True)
class Doubt:
    """How far to trust the predictions for some molecules.

    Attributes:
        half_width: (molecules,), of the 90% interval, in the target's unit. It is infinite if the
            model had too few held-out errors to tell.
        novelty: (molecules,). Above 1, a molecule is unfamiliar: some atom is, or else its
            geometry seems to come from another method than the training set's.
        atom_novelty: For each molecule, (atoms,) in its own order. Above 1, an atom is unfamiliar.
    """

    half_width: Floats
    novelty: Floats
    atom_novelty: list[Floats]


@dataclass(frozen=True)
class Uncertainty:
    """Normalised conformal prediction: `width` × variance^`exponent` × atoms^`growth`."""

    measure: Measure
    exponent: float
    width: float
    growth: float = 0.0

    @classmethod
    def fit(
        cls,
        structures: Sequence[Structure],
        *,
        groups: NDArray[Any],
        residuals: Floats,
    ) -> "Uncertainty":
        """Learn the domain from the geometries, and the interval from the residuals.

        Args:
            structures: The training molecules.
            groups: (molecules,). Geometries of one group are held out together.
            residuals: (molecules,), errors made without the molecule's group, in the target's
                unit; NaN where there is none.
        """
        rows = _sample(structures, residuals)
        groups, residuals = groups[rows], residuals[rows]
        batches = list(Environments.in_batches(selected(structures, rows)))
        novelty = Novelty.fit(Environments.joined(batches), groups)
        variance, held_out = Variance.fit(batches, groups)
        known = ~np.isnan(residuals)
        sizes = np.concatenate([batch.sizes for batch in batches])
        found = _calibrate(np.abs(residuals[known]), variances=held_out[known], sizes=sizes[known])
        return cls(ByAtom(novelty=novelty, variance=variance), **found)

    def contrasted(self, *, own: Sequence[Structure], built: Sequence[Structure]) -> "Uncertainty":
        """A copy of one that was just fitted, which also flags force-field geometries.

        Args:
            own: The training molecules.
            built: Such molecules again, at a force field's minima.
        """
        measure = cast(ByAtom, self.measure)
        contrast = Contrast.fit(own=own, built=built, frequencies=measure.variance.frequencies)
        return replace(self, measure=replace(measure, contrast=contrast))

    def assess(self, structures: Sequence[Structure]) -> Doubt:
        """The structures must have passed `check_geometry`."""
        if not len(structures):
            return Doubt(half_width=np.empty(0), novelty=np.empty(0), atom_novelty=[])
        variance, novelty, atom_novelty = self.measure(structures)
        sizes = np.array([len(structure.numbers) for structure in structures])
        return Doubt(
            half_width=self.width * variance**self.exponent * sizes**self.growth,
            novelty=novelty,
            atom_novelty=np.split(atom_novelty, sizes.cumsum()[:-1]),
        )

    def header(self) -> dict[str, Any]:
        """The entries that it adds to a model file's JSON header."""
        width = None if self.width == inf else self.width  # JSON has no infinity
        fields = {"version": self.measure.version, "exponent": self.exponent, "width": width}
        return {"uncertainty": fields | {"growth": self.growth}}

    def arrays(self) -> dict[str, NDArray[Any]]:
        """The arrays that it adds to a model file."""
        return {PREFIX + name: array for name, array in self.measure.arrays().items()}

    @classmethod
    def restore(cls, header: Mapping[str, Any], arrays: Arrays) -> "Uncertainty":
        """From a model file's whole header and arrays, of this release or an earlier one."""
        if "uncertainty" in header:
            fields, prefix = header["uncertainty"], PREFIX
        else:
            fields, prefix = header["interval"] | {"version": ByMolecule.version}, "sketch."
        if fields["version"] not in MEASURES:
            raise MolscatterError(
                f"the model's uncertainty has version {fields['version']}, and this molscatter "
                f"reads up to {max(MEASURES)}; upgrade molscatter"
            )
        own = {name.removeprefix(prefix): array for name, array in arrays.items()}
        return cls(
            MEASURES[fields["version"]].restore(own),
            exponent=float(fields["exponent"]),
            width=inf if fields["width"] is None else float(fields["width"]),
            growth=float(fields.get("growth", 0)),  # format 1 has none
        )


def _sample(structures: Sequence[Structure], residuals: Floats) -> Rows:
    """All the rows; or random ones with `MOST_ATOMS`, those that have a residual first."""
    sizes = np.array([len(structure.numbers) for structure in structures])
    order = np.lexsort([np.random.default_rng(0).random(len(sizes)), np.isnan(residuals)])
    return np.sort(order[sizes[order].cumsum() <= MOST_ATOMS])


def _calibrate(errors: Floats, *, variances: Floats, sizes: Rows) -> dict[str, float]:
    """The powers that follow the errors best, and the width that covers `LEVEL` of new ones."""
    from scipy.special import betainc  # slow to import, and predictions do without it

    rank = ceil(LEVEL * (len(errors) + 1))
    if rank > len(errors):  # even the largest of so few is exceeded too often
        return {"exponent": PRIOR_EXPONENT, "width": inf}
    # A rank's coverage has a beta distribution, whose long tail is on the low side.
    low, high = betainc(rank, len(errors) + 1 - rank, [LEVEL - TOLERANCE, LEVEL + TOLERANCE])
    if low > 1 - high:
        rank = min(rank + 1, len(errors))
    floored = errors + 1e-3 * errors.mean() + np.finfo(float).tiny  # an error may be 0
    exponent = float(np.clip(_power(floored, variances, PRIOR_EXPONENT, PRIOR_WEIGHT), *EXPONENTS))
    scales = variances**exponent
    growth = float(np.clip(_power(floored / scales, sizes, 0, GROWTH_PRIOR_WEIGHT), *GROWTHS))
    width = float(np.sort(errors / (scales * sizes**growth))[rank - 1])
    return {"exponent": exponent, "growth": growth, "width": width}


def _power(errors: Floats, causes: NDArray[Any], prior: float, weight: float) -> float:
    """The slope of one logarithm against the other, drawn towards `prior`."""
    logs = np.log(causes) - np.log(causes).mean()
    return float((logs @ np.log(errors) + weight * prior) / (logs @ logs + weight))
