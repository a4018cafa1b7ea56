"""A network's values and forces on any number of frames."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from molscatter.features.batch import chunks
from molscatter.models.arrays import Floats
from molscatter.models.potential.frames import Frames
from molscatter.models.potential.graph import Pairs
from molscatter.models.potential.network import Network
from molscatter.scattering.cores import across_streams, across_threads
from molscatter.scattering.precision import full_precision

ATOMS_PER_BATCH = {"cpu": 300, "cuda": 30_000}  # more would leave the CPU's cache


class Evaluated(NamedTuple):
    """The network's `Outputs` as arrays, and forces (atoms, 3). What is not asked is empty."""

    values: Floats
    charges: NDArray[np.floating]
    states: NDArray[np.floating]
    forces: NDArray[np.floating]


def evaluate(
    network: Network, frames: Frames, *, forces: bool = False, states: bool = False
) -> Evaluated:
    """On the network's device, and in its precision."""
    device, dtype = network.unit.device, network.unit.dtype

    def evaluate_batch(batch: Frames) -> Evaluated:
        graph = Pairs(batch, network.readouts).graph(dtype).to(device)
        with torch.set_grad_enabled(forces), full_precision():
            graph.offsets.requires_grad_(forces)
            outputs = network(graph)
            if not states:
                outputs = outputs._replace(states=graph.offsets.new_zeros(0))
            pull = graph.offsets.new_zeros(0, 3)
            if forces:
                (slopes,) = torch.autograd.grad(outputs.values.sum(), graph.offsets)
                pull = -graph.on_atoms(slopes)
        return Evaluated._make(tensor.numpy(force=True) for tensor in (*outputs, pull))

    if len(frames) == 1:
        return evaluate_batch(frames)
    rows = np.arange(len(frames))
    across = across_streams if device.type == "cuda" else across_threads
    parts = across(
        lambda part: evaluate_batch(frames.take(rows[part])),
        chunks(frames.sizes, ATOMS_PER_BATCH[device.type]),
        device,
    )
    return Evaluated._make(map(np.concatenate, zip(*parts, strict=True)))
