"""Gaussian-process regression on the read-outs, in a metric that it learns."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from molscatter.errors import MolscatterError
from molscatter.features.readouts import Readouts
from molscatter.models.arrays import Floats, Mask, Rows, least_squares
from molscatter.models.atomwise.kernel.embedding import Embedding, FieldEmbedding
from molscatter.models.atomwise.kernel.gaussian_process import solve
from molscatter.models.atomwise.kernel.metric import learn_metric
from molscatter.models.atomwise.kernel.screening import screen
from molscatter.models.atomwise.kernel.space import KERNEL
from molscatter.models.atomwise.kernel.split import MIN_TO_LEARN, Split
from molscatter.models.atomwise.kind import AtomwiseKind
from molscatter.models.atomwise.regressor import (
    AtomwiseRegressor,
    Molecules,
    checked_forces,
    read_sample,
)
from molscatter.models.regressor import Outcome, RandomState, seed_of
from molscatter.models.solvers.descent import Schedule
from molscatter.models.solvers.finite_differences import CentralDifferences
from molscatter.models.solvers.outliers import SUSPECT, WRONG_IN_FITTED_MODEL, find_outliers
from molscatter.models.solvers.threads import Threads, reproducible_threads
from molscatter.molecules.geometry import Structure, count_atoms
from molscatter.molecules.spool import selected
from molscatter.scattering.devices import best_device

MOLECULES_PER_STEP = 10  # a small set gets fewer steps, or the metric would overfit it


class Kernel(AtomwiseRegressor):
    """k(A, B) = Σ_elements g Σ_{a∈A, b∈B} 1/(1 + |x_a − x_b|²), on learned invariants x.

    The invariants, the gains g and the noise minimise the leave-one-out error in small batches of
    similar molecules. One exact solve on all the data follows. Forces enter it as a sample of
    central differences.

    Args:
        readouts: The fields. By default, those of the preset `readout` for the data's elements.
        width: The number of learned mixtures of fields, for each element and l.
        rows: How many of the mixtures are multiplied by all of them.
        charges: The number of learned charges that order 2 smooths.
        steps: The most steps that learning the metric takes.
        batch_atoms: The atoms in a step's batch.
        rate: Adam's learning rate.
        tolerance: The variance of x that the solve may ignore, for speed.
        drop_outliers: Whether to leave out labels that the others contradict.
        random_state: As in scikit-learn.
    """

    kind: ClassVar[AtomwiseKind] = KERNEL
    algorithm_version = 3

    def __init__(
        self,
        readouts: Readouts | None = None,
        width: int = 12,
        rows: int = 6,
        charges: int = 6,
        steps: int = 600,
        batch_atoms: int = 4000,
        rate: float = 0.02,
        tolerance: float = 1.5e-5,
        drop_outliers: bool = True,
        random_state: RandomState = 0,
    ) -> None:
        self.readouts = readouts
        self.width = width
        self.rows = rows
        self.charges = charges
        self.steps = steps
        self.batch_atoms = batch_atoms
        self.rate = rate
        self.tolerance = tolerance
        self.drop_outliers = drop_outliers
        self.random_state = random_state

    def _fit(self, samples: Molecules) -> Outcome:
        count, seed = len(samples.values), seed_of(self.random_state)
        if not KERNEL.holds(count, sum(map(count_atoms, samples.inputs))):
            raise MolscatterError(f"the kernel takes at most {KERNEL.limits}; use Neural")
        differences = CentralDifferences.of(samples.inputs, checked_forces(samples))
        learns = self.steps > 0 and count >= MIN_TO_LEARN
        split = Split.of(samples.groups, is_fitted=learns or len(differences.rows) > 0, seed=seed)
        # The molecule of each observation: first the differences, then the labels.
        sources = np.concatenate([differences.rows, np.arange(count)])

        with reproducible_threads(best_device()) as threads:
            embedding = self._embedding(samples.inputs, threads, seed)
            space = embedding.space
            if learns:
                self._learn_metric(embedding, samples, ~split.held, seed)
            space.finish()
            geometries = [*differences.backward, *differences.forward, *samples.inputs]
            terms, pairs = embedding.terms(geometries, self.tolerance), len(differences.rows)
            if self.readouts_.elements[0] == 1 and not pairs:
                # Hydrogens are half of all atoms, and their surroundings vary the least.
                terms[0] = terms[0].of_low_rank(count, threads)
            gram = embedding.gram(terms, len(geometries))
            wrong = self._outliers(gram[2 * pairs :, 2 * pairs :], samples, embedding)
        split = split.without(wrong)

        # The rest is in float64, where the number of threads changes only the last digits.
        offsets = least_squares(samples.baseline[~wrong], samples.values[~wrong])
        values = np.concatenate([differences.values, samples.values - samples.baseline @ offsets])
        columns = gram.new_tensor(samples.baseline)
        gram[2 * pairs :, 2 * pairs :].addmm_(columns, columns.T)
        unscored, seen, held = (np.flatnonzero(part[sources]) for part in split.parts)
        scored = np.concatenate([seen, held])
        used = np.concatenate([unscored, scored])
        gram = _observed(gram, pairs)[used[:, None], used]
        solution = solve(
            gram,
            gram.new_tensor(values[used]),
            held_groups=samples.groups[sources[held]],
            scored=len(scored),
            noise=space.noise.item(),
        )

        weights = gram.new_zeros(len(sources))
        weights[used] = solution.weights
        of_geometries = torch.cat([-weights[:pairs], weights])
        space.landmarks = nn.ModuleList(
            term.weighted(gain * of_geometries)
            for term, gain in zip(terms, space.gains.tolist(), strict=True)
        )
        self._keep(space)
        errors, variances = np.full((2, len(sources)), np.nan)
        errors[scored], variances[scored] = solution.held_out(samples.groups[sources[scored]])
        return Outcome(
            baseline_weights=offsets + (weights[pairs:] @ columns).cpu().numpy(),
            residuals=split.corrected(errors[pairs:], variances[pairs:]),
            wrong=wrong,
        )

    def _embedding(self, structures: Sequence[Structure], threads: Threads, seed: int) -> Embedding:
        """With the metric that learning starts from."""
        space = self._new_module()
        space.initialise(*read_sample(self.readouts_, structures, seed), seed=seed)
        return FieldEmbedding(space, threads, self.readouts_)

    def _learn_metric(
        self, embedding: Embedding, samples: Molecules, usable: Mask, seed: int
    ) -> None:
        trusted = np.ones(len(usable), bool)
        if self.drop_outliers:  # they are judged again in the learned metric
            trusted = ~screen(embedding, samples, SUSPECT).mask
        offsets = least_squares(samples.baseline[trusted], samples.values[trusted])
        rows = np.flatnonzero(usable & trusted)
        steps = min(self.steps, len(rows) // MOLECULES_PER_STEP)
        learn_metric(
            embedding,
            selected(samples.inputs, rows),
            values=(samples.values - samples.baseline @ offsets)[rows],
            baseline=samples.baseline[rows],
            groups=samples.groups[rows],
            schedule=Schedule(steps=steps, rate=self.rate, warmup=5, cooldown=0.5),
            batch_atoms=self.batch_atoms,
            seed=seed,
        )

    def _outliers(self, gram: Tensor, samples: Molecules, embedding: Embedding) -> Mask:
        if not self.drop_outliers:
            return np.zeros(len(gram), bool)

        def gram_of(rows: Rows) -> Floats:
            return gram[rows[:, None], rows].cpu().numpy()

        return find_outliers(
            gram_of,
            values=samples.values,
            baseline=samples.baseline,
            threads=embedding.threads,
            threshold=WRONG_IN_FITTED_MODEL,
        ).mask


def _observed(gram: Tensor, pairs: int) -> Tensor:
    """The kernel of the observations, from that of the backward, forward and plain geometries."""
    gram[pairs : 2 * pairs] -= gram[:pairs]
    gram[:, pairs : 2 * pairs] -= gram[:, :pairs]
    return gram[pairs:, pairs:]
