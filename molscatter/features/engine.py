"""Runs a descriptor over many molecules, in batches that suit the device."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from molscatter.errors import MolscatterError
from molscatter.features.batch import Batch, chunks
from molscatter.features.descriptor import Descriptor
from molscatter.molecules.geometry import Structure, check_geometry
from molscatter.scattering.cores import across_processes, across_streams, across_threads
from molscatter.scattering.devices import best_device
from molscatter.scattering.precision import full_precision


def compute_features(
    descriptor: Descriptor,
    structures: Sequence[Structure],
    *,
    device: torch.device | None = None,
    dtype: type[np.floating] = np.float32,
) -> NDArray[Any]:
    """The features of molecules that have passed `check_all`, (molecules, features).

    Args:
        descriptor: Which features.
        structures: The molecules.
        device: By default, `best_device()`.
        dtype: Of the result. The work is in float32.
    """
    return map_batches(descriptor.compute, structures, descriptor, device=device, dtype=dtype)


def map_batches(
    function: Callable[[Batch], Tensor],
    structures: Sequence[Structure],
    descriptor: Descriptor,
    device: torch.device | None = None,
    dtype: type[np.floating] | None = None,
) -> NDArray[Any]:
    """The rows that `function` gives for each molecule, without gradients, on all the cores.

    Args:
        function: From a batch to (molecules, ...).
        structures: The molecules, in the order of the result.
        descriptor: It sizes the batches. One that exhausts a GPU's memory is halved.
        device: By default, `best_device()`.
        dtype: Of the result; by default, the function's.
    """
    device = device or best_device()

    def compute(rows: NDArray[np.intp]) -> NDArray[Any]:
        try:
            with torch.no_grad(), full_precision():
                return function(Batch.of([structures[row] for row in rows], device)).cpu().numpy()
        except torch.OutOfMemoryError:
            if len(rows) == 1:
                raise
        return np.concatenate([compute(half) for half in np.array_split(rows, 2)])

    sizes = np.array([len(structure.numbers) for structure in structures], int)
    order = np.argsort(-sizes, kind="stable")  # like sizes together, so that padding is small
    groups = [order[s] for s in chunks(sizes[order], descriptor.batch_atoms(device))]
    if device.type == "cuda":
        blocks = across_streams(compute, groups, device)
    elif descriptor.holds_the_gil:
        blocks = across_processes(compute, groups, device)
    else:
        blocks = across_threads(compute, groups, device)
    results = np.empty(0)
    for rows, block in zip(groups, blocks, strict=True):
        if not results.size:
            results = np.empty((len(structures), *block.shape[1:]), dtype or block.dtype)
        results[rows] = block
    return results


def check_all(structures: Sequence[Structure], *checks: Callable[[Structure], object]) -> None:
    """Check each geometry, and whatever else is asked, naming the molecule that fails."""
    for index, structure in enumerate(structures, start=1):
        if not hasattr(structure, "positions"):
            raise MolscatterError(
                f"expected a list of ase.Atoms, not of {type(structure).__name__}"
            )
        try:
            for check in (check_geometry, *checks):
                check(structure)
        except MolscatterError as error:
            raise MolscatterError(f"molecule {index}: {error}") from None
