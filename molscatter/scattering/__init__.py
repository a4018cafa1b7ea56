"""Scattering transforms of signals, as differentiable torch modules.

Nothing here knows chemistry, and importing it loads only torch and NumPy. The transforms leave
torch's thread count, floating-point modes and random generators as they found them.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from molscatter.scattering.haar import HaarScattering
from molscatter.scattering.images import MorletScattering2D
from molscatter.scattering.rototranslation import RotoTranslationScattering2D
from molscatter.scattering.scattering1d import Scattering1D
from molscatter.scattering.scattering2d import Scattering2D
from molscatter.scattering.synthesis import synthesize
from molscatter.scattering.volumes import HarmonicScattering3D

if TYPE_CHECKING:
    from molscatter.scattering.affine import AffineClassifier

__all__ = [
    "AffineClassifier",
    "HaarScattering",
    "HarmonicScattering3D",
    "MorletScattering2D",
    "RotoTranslationScattering2D",
    "Scattering1D",
    "Scattering2D",
    "synthesize",
]

_NEED_SKLEARN = {"AffineClassifier": "affine"}


def __getattr__(name: str) -> Any:
    if name not in _NEED_SKLEARN:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_NEED_SKLEARN[name]}"), name)
