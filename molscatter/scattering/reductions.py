"""The sums that the engine spends its time on: in torch, and fused for plain use on a CPU."""

from collections.abc import Iterator, Sequence
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

import numpy as np
import torch
from torch import Tensor

MANY_ROWS = 64  # for fewer distances, loading Numba would cost more than it saves


def modulus(fields: Iterator[Tensor]) -> Tensor:
    """√Σ field², one field at a time so that the work stays in the cache."""
    first = next(fields)
    # The floor keeps gradients finite where every field is zero.
    total = torch.addcmul(first.new_full((), 1e-36), first, first)
    for field in fields:
        total.addcmul_(field, field)
    return total.sqrt_()


def modulus_of_products(left: Tensor, right: Tensor, sizes: list[int]) -> Tensor:
    """The modulus of the batched products of left's columns and right's rows, split by `sizes`."""
    if fused := _fused_for(left, right):
        pairs = zip(left.contiguous().numpy(), right.numpy(), strict=True)
        return _stacked([fused.modulus_of_products(*pair, np.array(sizes)) for pair in pairs])
    return modulus(map(torch.bmm, left.split(sizes, 2), right.split(sizes, 1)))


def power_sums(values: Tensor, weights: Tensor, powers: Sequence[float]) -> Tensor:
    """(batch, channels, q): Σ weights (batch, points) × values (batch, channels, points)^q."""
    if (fused := _fused_for(values)) and set(powers).issubset(fused.POWERS):
        sums = list(map(fused.power_sums, values.numpy(), weights.numpy()))
        return _stacked([rows[:, [fused.POWERS.index(q) for q in powers]] for rows in sums])
    return torch.cat(
        [weights[:, None] @ (values if q == 1 else values**q).mT for q in powers], 1
    ).mT


def scalar_products(fields: Tensor) -> Tensor:
    """Moving to `features.invariants`."""
    size = fields.shape[2]
    first, second = torch.triu_indices(size, size, device=fields.device)
    return torch.cat(
        [(f.mT @ f).flatten(1)[:, first * size + second] for f in by_degree(fields)], 1
    )


def can_fuse(*tensors: Tensor) -> bool:
    return _fused_for(*tensors) is not None


def manhattan(first: Tensor, second: Tensor) -> Tensor:
    """The L¹ distances between the rows of two matrices."""
    if len(first) >= MANY_ROWS and (fused := _fused_for(first, second)):
        return torch.from_numpy(
            fused.manhattan(first.contiguous().numpy(), second.T.contiguous().numpy())
        )
    return torch.cdist(first, second, p=1)


def by_degree(fields: Tensor) -> tuple[Tensor, ...]:
    """(atoms, lm, ...) -> for each l, (atoms, m, ...)."""
    return fields.split(list(range(1, 2 * round(fields.shape[1] ** 0.5), 2)), dim=1)


def _stacked(arrays: list[np.ndarray]) -> Tensor:
    return torch.from_numpy(arrays[0][None] if len(arrays) == 1 else np.stack(arrays))


def _fused_for(*tensors: Tensor) -> ModuleType | None:
    plain = all(t.is_cpu and t.dtype == torch.float32 and not t.requires_grad for t in tensors)
    return _fused() if plain else None


@cache
def _fused() -> ModuleType | None:
    """A GPU machine may have no Numba, and torch alone gives the same numbers."""
    return import_module("molscatter.scattering.fused") if find_spec("numba") else None
