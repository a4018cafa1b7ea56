"""Molecular energies in milliseconds, learned from DFT with solid-harmonic scattering."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from molscatter.errors import MolscatterError
    from molscatter.features.transformer import Scattering
    from molscatter.models.calculator import Calculator
    from molscatter.models.file import load_model
    from molscatter.scattering.images import MorletScattering2D
    from molscatter.scattering.volumes import HarmonicScattering3D
    from molscatter.storage.dataset import open_dataset
    from molscatter.storage.densities import load_densities

__all__ = [
    "Calculator",
    "HarmonicScattering3D",
    "MolscatterError",
    "MorletScattering2D",
    "Scattering",
    "load_densities",
    "load_model",
    "open_dataset",
]

# Imported on first use: torch, xarray and scikit-learn take a second each.
_HOMES = {
    "Calculator": "models.calculator",
    "HarmonicScattering3D": "scattering.volumes",
    "MolscatterError": "errors",
    "MorletScattering2D": "scattering.images",
    "Scattering": "features.transformer",
    "load_densities": "storage.densities",
    "load_model": "models.file",
    "open_dataset": "storage.dataset",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'molscatter' has no attribute {name!r}")
    return getattr(import_module(f"molscatter.{_HOMES[name]}"), name)
