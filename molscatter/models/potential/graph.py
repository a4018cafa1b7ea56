"""Which atoms of some frames are near each other, in the forms that the network reads."""

from operator import le
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from molscatter.features.readouts import Readouts
from molscatter.models.arrays import Rows
from molscatter.models.potential.frames import Frames
from molscatter.molecules.geometry import close_pairs

LONG_RANGE = 15.0
"""Å: how far electrostatics and dispersion reach."""


class Graph(NamedTuple):
    """Pairs of atoms within `LONG_RANGE`. Those within the wavelets' cutoff come first.

    An atom's near pairs fill a row of slots, so that a sum over its neighbours is a matrix product.

    Attributes:
        species: (atoms,), indices among the elements.
        owners: (atoms,), each atom's frame.
        electrons: (frames, 2), the `states` of `Frames`.
        positions: (atoms, 3), Å, from each frame's centre of nuclear charge.
        first: (pairs,), an atom of each.
        second: (pairs,), the other.
        offsets: (pairs, 3), Å, from the first to the second.
        kinds: (near pairs,), indices among the pairs of elements.
        pairs: (atoms × slots,), the near pair in each slot.
        neighbours: (atoms × slots,), the atom at its other end.
        signs: (atoms × slots, 1): 1 if the slot's atom is the pair's first, -1 if it is the second,
            and 0 if the slot is empty.
    """

    species: Tensor
    owners: Tensor
    electrons: Tensor
    positions: Tensor
    first: Tensor
    second: Tensor
    offsets: Tensor
    kinds: Tensor
    pairs: Tensor
    neighbours: Tensor
    signs: Tensor

    def to(self, device: torch.device) -> "Graph":
        if device == self.offsets.device:
            return self
        return Graph._make(tensor.to(device) for tensor in self)

    def has_no_charge_or_spin(self) -> bool:
        """False also where it would have to wait for a GPU to tell."""
        return self.electrons.is_cpu and not self.electrons.any()

    def total(self, values: Tensor) -> Tensor:
        """(atoms, ...) -> (frames, ...)."""
        zeros = values.new_zeros(self.electrons.shape[0], *values.shape[1:])
        return zeros.index_add(0, self.owners, values)

    def gather(self, values: Tensor) -> Tensor:
        """Each neighbour's: (atoms, channels) -> (atoms, slots, channels)."""
        atoms, channels = values.shape
        return values.index_select(0, self.neighbours).view(atoms, -1, channels)

    def on_atoms(self, by_offset: Tensor) -> Tensor:
        """A gradient by the offsets, (pairs, 3), as the gradient by the positions, (atoms, 3)."""
        zeros = by_offset.new_zeros(self.species.shape[0], 3)
        by_second = zeros.index_add(0, self.second, by_offset)
        return by_second.index_add(0, self.first, by_offset, alpha=-1)


class Room(NamedTuple):
    """The sizes of a graph. A GPU is fastest when every batch is padded to the same ones."""

    frames: int
    atoms: int
    near: int
    far: int
    slots: int


class Pairs:
    """The search for the pairs of some frames.

    Attributes:
        room: What their graph needs.
    """

    def __init__(self, frames: Frames, readouts: Readouts) -> None:
        self._frames, self._owners = frames, frames.owners
        self._species = readouts.species(frames.numbers.astype(np.int64))
        self._elements = len(readouts.elements)
        # A fourth coordinate keeps the frames apart, so that one search serves them all.
        points = np.column_stack([frames.positions, self._owners * 2 * LONG_RANGE])
        pairs = close_pairs(np.asarray(points, np.float64), LONG_RANGE)
        offsets = frames.positions.take(pairs[:, 1], 0) - frames.positions.take(pairs[:, 0], 0)
        is_near = np.einsum("pk,pk->p", offsets, offsets) < readouts.cutoff**2
        order = np.argsort(~is_near, kind="stable")
        self._pairs, self._offsets = pairs.take(order, 0), offsets.take(order, 0)
        near = int(np.count_nonzero(is_near))
        self._counts = np.bincount(self._pairs[:near].ravel(), minlength=len(points))
        self.room = Room(len(frames), len(points), near, len(pairs) - near, int(self._counts.max()))

    def fits(self, room: Room) -> bool:
        """Whether they leave at least one frame of that room free, for the padding atoms."""
        return self.room.frames < room.frames and all(map(le, self.room, room))

    def frames_to_keep(self, room: Room) -> Rows:
        """Fewer frames, which may fit: all but the most crowded, or else all but the last few."""
        rows = np.arange(len(self._frames))
        if self.room.slots > room.slots:
            return np.setdiff1d(rows, self._owners[self._counts > room.slots])
        return rows[: len(rows) * 19 // 20]

    def graph(self, dtype: torch.dtype = torch.float32, room: Room | None = None) -> Graph:
        """Padding atoms join the last frame, and padding pairs lie out of every term's reach."""
        near = self.room.near
        room = room or self.room._replace(near=max(near, 1), slots=max(self.room.slots, 1))
        pairs, offsets = self._pairs, self._offsets
        if room != self.room:
            # Spread over the atoms, since a GPU is slow to add many numbers in one place.
            pairs = np.repeat(np.arange(room.near + room.far)[:, None] % room.atoms, 2, axis=1)
            offsets = np.full((len(pairs), 3), LONG_RANGE)
            for padded, own in ((pairs, self._pairs), (offsets, self._offsets)):
                padded[:near] = own[:near]
                padded[room.near : room.near + self.room.far] = own[near:]

        centres = self._pairs[:near].T.ravel()
        order = np.argsort(centres.astype(np.min_scalar_type(room.atoms)), kind="stable")
        filled = (np.arange(room.slots) < padded_to(self._counts, room.atoms)[:, None]).ravel()
        places = np.flatnonzero(filled)
        is_second = order >= near
        in_slot = np.arange(len(filled)) % room.near
        in_slot[places] = order - near * is_second
        neighbours = np.repeat(np.arange(room.atoms), room.slots)
        neighbours[places] = self._pairs[:near, ::-1].T.ravel()[order]
        signs = np.zeros((len(filled), 1), np.float32)
        signs[places, 0] = 1 - 2 * is_second
        species = padded_to(self._species, room.atoms)
        kinds = species[pairs[: room.near, 0]] * self._elements + species[pairs[: room.near, 1]]
        return Graph(
            species=torch.from_numpy(species),
            owners=torch.from_numpy(padded_to(self._owners, room.atoms, room.frames - 1)),
            electrons=torch.from_numpy(padded_to(self._frames.states, room.frames)).to(dtype),
            positions=torch.from_numpy(padded_to(self._frames.centred(), room.atoms)).to(dtype),
            first=torch.from_numpy(np.ascontiguousarray(pairs[:, 0])),
            second=torch.from_numpy(np.ascontiguousarray(pairs[:, 1])),
            offsets=torch.from_numpy(offsets).to(dtype),
            kinds=torch.from_numpy(kinds),
            pairs=torch.from_numpy(in_slot),
            neighbours=torch.from_numpy(neighbours),
            signs=torch.from_numpy(signs).to(dtype),
        )


def padded_to(array: NDArray, length: int, value: float = 0) -> NDArray:
    """The array, with rows of that value added up to that length."""
    if len(array) == length:
        return array
    padding = np.full((length - len(array), *array.shape[1:]), value, array.dtype)
    return np.concatenate([array, padding])
