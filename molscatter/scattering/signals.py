"""Running a transform over any batch of signals, images or volumes."""

from collections.abc import Callable, Mapping
from math import prod

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from molscatter.errors import MolscatterError
from molscatter.scattering.precision import full_precision

NOUNS = {1: "signals", 2: "images", 3: "volumes"}


@full_precision()
def map_signals(
    transform: Callable[[Tensor], Tensor],
    signals: Tensor,
    *,
    shape: tuple[int, ...],
    result: tuple[int, ...],
    points_at_once: Mapping[str, int],
) -> Tensor:
    """(..., *shape) -> (..., *result), in parts of about that many points, by device type.

    `transform` gets contiguous (count, *shape), in single precision unless the input is double.
    """
    flat, batch = flat_signals(signals, shape)
    size = max(points_at_once.get(flat.device.type, 1) // prod(shape), 1)
    parts = [flat.new_zeros(0, *result), *(transform(p) for p in flat.split(size) if len(p))]
    return torch.cat(parts).view(*batch, *result)


def flat_signals(signals: Tensor | ArrayLike, shape: tuple[int, ...]) -> tuple[Tensor, torch.Size]:
    """(..., *shape) as contiguous (count, *shape), in float32 unless float64; and the `...`."""
    if not isinstance(signals, Tensor):
        array = np.asarray(signals)
        if array.dtype.kind not in "biufc":
            raise MolscatterError(f"expected an array of numbers, not of {array.dtype}")
        # Torch takes no reversed, read-only or byte-swapped array.
        signals = torch.from_numpy(array.astype(array.dtype.newbyteorder("="), order="C"))
    if signals.shape[-len(shape) :] != shape or signals.is_complex():
        raise MolscatterError(
            f"expected real {NOUNS[len(shape)]} that end in the shape {shape}, "
            f"not {signals.dtype} of shape {tuple(signals.shape)}"
        )
    flat = signals.reshape(-1, *shape).contiguous()
    return flat if flat.dtype == torch.float64 else flat.float(), signals.shape[: -len(shape)]
