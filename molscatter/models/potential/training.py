"""Gradient descent on a network, which goes on after a kill as if nothing had happened."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from molscatter.models.potential.frames import Frames
from molscatter.models.potential.gradients import RecordedGradients, ShardedGradients
from molscatter.models.potential.network import Network
from molscatter.models.solvers.descent import Schedule, descend
from molscatter.models.solvers.optimizer import SoapOptimizer
from molscatter.output.files import replacing
from molscatter.output.progress import say

CHECKPOINT_SECONDS = 60
MAX_GRADIENT_NORM = 1.0  # far below the usual norm, so that no batch outweighs another
PREPARING_THREADS = 5


@dataclass(kw_only=True)
class Trainer:
    """A network with its optimizer, and the number of steps that they have taken.

    Attributes:
        checkpoint: A file that holds all three. Training resumes from it, if it exists.
    """

    network: Network
    optimizer: SoapOptimizer
    checkpoint: Path | None = None
    step: int = 0

    def __post_init__(self) -> None:
        self._saved_at = time.monotonic()
        if self.checkpoint and self.checkpoint.exists():
            with np.load(self.checkpoint) as file:
                arrays = {name: torch.from_numpy(array) for name, array in file.items()}
            self.step = int(arrays["step"])
            self.network.load_state_dict({n: arrays[n] for n in self.network.state_dict()})
            self.optimizer.restore(arrays)

    def train(
        self,
        description: str,
        *,
        batch: Callable[[int], Frames],
        gradients: ShardedGradients | RecordedGradients,
        schedule: Schedule,
        stop: int | None = None,
    ) -> None:
        """Take the steps that are still missing.

        Args:
            description: For the progress bar.
            batch: The frames of each step of the schedule.
            gradients: What differentiates the loss.
            schedule: The learning rates.
            stop: The schedule's step to stop before, if it is not the last.
        """
        steps = range(self.step, schedule.steps if stop is None else stop)
        parameters = list(self.network.parameters())

        def prepare(step: int) -> Any:
            return gradients.prepare(batch(step))

        def backward(inputs: Any) -> None:
            if time.monotonic() > self._saved_at + CHECKPOINT_SECONDS:
                self.save()
            gradients.backward(inputs)
            nn.utils.clip_grad_norm_(parameters, MAX_GRADIENT_NORM)
            self.step += 1

        is_sharded = isinstance(gradients, ShardedGradients)
        descend(
            description,
            optimizer=self.optimizer,
            schedule=schedule,
            batches=map(prepare, steps) if is_sharded else _ahead(prepare, steps),
            backward=backward,
            steps=steps,
        )
        self.save()

    def save(self) -> None:
        self._saved_at = time.monotonic()
        if self.checkpoint:
            tensors = self.network.state_dict() | self.optimizer.tensors()
            arrays = {name: tensor.cpu().numpy() for name, tensor in tensors.items()}
            try:
                self.checkpoint.parent.mkdir(parents=True, exist_ok=True)
                with replacing(self.checkpoint) as draft, draft.open("wb") as file:
                    np.savez(file, allow_pickle=False, step=self.step, **arrays)
            except OSError as error:  # no reason to lose the model
                say(f"training goes on without a checkpoint ({error.strerror})")
                self.checkpoint = None


def _ahead(prepare: Callable[[int], Any], steps: range) -> Iterator[Any]:
    """Threads prepare the next batches while the GPU works."""
    with ThreadPoolExecutor(PREPARING_THREADS) as pool:
        waiting: deque[Future[Any]] = deque()
        for step in steps:
            waiting.append(pool.submit(prepare, step))
            if len(waiting) > 2 * PREPARING_THREADS:
                yield waiting.popleft().result()
        for future in waiting:
            yield future.result()
