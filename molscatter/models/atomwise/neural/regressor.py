"""Fitting the network to energies, and to forces where there are any."""

from dataclasses import replace

import numpy as np
from scipy.linalg import null_space

from molscatter.features.readouts import Readouts
from molscatter.models.arrays import least_squares
from molscatter.models.atomwise.kernel.embedding import Embedding
from molscatter.models.atomwise.kernel.screening import screen
from molscatter.models.atomwise.kernel.space import KernelSpace
from molscatter.models.atomwise.neural.network import NEURAL
from molscatter.models.atomwise.neural.training import Trainer
from molscatter.models.atomwise.regressor import (
    AtomwiseRegressor,
    Molecules,
    checked_forces,
    read_sample,
)
from molscatter.models.regressor import Outcome, RandomState, seed_of
from molscatter.models.solvers.descent import Schedule
from molscatter.models.solvers.optimizer import SoapOptimizer
from molscatter.models.solvers.outliers import WRONG_IN_FIXED_KERNEL, Outliers
from molscatter.models.solvers.threads import Threads, reproducible_threads
from molscatter.models.validation.splits import hold_out
from molscatter.scattering.devices import best_device

# With these three, the final stage lowered the error of 600 QM9 molecules by 8%, which leaves the
# errors of the first stage a fair guide to it. They were not tuned further.
FINAL_SHARE = 0.25  # of the steps, which train on the held-out molecules too
FINAL_RATE = 0.4  # of the first stage's learning rate
HELD_OUT_REPEATS = 2  # in each epoch of the final stage, since the others have a head start
WARMUP = 100  # steps, in which the optimizer's eigenvectors settle


class Neural(AtomwiseRegressor):
    """A scattering network, trained on a smoothed absolute error in two stages.

    The first holds some groups out, and measures its errors on them. The second, shorter one goes
    on with all the data. In each, the learning rate falls linearly to zero.

    Args:
        readouts: The fields. By default, those of the preset `readout` for the data's elements.
        width: The number of learned mixtures of fields, for each element and l.
        rows: How many of the mixtures are multiplied by all of them.
        hidden: The size of each atom's state.
        charges: The number of learned charges that order 2 scatters.
        shells: The number of radial functions through which directed fields are passed on.
        epochs: By default they fall as the data grow: 80 for 10,000 molecules, 32 for 100,000.
        rate: The learning rate of `SoapOptimizer`.
        decay: Its weight decay.
        force_weight: An error of 1 per Å in each force costs as much as this error in the value.
            On 50 frames of aspirin, 30 gave lower held-out errors than 3.
        drop_outliers: Whether to leave out labels that the others contradict.
        random_state: As in scikit-learn.
    """

    kind = NEURAL

    def __init__(
        self,
        readouts: Readouts | None = None,
        width: int = 12,
        rows: int = 6,
        hidden: int = 128,
        charges: int = 3,
        shells: int = 2,
        epochs: int | None = None,
        rate: float = 8e-3,
        decay: float = 0.01,
        force_weight: float = 30.0,
        drop_outliers: bool = True,
        random_state: RandomState = 0,
    ) -> None:
        self.readouts = readouts
        self.width = width
        self.rows = rows
        self.hidden = hidden
        self.charges = charges
        self.shells = shells
        self.epochs = epochs
        self.rate = rate
        self.decay = decay
        self.force_weight = force_weight
        self.drop_outliers = drop_outliers
        self.random_state = random_state

    def _fit(self, samples: Molecules) -> Outcome:
        with reproducible_threads(best_device()) as threads:
            return self._fit_on(samples, threads)

    def _fit_on(self, samples: Molecules, threads: Threads) -> Outcome:
        count, seed = len(samples.values), seed_of(self.random_state)
        forces = checked_forces(samples)
        outliers = self._outliers(samples, threads, seed)
        trusted = np.flatnonzero(~outliers.mask)
        # Held out for the intervals: a fifth of a small set, and a few thousand of a large one.
        is_held = hold_out(
            samples.groups[trusted], share=0.2, most=round(8 * count**0.5), seed=seed
        )
        held, seen = trusted[is_held], trusted[~is_held]
        offsets = least_squares(samples.baseline[seen], samples.values[seen])
        target = samples.values - samples.baseline @ offsets
        # The floors cover data that the baseline fits exactly.
        unit = max(target[seen].std(), 1e-3 * samples.values[trusted].std(), 1e-9) / 4

        network = self._new_module()
        sample = read_sample(self.readouts_, samples.inputs, seed)
        network.initialise(*sample, unit=float(unit), seed=seed)
        trainer = Trainer(
            network=network,
            readouts=self.readouts_,
            optimizer=SoapOptimizer(network.parameters(), weight_decay=self.decay),
            structures=samples.inputs,
            values=target,
            forces=forces,
            force_weight=self.force_weight,
            batch_size=int(np.clip(len(seen) ** 0.5 / 5, 8, 64)),
            random=np.random.default_rng(seed),
            threads=threads,
        )
        steps = self._epochs(count) * int(np.ceil(len(seen) / trainer.batch_size))
        final_steps = int(np.ceil(FINAL_SHARE * steps))
        schedule = Schedule(steps=steps - final_steps, rate=self.rate, warmup=WARMUP)
        trainer.train("training the network", seen, schedule)

        residuals, wrong = np.full(count, np.nan), outliers.mask
        residuals[held] = trainer.errors(held)
        if wrong.any():
            wrong = outliers.confirmed(trainer.errors(np.flatnonzero(wrong)), residuals[held])
        unseen = np.setdiff1d(np.flatnonzero(~wrong), seen)
        # An element that only the unseen molecules have gets its energy now.
        free = null_space(samples.baseline[seen].T @ samples.baseline[seen], rcond=1e-12)
        offsets -= free @ least_squares(samples.baseline[unseen] @ free, trainer.errors(unseen))
        trainer = replace(trainer, values=samples.values - samples.baseline @ offsets)
        rows = np.concatenate([seen, np.tile(unseen, HELD_OUT_REPEATS)])
        warmup = final_steps // 20 + 1
        schedule = Schedule(steps=final_steps, rate=FINAL_RATE * self.rate, warmup=warmup)
        trainer.train("training on all the data", rows, schedule)
        network.first.invariants.fold()
        self._keep(network)
        return Outcome(baseline_weights=offsets, residuals=residuals, wrong=wrong)

    def _epochs(self, molecules: int) -> int:
        return self.epochs or round(min(32 * (1e5 / molecules) ** 0.4, 400))

    def _outliers(self, samples: Molecules, threads: Threads, seed: int) -> Outliers:
        """By a kernel, since the network would learn a wrong label by heart."""
        if not self.drop_outliers:
            return Outliers(np.zeros(len(samples.values)))
        space = KernelSpace(self.readouts_).to(best_device())
        space.initialise(*read_sample(self.readouts_, samples.inputs, seed), seed=seed)
        space.invariants.fold()
        return screen(Embedding(self.readouts_, space, threads), samples, WRONG_IN_FIXED_KERNEL)
