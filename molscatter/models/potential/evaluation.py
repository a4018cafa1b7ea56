"""A network's values and forces on any number of frames."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from molscatter.features.batch import chunks
from molscatter.models.arrays import Floats
from molscatter.models.potential.frames import Frames
from molscatter.models.potential.graph import Graph, Pairs
from molscatter.models.potential.network import Network, Outputs
from molscatter.scattering.cores import across_streams, across_threads, keep_freed_memory
from molscatter.scattering.precision import full_precision

ATOMS_PER_BATCH = {"cpu": 300, "cuda": 30_000}  # more would leave the CPU's cache


class Evaluated(NamedTuple):
    """The network's `Outputs` as arrays, and forces (atoms, 3). What is not asked is empty."""

    values: Floats
    charges: NDArray[np.floating]
    invariants: NDArray[np.floating]
    forces: NDArray[np.floating]


def evaluate(
    network: Network, frames: Frames, *, forces: bool = False, invariants: bool = False
) -> Evaluated:
    """By torch, on the network's device and in its precision."""

    def compute(graph: Graph) -> Evaluated:
        nothing = graph.offsets.new_zeros(0, 3)
        with torch.set_grad_enabled(forces), full_precision():
            outputs, pull = with_forces(network, graph) if forces else (network(graph), nothing)
        if not invariants:
            outputs = outputs._replace(invariants=nothing)
        return Evaluated._make(tensor.numpy(force=True) for tensor in (*outputs, pull))

    return in_batches(compute, network, frames)


def with_forces(network: Callable[[Graph], Outputs], graph: Graph) -> tuple[Outputs, Tensor]:
    """Its outputs, and the forces (atoms, 3)."""
    offsets = graph.offsets.detach().requires_grad_()
    outputs = network(graph._replace(offsets=offsets))
    (slopes,) = torch.autograd.grad(outputs.values.sum(), offsets)
    return outputs, -graph.on_atoms(slopes)


def in_batches(
    compute: Callable[[Graph], Evaluated], network: Network, frames: Frames
) -> Evaluated:
    """What `compute` gives for the graphs that the network reads, in the order of the frames."""
    device, dtype = network.unit.device, network.unit.dtype

    def of_batch(batch: Frames) -> Evaluated:
        return compute(Pairs(batch, network.readouts).graph(dtype).to(device))

    if len(frames) == 1:
        keep_freed_memory()
        return of_batch(frames)
    # Frames of like sizes have like numbers of neighbours, and leave few slots empty.
    order = np.argsort(frames.sizes, kind="stable")
    across = across_streams if device.type == "cuda" else across_threads
    parts = across(
        lambda part: of_batch(frames.take(order[part])),
        chunks(frames.sizes[order], ATOMS_PER_BATCH[device.type]),
        device,
    )
    values, *by_atom = map(np.concatenate, zip(*parts, strict=True))
    places = np.argsort(frames.atoms_of(order)[1], kind="stable")
    restored = [array[places] if len(array) else array for array in by_atom]
    return Evaluated(values[np.argsort(order)], *restored)
