"""Running a transform over any batch of volumes or images."""

from collections.abc import Callable, Mapping
from math import prod

import torch
from torch import Tensor

from molscatter.errors import MolscatterError
from molscatter.scattering.precision import full_precision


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
    signals = torch.as_tensor(signals)
    if signals.shape[-len(shape) :] != shape or signals.is_complex():
        raise MolscatterError(
            f"expected real {'volumes' if len(shape) == 3 else 'images'} that end in the shape "
            f"{shape}, not {signals.dtype} of shape {tuple(signals.shape)}"
        )
    flat = signals.reshape(-1, *shape).contiguous()
    flat = flat if flat.dtype == torch.float64 else flat.float()
    size = max(points_at_once.get(flat.device.type, 1) // prod(shape), 1)
    parts = [flat.new_zeros(0, *result), *(transform(p) for p in flat.split(size) if len(p))]
    return torch.cat(parts).view(*signals.shape[: -len(shape)], *result)
