"""How a signal is extended to the periodic grid on which it is filtered."""

from typing import Literal, NamedTuple, get_args

import numpy as np
import torch
from torch import Tensor

from molscatter.errors import unknown
from molscatter.scattering.caching import cached_table

Padding = Literal["reflect", "symmetric", "zero", "periodic"]


class PaddedAxis(NamedTuple):
    """One axis of that grid."""

    size: int
    """Of the signal."""
    padded: int
    start: int
    """Where the signal starts on the grid."""


def checked_padding(padding: Padding | None, tight: bool) -> Padding:
    """The padding to use. Only a periodic signal has a norm that filters can keep."""
    if padding is None:
        return "periodic" if tight else "reflect"
    if padding not in get_args(Padding):
        raise unknown("padding", str(padding), get_args(Padding))
    return padding


def pad(signals: Tensor, axes: tuple[PaddedAxis, ...], padding: Padding) -> Tensor:
    """(count, *sizes) to (count, *padded sizes)."""
    for dimension, axis in enumerate(axes, start=1):
        if padding == "zero":
            zero = torch.zeros_like(signals.narrow(dimension, 0, 1))
            signals = torch.cat([signals, zero], dim=dimension)
        sources = _sources(axis, padding, signals.device)
        if dimension == signals.ndim - 1:  # `index_select` is slow along the last axis
            signals = signals.gather(dimension, sources.expand(*signals.shape[:-1], -1))
        else:
            signals = signals.index_select(dimension, sources)
    return signals


@cached_table
def _sources(axis: PaddedAxis, padding: Padding, device: torch.device) -> Tensor:
    """The sample at each point of the grid. The one after the last stands for zero."""
    before = (axis.padded - axis.size) // 2
    samples, widths = np.arange(axis.size), (before, axis.padded - axis.size - before)
    if padding == "zero":
        sources = np.pad(samples, widths, constant_values=axis.size)
    else:
        sources = np.pad(samples, widths, mode="wrap" if padding == "periodic" else padding)
    return torch.from_numpy(np.roll(sources, axis.start - before)).to(device)
