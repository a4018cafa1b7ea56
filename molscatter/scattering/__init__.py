"""Scattering transforms of signals, as differentiable torch modules.

Nothing here knows chemistry, and importing it loads only torch and NumPy. The transforms leave
torch's thread count, floating-point modes and random generators as they found them.
"""

from molscatter.scattering.images import MorletScattering2D
from molscatter.scattering.volumes import HarmonicScattering3D

__all__ = ["HarmonicScattering3D", "MorletScattering2D"]
