"""Cutting a stream of molecules into batches of about the same number of atoms."""

from collections.abc import Callable, Iterable, Iterator


def batches_by_atoms[Item](
    items: Iterable[Item], atoms: int, size: Callable[[Item], int]
) -> Iterator[list[Item]]:
    """Consecutive batches, read as they are needed. None is empty.

    Args:
        items: Molecules, or whatever holds them.
        atoms: A batch ends with the item that brings it to this many atoms.
        size: The number of atoms in an item.
    """
    batch: list[Item] = []
    total = 0
    for item in items:
        batch.append(item)
        total += size(item)
        if total >= atoms:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch
