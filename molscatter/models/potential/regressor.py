"""Fitting the potential to values, and to forces where there are any."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.linalg import null_space

from molscatter.errors import MolscatterError
from molscatter.features.readouts import Readouts
from molscatter.models.arrays import Floats, Mask, Rows, least_squares
from molscatter.models.atomwise.kernel.embedding import FieldEmbedding
from molscatter.models.atomwise.kernel.screening import screen
from molscatter.models.atomwise.kernel.space import KernelSpace
from molscatter.models.atomwise.regressor import (
    AtomwiseRegressor,
    Molecules,
    checked_forces,
    read_sample,
)
from molscatter.models.atomwise.weights import PREFIX
from molscatter.models.potential.evaluation import evaluate
from molscatter.models.potential.examples import Examples
from molscatter.models.potential.frames import Frames
from molscatter.models.potential.gradients import ShardedGradients
from molscatter.models.potential.kind import NEURAL, potential_of
from molscatter.models.potential.loss import Loss
from molscatter.models.potential.network import ENERGIES, Network, Quantity
from molscatter.models.potential.training import Trainer
from molscatter.models.regressor import Outcome, RandomState, seed_of
from molscatter.models.solvers.descent import Schedule
from molscatter.models.solvers.optimizer import SoapOptimizer
from molscatter.models.solvers.outliers import WRONG_IN_FIXED_KERNEL, Outliers
from molscatter.models.solvers.threads import Threads, reproducible_threads
from molscatter.models.validation.splits import MIN_GROUPS, hold_out
from molscatter.molecules.geometry import Structure, elements_of
from molscatter.molecules.spool import spooled
from molscatter.scattering.devices import best_device

ARCHITECTURE = ("orders", "width", "hidden")

FINAL_SHARE = 0.25  # of the steps, which train on the held-out molecules too
FINAL_RATE = 0.3  # of the first stage's learning rate
HELD_OUT_REPEATS = 2  # in each epoch of the final stage, since the others have a head start
WARMUP = 100  # steps, in which the optimizer's eigenvectors settle

# The weights grow as the rate times √steps, and training diverges once that is about 1.
MOST_RATE, MOST_GROWTH = 2e-2, 0.7
TUNING_SHARE = 0.25  # of that rate, for a network that has a start

# Chosen on training frames of aspirin.
FORCE_WEIGHT, FORCE_WEIGHT_OF_MANY = 40.0, 8.0  # with many formulas, the energies tell more
CHARGE_WEIGHT = 100.0  # it keeps a start's partial charges as they were
MOST_EPOCHS = 250


def held_out_rows(groups: NDArray[Any], seed: int = 0) -> Mask:
    """Those that the first stage is tested on: a fifth of a small set, and 500 of 10,000."""
    return hold_out(groups, share=0.2, most=round(5 * len(groups) ** 0.5), seed=seed)


class Neural(AtomwiseRegressor):
    """A scattering network, trained on smoothed absolute errors in two stages.

    The first holds some groups out, and measures its errors on them. The second, shorter one goes
    on with all the data. In each, the learning rate falls linearly to zero.

    Args:
        readouts: The wavelets. By default, those of the preset `readout` for the data's elements.
        quantity: What the labels are. `"energy"`, in kcal/mol, adds repulsion, electrostatics and
            dispersion. So does `"atomization_energy"`, for which free atoms have exactly 0; a
            baseline must then begin with the count of each element. `"dipole"` is the length of
            the partial charges' dipole. `"other"` is a plain sum over the atoms.
        orders: How many times the fields are scattered.
        width: The number of fields, for each l.
        hidden: The size of each atom's state.
        epochs: By default they fall as the data grow.
        effort: Multiplies the epochs.
        rate: The learning rate of `SoapOptimizer`. By default, lower for many steps or a `start`.
        decay: Its weight decay.
        force_weight: An error of 1 per Å in each force costs as much as this error in the value.
        start: A model of this kind to go on from, such as `load_model("organic")`. Its wavelets
            and sizes replace those above.
        checkpoints: A folder. A fit that was killed goes on from what it left there.
        drop_outliers: Whether to leave out labels that the others contradict.
        random_state: As in scikit-learn.
    """

    kind = NEURAL
    algorithm_version = 4

    def __init__(
        self,
        readouts: Readouts | None = None,
        quantity: Quantity = "other",
        orders: int = 3,
        width: int = 32,
        hidden: int = 64,
        epochs: int | None = None,
        effort: float = 1.0,
        rate: float | None = None,
        decay: float = 0.01,
        force_weight: float | None = None,
        start: Any = None,
        checkpoints: str | Path | None = None,
        drop_outliers: bool = True,
        random_state: RandomState = 0,
    ) -> None:
        self.readouts = readouts
        self.quantity = quantity
        self.orders = orders
        self.width = width
        self.hidden = hidden
        self.epochs = epochs
        self.effort = effort
        self.rate = rate
        self.decay = decay
        self.force_weight = force_weight
        self.start = start
        self.checkpoints = checkpoints
        self.drop_outliers = drop_outliers
        self.random_state = random_state

    def parameters(self) -> dict[str, Any]:
        found = super().parameters()
        del found["start"], found["checkpoints"]
        if self.start:
            found |= {name: self.start.predictor.parameters[name] for name in ARCHITECTURE}
        return found

    def _validate_training(self, X: Any, y: Any) -> tuple[Sequence[Structure], Floats]:
        checked = super()._validate_training(X, y)
        if self.quantity not in (*ENERGIES, "dipole", "other"):
            raise MolscatterError(f"unknown quantity {self.quantity!r}")
        if self.start:
            self.readouts_ = potential_of(self.start).readouts
        return checked

    def _fit(self, samples: Molecules) -> Outcome:
        with reproducible_threads(best_device()) as threads:
            return self._fit_on(samples, threads)

    def _fit_on(self, samples: Molecules, threads: Threads) -> Outcome:
        seed = seed_of(self.random_state)
        data = Examples.of(samples.inputs, samples.values, checked_forces(samples))
        outliers = self._outliers(samples, threads, seed)
        wrong, is_held = outliers.mask, held_out_rows(samples.groups, seed)
        if wrong[is_held].all() or wrong[~is_held].all():
            wrong = np.zeros_like(wrong)
        held, seen = np.flatnonzero(is_held & ~wrong), np.flatnonzero(~is_held & ~wrong)
        network, data, offsets = self._set_up(samples, data, seen, held, seed)

        optimizer = SoapOptimizer(network.parameters(), weight_decay=self.decay)
        gradients = ShardedGradients(network, self._loss(samples, data), threads)
        size = _batch_size(data)
        steps = ceil(self.effort * self._epochs(data) * ceil(len(seen) / size))
        final_steps = ceil(FINAL_SHARE * steps)
        rate = self._rate(steps)

        def train(description: str, rows: Rows, schedule: Schedule) -> None:
            checkpoint = self._checkpoint(network, data, rows, schedule)
            trainer = Trainer(network=network, optimizer=optimizer, checkpoint=checkpoint)
            batch = _batches(data, rows, size, seed)
            trainer.train(description, batch=batch, gradients=gradients, schedule=schedule)

        warmup = min(WARMUP, steps // 5 + 1)
        schedule = Schedule(steps=steps - final_steps, rate=rate, warmup=warmup)
        train("training the network", seen, schedule)

        residuals = np.full(len(data), np.nan)
        residuals[held], force_mae = _errors(network, data, held)
        if wrong.any():
            errors, _ = _errors(network, data, np.flatnonzero(wrong))
            wrong = outliers.confirmed(errors, residuals[held])
        unseen = np.setdiff1d(np.flatnonzero(~wrong), seen)
        schedule = Schedule(steps=final_steps, rate=FINAL_RATE * rate, warmup=final_steps // 20 + 1)
        rows = np.concatenate([seen, np.tile(unseen, HELD_OUT_REPEATS)])
        train("training on all the data", rows, schedule)
        self._keep(network)
        return Outcome(
            baseline_weights=offsets, residuals=residuals, wrong=wrong, force_mae=force_mae
        )

    def _set_up(
        self, samples: Molecules, data: Examples, seen: Rows, held: Rows, seed: int
    ) -> tuple[Network, Examples, Floats]:
        """The first weights; the data, less the baseline's fit; and that fit's weights."""
        network: Network = self._new_module()
        network.initialise(unit=1.0, seed=seed)
        remainder = data.values
        keeps_output = bool(self.start) and self._load_start(network)
        self.has_charges_ = keeps_output and self.start.predictor.function.has_charges
        if keeps_output:
            values, charges = _predicted(network, data)
            remainder = remainder - values
            if self.has_charges_:
                data = replace(data, charges=charges)

        offsets = np.zeros(samples.baseline.shape[1])
        if self.quantity == "atomization_energy":
            # Few formulas leave the elements' shares open, and those then stay near the usual.
            counted = self.readouts_.species(np.array(elements_of(samples.inputs)))
            if not self._baseline_given:
                counted = np.arange(len(self.readouts_.elements))
            offsets[: len(counted)] = -network.free_atoms[counted].cpu().numpy()
        if self.quantity != "dipole":
            offsets += _fitted(samples.baseline, remainder - samples.baseline @ offsets, seen, held)
        if self.quantity == "atomization_energy":
            network.free_atoms[counted] = network.free_atoms.new_tensor(-offsets[: len(counted)])

        data = replace(data, values=data.values - samples.baseline @ offsets)
        if not keeps_output:
            network.unit.fill_(_unit(data, seen, samples.values[seen]))
        return network, data, offsets

    def _load_start(self, network: Network) -> bool:
        """Whether it took the start's output too, and not only its features."""
        start = self.start.predictor
        keeps_output = self.quantity in ENERGIES and start.parameters["quantity"] in ENERGIES
        weights = network.state_dict()
        fresh = () if keeps_output else ("output", "common_output", "physics.dispersion")
        for name in weights.keys() - fresh:
            weights[name] = torch.tensor(start.state[PREFIX + name])
        network.load_state_dict(weights)
        return keeps_output

    def _loss(self, samples: Molecules, data: Examples) -> Loss:
        weight = self.force_weight
        if weight is None:
            is_few = len(np.unique(samples.baseline, axis=0)) < MIN_GROUPS
            weight = FORCE_WEIGHT if is_few else FORCE_WEIGHT_OF_MANY
        return Loss(forces=weight * bool(data.forces), charges=CHARGE_WEIGHT * self.has_charges_)

    def _epochs(self, data: Examples) -> float:
        """Two cores then take about half an hour for 1000 frames of aspirin, or 10,000 of QM9."""
        atoms = int(data.sizes.sum())
        epochs = 250 * (21_000 / atoms) ** 0.5 if data.forces else 50 * (180e3 / atoms) ** 0.3
        return self.epochs or min(epochs, MOST_EPOCHS)

    def _rate(self, steps: int) -> float:
        usual = min(MOST_RATE, MOST_GROWTH / steps**0.5) * (TUNING_SHARE if self.start else 1)
        return usual if self.rate is None else self.rate

    def _checkpoint(
        self, network: Network, data: Examples, rows: Rows, schedule: Schedule
    ) -> Path | None:
        """Named after all that decides the stage, so that no other fit resumes from it."""
        if self.checkpoints is None:
            return None
        digest = hashlib.blake2b(repr((self.parameters(), schedule)).encode(), digest_size=8)
        weights = [tensor.cpu().numpy() for tensor in network.state_dict().values()]
        labels = (array for frames in data.pieces() for array in vars(frames).values())
        for array in chain(labels, [rows], weights):
            digest.update(np.ascontiguousarray(array))
        return Path(self.checkpoints, f"{digest.hexdigest()}.npz")

    def _outliers(self, samples: Molecules, threads: Threads, seed: int) -> Outliers:
        """By a kernel, since the network would learn a wrong label by heart."""
        if not self.drop_outliers:
            return Outliers(np.zeros(len(samples.values)))
        readouts = self.readouts_.for_elements(elements_of(samples.inputs))
        space = KernelSpace(readouts).to(best_device())
        space.initialise(*read_sample(readouts, samples.inputs, seed), seed=seed)
        space.invariants.fold()
        return screen(FieldEmbedding(space, threads, readouts), samples, WRONG_IN_FIXED_KERNEL)


