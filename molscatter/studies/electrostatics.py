"""The Coulomb energy of Gaussian charges as a short weighted sum of squared wavelet norms.

The l = 1 wavelets of scale s pass a²(sω)² exp(−s²ω²) of the power at frequency ω. Weighted by s²
and integrated over log s, that is a²/2ω²: the Coulomb kernel, up to a constant. The trapezoid
rule over three scales to an octave is exact to 1e-7, so only the range grows with the precision.
"""

from math import ceil, log, log2, pi
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import erf

from molscatter.errors import MolscatterError
from molscatter.features.fields import moduli_of_gaussians
from molscatter.features.frames import align
from molscatter.features.integrals import refuse_too_large
from molscatter.models.arrays import Floats
from molscatter.scattering.devices import best_device
from molscatter.scattering.grid import Grid, box_of
from molscatter.scattering.wavelets import amplitude

PER_OCTAVE = 3
FINEST_PRECISION = 1e-6


class WaveletSum(NamedTuple):
    """An energy, scale by scale."""

    scales: Floats
    """Å."""
    terms: Floats
    """Each scale's weighted squared norm, in e²/Å."""

    @property
    def energy(self) -> float:
        """In e²/Å."""
        return float(self.terms.sum())


def closed_form(positions: Floats, charges: Floats, width: float) -> float:
    """½ ∬ ρρ/r for Gaussians of that width (Å), self-energies included, in e²/Å."""
    distances = np.linalg.norm(positions[:, None] - positions, axis=2) + 1e-12
    return float(charges @ (erf(distances / (2 * width)) / distances) @ charges / 2)


def wavelet_sum(positions: Floats, charges: Floats, width: float, precision: float) -> WaveletSum:
    """The energy of `closed_form`, from the wavelet moduli of the charges' density.

    Args:
        positions: (charges, 3), Å.
        charges: (charges,), in units of e, of any sign.
        width: Of each charge's Gaussian, Å.
        precision: About the relative error to allow, from 1e-6 to 1.
    """
    if not FINEST_PRECISION <= precision < 1 or not 0.01 <= width <= 100:
        raise MolscatterError(
            f"give a precision from {FINEST_PRECISION:g} to 1, and a width from 0.01 to 100"
        )
    centres = align(torch.tensor(positions, dtype=torch.float64))[None].to(best_device())
    weights = centres.new_tensor(charges)[None, None]
    # What is left out falls as s⁴ below the finest scale, and as 1/s³ above the coarsest.
    finest = width * precision**0.25
    coarsest = (2 * width + centres.norm(dim=2).max().item()) * precision ** (-1 / 3)
    scales = finest * 2 ** (np.arange(ceil(PER_OCTAVE * log2(coarsest / finest)) + 1) / PER_OCTAVE)
    box = box_of(centres, step=width / 2)
    norms = []
    for scale in scales:
        grid = Grid.around(box, width=float(np.hypot(scale, width)), spacing=0.4, like=centres)
        refuse_too_large(grid, channels=1, planes=len(charges))
        *_, field = moduli_of_gaussians(
            centres, weights, sigma=width, scale=scale, max_degree=1, nodes=grid.nodes
        )
        norms.append(grid.integrals(field, [2.0]).item())
    terms = 4 * pi * log(2) / PER_OCTAVE * (scales / amplitude(1)) ** 2 * norms
    # From afar all charges are one point, whose terms fall as 1/s: the last takes their sum.
    terms[-1] /= 1 - 2 ** (-1 / PER_OCTAVE)
    return WaveletSum(scales, terms)
