"""The sums that the transforms spend their time on: in torch, and fused for plain use on a CPU."""

from collections.abc import Iterable, Sequence
from functools import cache
from importlib.util import find_spec
from math import isqrt

import numpy as np
import torch
from torch import Tensor

FUSED_POWERS = (0.5, 1.0, 2.0, 3.0)
MANY_ROWS = 64  # for fewer distances, loading Numba would cost more than it saves


def modulus(fields: Iterable[Tensor]) -> Tensor:
    """√Σ field², one field at a time so that the work stays in the cache."""
    others = iter(fields)
    first = next(others)
    # The floor keeps gradients finite where every field is zero.
    total = torch.addcmul(first.new_full((), 1e-36), first, first)
    for field in others:
        total.addcmul_(field, field)
    return total.sqrt_()


def modulus_of_products(left: Tensor, right: Tensor, sizes: list[int]) -> Tensor:
    """The modulus of several matrix products, (batch, rows, columns).

    Args:
        left: Their left factors side by side, (batch, rows, terms).
        right: Their right factors, (batch, terms, columns).
        sizes: How many of the terms belong to each product.
    """
    if not can_fuse(left, right):
        return modulus(map(torch.bmm, left.split(sizes, 2), right.split(sizes, 1)))
    from molscatter.scattering import fused

    pairs = zip(left.contiguous().numpy(), right.numpy(), strict=True)
    return _stacked([fused.modulus_of_products(a, b, np.array(sizes)) for a, b in pairs])


def power_sums(values: Tensor, weights: Tensor, powers: Sequence[float]) -> Tensor:
    """Σ weights × values^q, (batch, channels, powers).

    Args:
        values: (batch, channels, points), none negative.
        weights: (batch, points).
        powers: The exponents q.
    """
    if not (can_fuse(values) and set(powers).issubset(FUSED_POWERS)):
        sums = [weights[:, None] @ (values if q == 1 else values**q).mT for q in powers]
        return torch.cat(sums, dim=1).mT
    from molscatter.scattering import fused

    columns = [FUSED_POWERS.index(q) for q in powers]
    tables = map(fused.power_sums, values.numpy(), weights.numpy())
    return _stacked([table[:, columns] for table in tables])


def manhattan(first: Tensor, second: Tensor) -> Tensor:
    """The L¹ distances between the rows of two matrices, (first, second).

    For 576 × 4000 rows of 276 values on one core, Numba took 25 ms and `torch.cdist` 227 ms.
    """
    if len(first) < MANY_ROWS or not can_fuse(first, second):
        return torch.cdist(first, second, p=1)
    from molscatter.scattering import fused

    distances = fused.manhattan(first.contiguous().numpy(), second.T.contiguous().numpy())
    return torch.from_numpy(distances)


def by_degree(fields: Tensor) -> tuple[Tensor, ...]:
    """Splits (points, lm, ...) into (points, 2l + 1, ...) for each degree l."""
    degrees = range(isqrt(fields.shape[1]))
    return fields.split([2 * l + 1 for l in degrees], dim=1)


def can_fuse(*tensors: Tensor) -> bool:
    """Whether a Numba loop can take these. Torch alone gives the same numbers."""
    plain = all(t.is_cpu and t.dtype == torch.float32 and not t.requires_grad for t in tensors)
    return plain and has_numba()


@cache
def has_numba() -> bool:
    """A GPU machine may lack it."""
    return find_spec("numba") is not None


def _stacked(arrays: list[np.ndarray]) -> Tensor:
    return torch.from_numpy(arrays[0][None] if len(arrays) == 1 else np.stack(arrays))
