"""The training loop of the kernel's metric, the network and the density operator."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from molscatter.models.solvers.threads import Threads
from molscatter.output.progress import progress_bar


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """A learning rate that rises linearly, and falls linearly to zero.

    Attributes:
        steps: In all.
        rate: The most that it reaches.
        warmup: The steps that it takes to rise.
        cooldown: The share of the steps in which it falls.
    """

    steps: int
    rate: float
    warmup: int
    cooldown: float = 1.0

    def __call__(self, step: int) -> float:
        rising = (step + 1) / self.warmup
        falling = (1 - step / self.steps) / self.cooldown
        return self.rate * min(rising, falling, 1)


def descend[T](
    description: str,
    *,
    optimizer: torch.optim.Optimizer,
    schedule: Schedule,
    batches: Iterable[T],
    backward: Callable[[T], None],
    steps: range | None = None,
) -> None:
    """Take one step for each batch, until the schedule ends.

    Args:
        description: For the progress bar.
        optimizer: Its learning rate is set from the schedule.
        schedule: The number of steps, and their learning rates.
        batches: At least as many as there are steps.
        backward: It leaves a batch's gradients in the parameters.
        steps: Those of the schedule to take, if not all.
    """
    steps = range(schedule.steps) if steps is None else steps
    with progress_bar(description, len(steps)) as advance, torch.enable_grad():
        for step, batch in zip(steps, batches, strict=False):
            for group in optimizer.param_groups:
                group["lr"] = schedule(step)
            backward(batch)
            optimizer.step()
            optimizer.zero_grad()
            advance(1)


def add_gradients[T](
    parameters: Sequence[Tensor],
    loss_of: Callable[[T], Tensor],
    shards: Iterable[T],
    threads: Threads,
) -> None:
    """Add the gradient of each shard's loss to the parameters, in the order of the shards."""

    def gradients_of(shard: T) -> Sequence[Tensor | None]:
        return torch.autograd.grad(loss_of(shard), parameters, allow_unused=True)

    for gradients in threads.map(gradients_of, shards):
        for parameter, gradient in zip(parameters, gradients, strict=True):
            if gradient is not None:
                parameter.grad = gradient if parameter.grad is None else parameter.grad + gradient
