"""The sums that read-outs spend their time on: in torch, and fused for plain use on a CPU."""

import torch
from torch import Tensor

from molscatter.scattering.reductions import by_degree, can_fuse


def fields_by_kind(
    angular: Tensor, radial: Tensor, kinds: Tensor, gains: Tensor, fuse: bool
) -> Tensor:
    """Σ angular (atoms, lm, n) × radial (atoms, n, scales) over the n of each kind, times `gains`.

    `kinds` is (atoms, n), and the result (atoms, lm, kinds × scales).
    """
    if fuse and can_fuse(angular, radial):
        from molscatter.features import fused

        return torch.from_numpy(
            fused.fields_by_kind(*(t.numpy() for t in (angular, radial, kinds, gains)))
        )
    members = torch.nn.functional.one_hot(kinds, gains.shape[1] // radial.shape[2]).to(radial)
    return (angular @ (members[..., None] * radial[:, :, None]).flatten(2)) * gains


def scalar_products(fields: Tensor, fuse: bool = False) -> Tensor:
    """For fields (atoms, lm, n), Σ_m f_ma f_mb for each l and a ≤ b. No rotation changes it."""
    if fuse and can_fuse(fields):
        from molscatter.features import fused

        return torch.from_numpy(fused.scalar_products(fields.contiguous().numpy()))
    size = fields.shape[2]
    first, second = torch.triu_indices(size, size, device=fields.device)
    return torch.cat(
        [(f.mT @ f).flatten(1)[:, first * size + second] for f in by_degree(fields)], 1
    )
