"""What a saved `transfer` model computes."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from molscatter.features.batch import chunks
from molscatter.features.readouts import Readouts
from molscatter.models.arrays import Floats
from molscatter.models.potential.frames import Frames
from molscatter.models.potential.graph import Graph
from molscatter.models.potential.kind import Potential
from molscatter.models.potential.network import Network, Outputs, Weights
from molscatter.models.transfer.space import TransferSpace
from molscatter.molecules.geometry import Structure
from molscatter.scattering.cores import across_threads
from molscatter.scattering.precision import full_precision

ATOMS_PER_BATCH = {"cpu": 1500, "cuda": 30_000}  # each batch reads all the training atoms once


class TransferNetwork(Network):
    """Its values are the kernel's sums over the training atoms, and not the potential's own."""

    def __init__(self, readouts: Readouts, *, orders: int, width: int, hidden: int) -> None:
        super().__init__(readouts, orders=orders, width=width, hidden=hidden)
        self.space = TransferSpace(readouts, orders * self.invariant_size)

    def forward(self, graph: Graph, weights: Weights | None = None) -> Outputs:
        found = super().forward(graph, weights)
        return found._replace(values=graph.total(self.space(found.invariants, graph.species)))


class TransferFunction(Potential):
    @property
    def reads_invariants(self) -> bool:
        return True

    def of_invariants(
        self, molecules: Sequence[Structure], invariants: NDArray[np.floating]
    ) -> Floats:
        space, frames = self._network().get_submodule("space"), Frames.of(molecules)
        device = self._network().unit.device
        species = self.readouts.species(frames.numbers.astype(np.int64))

        def of_batch(rows: slice) -> Floats:
            atoms = slice(frames.starts[rows.start], frames.starts[rows.stop])
            inputs = (torch.from_numpy(array[atoms]).to(device) for array in (invariants, species))
            with full_precision():
                return space(*inputs).numpy(force=True)

        batches = chunks(frames.sizes, ATOMS_PER_BATCH[device.type])
        by_atom = np.concatenate(list(across_threads(of_batch, batches, device)))
        return np.add.reduceat(by_atom, frames.starts[:-1])
