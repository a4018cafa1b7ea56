"""Rounds of drawing, labelling and training. All that is finished stays in one folder."""

import json
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from distillation.families import FAMILY, MAX_CHARGE, draw_families
from distillation.teacher import FREE_ATOMS, Teacher
from distillation.wandering import wandered
from molscatter.features.readouts import Readouts
from molscatter.models.arrays import Floats, State, least_squares
from molscatter.models.atomwise.weights import PREFIX
from molscatter.models.potential.evaluation import evaluate
from molscatter.models.potential.frames import Frames
from molscatter.models.potential.gradients import RecordedGradients, ShardedGradients
from molscatter.models.potential.loss import Loss
from molscatter.models.potential.network import Network
from molscatter.models.potential.training import Trainer
from molscatter.models.solvers.descent import Schedule
from molscatter.models.solvers.optimizer import SoapOptimizer
from molscatter.models.solvers.threads import Threads

READOUTS = Readouts(elements=tuple(FREE_ATOMS))
ARCHITECTURE: dict[str, Any] = {
    "quantity": "atomization_energy",
    "orders": 3,
    "width": 32,
    "hidden": 128,
}
CHARGES = [charge for charge in range(-MAX_CHARGE, MAX_CHARGE + 1) if charge]
LOSS = Loss(forces=3.0, differences=1.5, charges=20.0)
# The forces shape the surface first. Late on, the energies between molecules count for more.
LATE_LOSS = Loss(forces=1.0, differences=1.0, charges=10.0)
UNIT = 16.0  # kcal/mol

FAMILIES_PER_JOB = 100
WANDERING_SHARE = 0.1  # of a round's families


@dataclass(frozen=True, kw_only=True)
class Plan:
    """One cycle of training, in which the learning rate rises and falls to zero.

    Attributes:
        jobs: Of drawing families, in each round.
        held_out: Jobs whose families no step sees.
        steps: In each round.
        atoms: In each step.
        rate: The highest learning rate.
        late_share: Of the rounds, which have `LATE_LOSS`.
        seed: Of the families. Each cycle needs one of its own.
    """

    rounds: int = 17
    jobs: int = 10
    held_out: int = 2
    steps: int = 1700
    atoms: int = 260
    rate: float = 3e-3
    late_share: float = 0.3
    seed: int = 0


CYCLES = (Plan(), Plan(rounds=13, steps=1300, atoms=360, rate=2e-3, late_share=0.65, seed=1))
"""Those that built the shipped file."""


def composition(frames: Frames) -> Floats:
    """(frames, columns), as `Composition.columns` has them."""
    counts = np.zeros((len(frames), len(READOUTS.elements)))
    np.add.at(counts, (frames.owners, READOUTS.species(frames.numbers)), 1)
    return np.hstack([counts, frames.states[:, :1] == CHARGES])