def _fitted(baseline: Floats, values: Floats, seen: Rows, held: Rows) -> Floats:
    """Least squares on the seen rows. An element that only held ones have is fitted to those."""
    weights = least_squares(baseline[seen], values[seen])
    free = null_space(baseline[seen].T @ baseline[seen], rcond=1e-12)
    # Rounded, since a direction that no row has would otherwise be fitted to round-off.
    columns = (baseline[held] @ free).round(9)
    return weights + free @ least_squares(columns, values[held] - baseline[held] @ weights)


def _unit(data: Examples, rows: Rows, labels: Floats) -> float:
    """The size of an atom's share. The floors cover data that the baseline fits exactly."""
    spreads = [np.nanstd(frames.forces) for frames in data.pieces(rows) if frames.has_forces]
    of_forces = 0.3 * np.mean(spreads) if spreads else 0  # over 0.3 Å
    return float(max(data.values[rows].std() / 4, of_forces, 2e-4 * labels.std(), 1e-9))


def _batch_size(data: Examples) -> int:
    """In frames: 4 of 50 frames of aspirin, 8 of 1000, and 28 of 10,000 molecules of QM9."""
    atoms = np.clip(1.2 * data.sizes.sum() ** 0.5, 84, 1000)
    return max(round(atoms / data.sizes.mean()), 1)


