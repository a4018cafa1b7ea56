"""The sums that read-outs spend their time on: in torch, and fused for plain use on a CPU."""

import torch
from torch import Tensor

from molscatter.scattering.reductions import by_degree, can_fuse

VALUES_AT_ONCE = 1 << 24  # of the neighbours' weights by element; 64 MB in float32


def fields_by_element(
    angular: Tensor, radial: Tensor, species: Tensor, *, gains: Tensor, fuse: bool
) -> Tensor:
    """Σ angular × radial over each atom's neighbours of each element, times `gains`.

    Args:
        angular: (atoms, lm, neighbours).
        radial: (atoms, neighbours, scales).
        species: Each neighbour's index among the elements, (atoms, neighbours).
        gains: (lm, elements × scales).
        fuse: Whether the work repays loading Numba.

    Returns:
        (atoms, lm, elements × scales).
    """
    if fuse and can_fuse(angular, radial):
        from molscatter.features import fused

        sums = fused.fields_by_element(
            angular.numpy(), radial.numpy(), species.numpy(), gains.numpy()
        )
        return torch.from_numpy(sums)
    _, neighbours, scales = radial.shape
    elements = gains.shape[1] // scales
    step = max(VALUES_AT_ONCE // (neighbours * elements * scales), 1)
    parts = []
    for start in range(0, len(radial), step):
        atoms = slice(start, start + step)
        members = torch.nn.functional.one_hot(species[atoms], elements).to(radial)
        weights = (members[..., None] * radial[atoms, :, None]).flatten(2)
        parts.append((angular[atoms] @ weights) * gains)
    return parts[0] if len(parts) == 1 else torch.cat(parts)


def scalar_products(fields: Tensor, fuse: bool = False) -> Tensor:
    """The power spectrum Σ_m f_ma f_mb, for each l and a ≤ b. No rotation changes it.

    Args:
        fields: (atoms, lm, n).
        fuse: Whether the work repays loading Numba.

    Returns:
        (atoms, degrees × n(n + 1)/2).
    """
    if fuse and can_fuse(fields):
        from molscatter.features import fused

        return torch.from_numpy(fused.scalar_products(fields.contiguous().numpy()))
    size = fields.shape[2]
    first, second = torch.triu_indices(size, size, device=fields.device)
    products = [(block.mT @ block).flatten(1) for block in by_degree(fields)]
    return torch.cat([square[:, first * size + second] for square in products], dim=1)
