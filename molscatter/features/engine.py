"""Runs a descriptor over many molecules, in batches that suit the device."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from molscatter.errors import MolscatterError, unknown
from molscatter.features.batch import Batch, best_device
from molscatter.features.descriptor import Descriptor
from molscatter.geometry import Structure, check_geometry

ENGINES = ("torch", "kymatio")

T = TypeVar("T")
R = TypeVar("R")


def compute_features(
    descriptor: Descriptor,
    structures: Sequence[Structure],
    engine: str = "torch",
    device: torch.device | None = None,
) -> NDArray[np.float32]:
    """(molecules, features). The structures must have passed `check_geometry`."""
    if engine not in ENGINES:
        raise unknown("engine", engine, ENGINES)
    if engine == "kymatio":
        from molscatter.features.kymatio_engine import KymatioEngine

        return KymatioEngine.around(descriptor, structures).transform(structures)
    return map_batches(descriptor.compute, structures, descriptor, device)


def map_batches(
    function: Callable[[Batch], Tensor],
    structures: Sequence[Structure],
    descriptor: Descriptor,
    device: torch.device | None = None,
) -> NDArray[Any]:
    """The rows that `function` gives for each molecule, in batches sized for the descriptor."""
    device = device or best_device()

    def compute(rows: NDArray[np.intp]) -> NDArray[Any]:
        try:
            with torch.no_grad():
                return function(Batch.of([structures[row] for row in rows], device)).cpu().numpy()
        except torch.OutOfMemoryError:
            if len(rows) == 1:
                raise
        return np.concatenate([compute(half) for half in np.array_split(rows, 2)])

    sizes = np.array([len(structure.numbers) for structure in structures], int)
    order = np.argsort(-sizes, kind="stable")  # like sizes together, so that padding is small
    groups = [order[s] for s in runs(sizes[order], descriptor.atoms_per_batch[device.type])]
    results = np.empty(0)
    for rows, block in zip(groups, across_cores(compute, groups, device), strict=True):
        if not results.size:
            results = np.empty((len(structures), *block.shape[1:]), block.dtype)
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


def runs(sizes: Sequence[int] | NDArray[np.integer], budget: int) -> list[slice]:
    """Consecutive slices whose sizes add up to about `budget`, of at least one item each."""
    bins = (np.cumsum(sizes) - sizes) // budget
    starts = np.flatnonzero(np.diff(bins, prepend=-1)).tolist()
    return list(map(slice, starts, [*starts[1:], len(sizes)]))


def across_cores(work: Callable[[T], R], jobs: Sequence[T], device: torch.device) -> Iterator[R]:
    """`map`, with one job to a core: a job's arrays are too small for torch to split well."""
    cores = torch.get_num_threads()
    if device.type != "cpu" or len(jobs) == 1:
        yield from map(work, jobs)
        return
    # Freeing one large block stops glibc from handing each later array back to the system,
    # which would cost a page fault for every 4 kB of every field.
    torch.empty(30 << 20, dtype=torch.uint8)
    pool = ThreadPoolExecutor(cores, initializer=torch.set_num_threads, initargs=(1,))
    try:
        yield from pool.map(work, jobs)
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)
