"""A batch's gradient: in shards on the CPU's threads, or as one recorded program on a GPU."""

from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from molscatter.models.potential.frames import Frames
from molscatter.models.potential.graph import Graph, Pairs, Room
from molscatter.models.potential.loss import Labels, Loss
from molscatter.models.potential.network import Network
from molscatter.models.solvers.descent import add_gradients
from molscatter.models.solvers.threads import Threads

SHARD_ATOMS = 80  # at least; for fewer, a thread's time would go to torch's overhead
MOST_SHARDS = 2  # a fixed number, so that the model does not depend on the number of threads
SPARE_ROOM = 1.02

Inputs = tuple[Graph, Labels]


class ShardedGradients:
    """For batches of any size, on any device."""

    def __init__(self, network: Network, loss: Loss, threads: Threads) -> None:
        self.network = network
        self.loss = loss
        self.threads = threads

    def prepare(self, frames: Frames) -> Frames:
        return frames

    def backward(self, frames: Frames) -> None:
        atoms = len(frames.numbers)
        device = self.network.unit.device
        count = min(max(atoms // SHARD_ATOMS, 1), len(frames), MOST_SHARDS + atoms // 1000)
        count = count if device.type == "cpu" else 1

        def loss_of(rows: np.ndarray) -> Tensor:
            shard = frames.take(rows)
            pairs = Pairs(shard, self.network.readouts)
            graph, labels = pairs.graph().to(device), Labels.of(shard, pairs.room).to(device)
            terms = self.loss(self.network, graph, labels)
            return terms.sum() * (len(rows) / len(frames))

        shards = np.array_split(np.arange(len(frames)), count)
        add_gradients(list(self.network.parameters()), loss_of, shards, self.threads)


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
