"""Molecular energies in milliseconds, learned from DFT with solid-harmonic scattering."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from molscatter.errors import MolscatterError, UnfamiliarWarning, WrongLabelWarning
    from molscatter.features.transformer import Scattering
    from molscatter.models.calculator import Calculator
    from molscatter.models.file import load_model
    from molscatter.models.model import Model
    from molscatter.models.relaxing import relax
    from molscatter.models.training.in_memory import fit
    from molscatter.scattering.devices import computing_on
    from molscatter.scattering.images import MorletScattering2D
    from molscatter.scattering.volumes import HarmonicScattering3D
    from molscatter.storage.atoms import load_atoms
    from molscatter.storage.dataset import open_dataset
    from molscatter.storage.densities import load_densities

__all__ = [
    "Calculator",
    "HarmonicScattering3D",
    "Model",
    "MolscatterError",
    "MorletScattering2D",
    "Scattering",
    "UnfamiliarWarning",
    "WrongLabelWarning",
    "computing_on",
    "fit",
    "load_atoms",
    "load_densities",
    "load_model",
    "open_dataset",
    "relax",
]

# Imported on first use: torch, xarray and scikit-learn take a second each.
_HOMES = {
    "Calculator": "models.calculator",
    "HarmonicScattering3D": "scattering.volumes",
    "Model": "models.model",
    "MolscatterError": "errors",
    "MorletScattering2D": "scattering.images",
    "Scattering": "features.transformer",
    "UnfamiliarWarning": "errors",
    "WrongLabelWarning": "errors",
    "computing_on": "scattering.devices",
    "fit": "models.training.in_memory",
    "load_atoms": "storage.atoms",
    "load_densities": "storage.densities",
    "load_model": "models.file",
    "open_dataset": "storage.dataset",
    "relax": "models.relaxing",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return resolve_name("importlib.metadata:version")("molscatter")
    if name not in _HOMES:
        raise AttributeError(f"module 'molscatter' has no attribute {name!r}")
    return resolve_name(f"molscatter.{_HOMES[name]}:{name}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
