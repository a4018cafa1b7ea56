"""A batch's gradient: in shards on the CPU's threads, or as one recorded program on a GPU."""

from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from molscatter.models.arrays import Rows
from molscatter.models.potential.exported import (
    SLOPE,
    Arrays,
    as_arrays,
    constants_of,
    is_exported,
    program,
)
from molscatter.models.potential.frames import Frames
from molscatter.models.potential.graph import Graph, Pairs, Room
from molscatter.models.potential.loss import Labels, Loss
from molscatter.models.potential.network import Network
from molscatter.models.solvers.descent import add_gradients
from molscatter.models.solvers.threads import Threads

# The fewest in a shard. For fewer, a thread's time would go to the cost of each operation.
SHARD_ATOMS, EXPORTED_SHARD_ATOMS = 80, 40
MOST_SHARDS = 2  # a fixed number, so that the model does not depend on the number of threads
SPARE_ROOM = 1.02

Inputs = tuple[Graph, Labels]


class ShardedGradients:
    """For batches of any size, on any device."""

    def __init__(self, network: Network, loss: Loss, threads: Threads) -> None:
        self.network = network
        self.loss = loss
        self.threads = threads
        self.is_exported = bool(loss.forces) and is_exported(network)

    def prepare(self, frames: Frames) -> Frames:
        return frames

    def backward(self, frames: Frames) -> None:
        atoms = len(frames.numbers)
        fewest = EXPORTED_SHARD_ATOMS if self.is_exported else SHARD_ATOMS
        count = min(max(atoms // fewest, 1), len(frames), MOST_SHARDS * (1 + atoms // 2000))
        shards = np.array_split(np.arange(len(frames)), count if self.network.unit.is_cpu else 1)
        if self.is_exported:
            self._backward_by_export(frames, shards)
            return

        def loss_of(rows: Rows) -> Tensor:
            terms = self.loss(self.network, *self._inputs(frames.take(rows)))
            return terms.sum() * (len(rows) / len(frames))

        add_gradients(list(self.network.parameters()), loss_of, shards, self.threads)

    def _backward_by_export(self, frames: Frames, shards: list[Rows]) -> None:
        """The graph gives the slopes by the arranged weights, and torch takes them from there."""
        constants, gradients = constants_of(self.network), program("gradients")
        arrays = as_arrays(constants)
        weights = np.array([1, self.loss.differences, self.loss.forces, self.loss.charges])

        def slopes_of(rows: Rows) -> Arrays:
            graph, labels = self._inputs(frames.take(rows))
            given = as_arrays(graph._asdict() | labels._asdict())
            given["term_weights"] = (weights * len(rows) / len(frames)).astype(np.float32)
            return gradients(arrays | given)

        parts = self.threads.map(slopes_of, shards)
        torch.autograd.backward(
            [constants[name.removeprefix(SLOPE)] for name in parts[0]],
            [torch.as_tensor(sum(part[name] for part in parts)) for name in parts[0]],
        )

    def _inputs(self, frames: Frames) -> Inputs:
        pairs, device = Pairs(frames, self.network.readouts), self.network.unit.device
        return pairs.graph().to(device), Labels.of(frames, pairs.room).to(device)


class RecordedGradients:
    """For a GPU, where launching each small operation would take longer than running it.

    Args:
        network: On the GPU.
        loss: What is differentiated.
        sample: Some batches, which set the room that all are padded to.

    Attributes:
        terms: The last batch's terms of the loss.
    """

    def __init__(self, network: Network, loss: Loss, sample: Sequence[Frames]) -> None:
        self.network = network
        self.loss = loss
        most = np.max([Pairs(frames, network.readouts).room for frames in sample], axis=0)
        self.room = Room._make(_rounded_up(SPARE_ROOM * size + 1) for size in most)
        device = network.unit.device
        graph, labels = self.prepare(sample[0])
        self._inputs = graph.to(device), labels.to(device)
        self._parameters = list(network.parameters())
        self._replay, (self.terms, *self._gradients) = _recorded(self._compute)

    def prepare(self, frames: Frames) -> Inputs:
        """On any thread. A batch that exceeds the room loses its most crowded or last frames."""
        pairs = Pairs(frames, self.network.readouts)
        while not pairs.fits(self.room):
            frames = frames.take(pairs.frames_to_keep(self.room))
            pairs = Pairs(frames, self.network.readouts)
        return pairs.graph(room=self.room), Labels.of(frames, self.room)

    def backward(self, inputs: Inputs) -> None:
        for own, given in zip(chain(*self._inputs), chain(*inputs), strict=True):
            own.copy_(given, non_blocking=True)
        self._replay()
        for parameter, gradient in zip(self._parameters, self._gradients, strict=True):
            parameter.grad = gradient

    @torch.enable_grad()
    def _compute(self) -> list[Tensor]:
        terms = self.loss(self.network, *self._inputs)
        found = torch.autograd.grad(terms.sum(), self._parameters, materialize_grads=True)
        return [terms.detach(), *found]


def _recorded(compute: Callable[[], list[Tensor]]) -> tuple[Callable[[], None], list[Tensor]]:
    """A function that repeats the computation, and the tensors in which it leaves the results."""
    stream, program = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(2):  # the first calls load libraries, which may not be recorded
            compute()
    torch.cuda.current_stream().wait_stream(stream)
    with torch.cuda.graph(program):
        results = compute()
    return program.replay, results


def _rounded_up(size: float) -> int:
    """To five bits: a GPU is faster on round sizes."""
    step = 1 << max(int(size).bit_length() - 5, 0)
    return int(np.ceil(size / step)) * step
