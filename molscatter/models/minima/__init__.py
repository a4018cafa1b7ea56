"""Minima of a model's energy, found for many molecules at once."""

from molscatter.models.minima.conformers import lowest_conformers
from molscatter.models.minima.surface import Surface

__all__ = ["Surface", "lowest_conformers"]