class Course:
    """A cycle of the student's training. It goes on from whatever `folder` holds.

    Args:
        folder: For the frames and the checkpoint. `sources.npz` lies beside it.
        plan: How much to do.
        device: Where it trains.
        start: The state of the model that the cycle before gave.
    """

    def __init__(
        self, folder: Path, plan: Plan, device: torch.device, start: State | None = None
    ) -> None:
        self.folder, self.plan = folder, plan
        folder.mkdir(exist_ok=True)
        self.network = Network(READOUTS, **ARCHITECTURE)
        self.network.initialise(unit=UNIT, seed=0)
        if start:
            names = self.network.state_dict()
            self.network.load_state_dict({n: torch.tensor(start[PREFIX + n]) for n in names})
            np.save(folder / "baseline.npy", start["baseline_weights_"])
        self.network.to(device)
        optimizer = SoapOptimizer(
            self.network.parameters(),
            weight_decay=0.025,  # with 0.003 and a rate of 0.01, the weights grew until it diverged
            precondition_frequency=20 if device.type == "cpu" else 60,
        )
        checkpoint = folder / "checkpoint.npz"
        self.trainer = Trainer(network=self.network, optimizer=optimizer, checkpoint=checkpoint)

    def held_out(self) -> Frames:
        return Frames.open(self.folder / "held-out")

    def first_frames(self, count: int) -> Frames:
        """Of those that it trained on, about so many."""
        rounds = [Frames.open(folder) for folder in sorted(self.folder.glob("round-*"))]
        each = count // len(rounds)
        return Frames.joined([own.take(np.arange(min(each, len(own)))) for own in rounds])

    def baseline(self) -> Floats:
        """The energy of each column of `composition`."""
        return np.load(self.folder / "baseline.npy")

    def run(self, teacher: Teacher, pool: Executor, threads: Threads) -> None:
        plan = self.plan
        drawing = self._start_drawing(pool)
        shards: list[Frames] = []
        gradients: ShardedGradients | RecordedGradients | None = None
        schedule = Schedule(
            steps=plan.rounds * plan.steps, rate=plan.rate, warmup=300, cooldown=0.8
        )
        for number in range(plan.rounds):
            start = time.monotonic()
            name = f"round-{number}"
            if name in drawing:
                frames = self._with_wandering(_gathered(drawing.pop(name)), number)
                # The four networks take turns, so the student learns their mean.
                self._keep(teacher.trusted(frames, [number % 4]), name)
            if "held-out" in drawing:
                frames = _gathered(drawing.pop("held-out"))
                self._keep(teacher.trusted(frames, [0, 1, 2, 3]), "held-out")
            shards.append(self.less_baseline(Frames.open(self.folder / name)))
            if self.trainer.step >= (number + 1) * plan.steps:
                continue
            batch = _batches(shards, plan.atoms)
            loss = LOSS if number < (1 - plan.late_share) * plan.rounds else LATE_LOSS
            if gradients is None or gradients.loss != loss:
                gradients = self._gradients(loss, batch, threads)
            labelled = time.monotonic()
            self.trainer.train(
                f"round {number + 1} of {plan.rounds}",
                batch=batch,
                gradients=gradients,
                schedule=schedule,
                stop=(number + 1) * plan.steps,
            )
            seconds = {"preparing": labelled - start, "training": time.monotonic() - labelled}
            self._log({"step": self.trainer.step, "frames": sum(map(len, shards))} | seconds)

    def _start_drawing(self, pool: Executor) -> dict[str, list[Future]]:
        """Other processes draw the families of all the rounds to come, while this one trains."""
        jobs = 10_000_000 * self.plan.seed + np.arange(self.plan.jobs)
        seeds = {f"round-{n}": 10_000 * (n + 1) + jobs for n in range(self.plan.rounds)}
        seeds = {"held-out": np.arange(self.plan.held_out)} | seeds
        sources = self.folder.with_name("sources.npz")
        return {
            name: [pool.submit(draw_families, sources, FAMILIES_PER_JOB, int(s)) for s in own]
            for name, own in seeds.items()
            if not (self.folder / name).exists()
        }

    def _with_wandering(self, frames: Frames, number: int) -> Frames:
        if number == 0:
            return frames
        starts = frames.take(np.arange(0, int(WANDERING_SHARE * len(frames)), FAMILY))
        return Frames.joined([frames, wandered(self.network, starts, seed=number)])

    def _keep(self, frames: Frames, name: str) -> None:
        frames.save(self.folder / "draft")
        (self.folder / "draft").rename(self.folder / name)

    def less_baseline(self, frames: Frames) -> Frames:
        columns = composition(frames)
        if not (self.folder / "baseline.npy").exists():
            np.save(self.folder / "baseline.npy", least_squares(columns, frames.values))
        self.network.free_atoms[:] = -torch.from_numpy(self.baseline()[: len(READOUTS.elements)])
        return replace(frames, values=frames.values - columns @ self.baseline())

    def _gradients(
        self, loss: Loss, batch: Callable[[int], Frames], threads: Threads
    ) -> ShardedGradients | RecordedGradients:
        if self.network.unit.is_cpu:
            return ShardedGradients(self.network, loss, threads)
        sample = [batch(step) for step in range(30)]
        return RecordedGradients(self.network, loss, sample)

    def _log(self, entry: dict[str, float]) -> None:
        """The learning curve: mean absolute errors against the teacher, on held-out families."""
        frames = self.held_out()
        frames = self.less_baseline(frames.take(np.arange(min(len(frames), 4000))))
        found = evaluate(self.network, frames, forces=True)
        errors = found.values - frames.values
        entry |= {
            "energy": np.abs(errors).mean(),
            "median_energy": np.median(np.abs(errors)),
            "difference": np.abs(np.diff(errors))[np.diff(frames.families) == 0].mean(),
            "force": np.abs(found.forces - frames.forces).mean(),
            "charge": np.abs(found.charges - frames.partial_charges).mean(),
        }
        line = json.dumps({name: round(float(value), 4) for name, value in entry.items()})
        print(line, flush=True)
        with (self.folder / "curve.jsonl").open("a") as file:
            print(line, file=file)


def _gathered(jobs: list[Future]) -> Frames:
    return Frames.joined([job.result() for job in jobs])


def _batches(shards: list[Frames], atoms: int) -> Callable[[int], Frames]:
    """Each step takes pairs of one family from one round. Later rounds have been seen less."""
    odds = np.arange(1, len(shards) + 1) / np.arange(len(shards) + 1).sum()
    firsts = [np.flatnonzero(np.diff(shard.families, prepend=-(2**62))) for shard in shards]
    counts = [np.diff(first, append=len(s)) for first, s in zip(firsts, shards, strict=True)]

    def batch(step: int) -> Frames:
        random = np.random.default_rng(step)
        place = random.choice(len(odds), p=odds)
        shard, first, count = shards[place], firsts[place], counts[place]
        chosen = random.integers(len(first), size=atoms // 20 + 1)
        first, count = first[chosen], count[chosen]
        one = random.integers(count)
        other = (one + random.integers(1, np.maximum(count, 2))) % count
        rows = np.column_stack([first + one, first + other]).ravel()
        sizes = shard.starts[rows + 1] - shard.starts[rows]
        return shard.take(rows[: max(np.searchsorted(np.cumsum(sizes), atoms), 2)])

    return batch
