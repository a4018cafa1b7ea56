"""The radial shapes of an atom's terms, and the bound that makes the operator a contraction."""

from math import pi

import numpy as np
import torch
from torch import Tensor, nn

from molscatter.density import SPHERICAL, TERMS, WIDTHS, bonding_terms
from molscatter.operators.contraction import shrinkage
from molscatter.scattering.caching import cached_table

SHELLS = TERMS[TERMS[:, 2] == 0]
"""The pairs of width and l, each of which has a term for every m."""
SHELL_OF = torch.from_numpy(np.cumsum(TERMS[:, 2] == -TERMS[:, 1]) - 1)
LM_OF = torch.from_numpy(TERMS[:, 1] * (TERMS[:, 1] + 1) + TERMS[:, 2])
UNIT = 0.02  # about what one neighbour does to an atom, for each of its valence electrons

_RADII = torch.logspace(-2.5, 1.1, 64, dtype=torch.float64)  # Å
_VOLUMES = 4 * pi * _RADII**3 * (_RADII[1] / _RADII[0]).log()


def bounded(terms: Tensor) -> Tensor:
    """Each row ψ of (atoms, terms), scaled down if need be to keep ∫|ψ| + |∫ψ| below 1."""
    # The root mean square of ψ on a sphere bounds its mean size there.
    harmonics = (terms @ _profiles(terms.dtype, terms.device)).unflatten(1, (len(_RADII), -1))
    variation = (harmonics.square().sum(2) + 1e-30).sqrt() @ _VOLUMES.to(terms)
    return terms * shrinkage(variation + terms[:, SPHERICAL].sum(1).abs())[:, None]


def shapes_of(elements: tuple[int, ...]) -> Tensor:
    """(elements, shells, shells): nearly orthonormal mixtures, as nearby widths overlap."""
    radial, same = _radial(SHELLS), torch.from_numpy(SHELLS[:, 1, None] == SHELLS[:, 1])
    gram = (radial * _VOLUMES * 4 * (_RADII + 0.15) ** 3) @ radial.T * same
    used = torch.from_numpy(bonding_terms(np.array(elements))[:, TERMS[:, 2] == 0])
    mask = used[:, :, None] & used[:, None]
    values, vectors = torch.linalg.eigh(gram * mask)
    return ((vectors * (values + 3e-3).rsqrt()[:, None]) @ vectors.mT * mask * same).float()


def _radial(table: np.ndarray) -> Tensor:
    """(terms, radii): each term's root mean square on a sphere."""
    widths, l = torch.from_numpy(WIDTHS[table[:, 0], None]), torch.from_numpy(table[:, 1, None])
    x = _RADII / widths
    return x**l * torch.exp(-x.square() / 2) / (2 * pi * widths**2) ** 1.5 / (2 * l + 1).sqrt()


@cached_table
def _profiles(dtype: torch.dtype, device: torch.device) -> Tensor:
    """(terms, radii × lm)."""
    table = (_radial(TERMS)[..., None] * nn.functional.one_hot(LM_OF)[:, None]).flatten(1)
    return table.where(table > 1e-20, 0).to(device, dtype)  # denormal numbers are slow
