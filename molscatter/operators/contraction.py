"""Keeping a map a contraction, and finding its fixed point."""

from collections.abc import Callable
from math import ceil, log

import torch
from torch import Tensor

RATE = 0.9  # the largest Lipschitz constant that a contraction here may have


def shrinkage(bound: Tensor) -> Tensor:
    """The factor that brings a bound on a Lipschitz constant down to `RATE`, if it is above."""
    return RATE / bound.clamp(min=RATE)


def fixed_point(step: Callable[[Tensor], Tensor], start: Tensor, rate: float = RATE) -> Tensor:
    """Banach's iteration, for as many steps as `rate` needs to reach round-off, or until it has."""
    precision = torch.finfo(start.dtype).eps
    v = start
    for _ in range(ceil(log(precision * (1 - rate)) / log(max(rate, 0.1)))):
        before = v
        v = step(v)
        if (v - before).abs().sum() <= precision * v.abs().sum() / 4:
            break
    return v