def _batches(data: Examples, rows: Rows, size: int, seed: int) -> Callable[[int], Frames]:
    """Epochs in random orders. A batch depends on its step alone, so that training can resume."""
    count = ceil(len(rows) / size)

    @lru_cache(1)
    def epoch(number: int) -> list[Rows]:
        return np.array_split(np.random.default_rng([seed, number]).permutation(rows), count)

    return lambda step: data.frames(epoch(step // count)[step % count])


def _predicted(network: Network, data: Examples) -> tuple[Floats, Sequence[NDArray[np.floating]]]:
    """The values, (molecules,), and each molecule's partial charges."""
    values = []

    def each_ones_charges() -> Iterator[NDArray[np.floating]]:
        for frames in data.pieces():
            found = evaluate(network, frames)
            values.append(found.values)
            yield from frames.by_frame(found.charges)

    charges = spooled(each_ones_charges(), len)
    return np.concatenate(values), charges


def _errors(network: Network, data: Examples, rows: Rows) -> tuple[Floats, float | None]:
    """Prediction minus value, (rows,), and the mean absolute error of the known forces."""
    errors, total, components = [], 0.0, 0
    for frames in data.pieces(rows):
        found = evaluate(network, frames, forces=frames.has_forces)
        errors.append(found.values - frames.values)
        if frames.has_forces:
            total += float(np.nansum(np.abs(found.forces - frames.forces)))
            components += int(np.count_nonzero(~np.isnan(frames.forces)))
    return np.concatenate(errors), total / components if components else None
