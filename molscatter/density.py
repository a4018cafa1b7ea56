"""An electron density as a short sum of Gaussians on the nuclei, in electrons per Å³.

A term of width w and degree l is H_lm(x/w) G_w(x), with H_lm a real solid harmonic and G_w the
normalised Gaussian. These are the engine's wavelets, so a blur only widens them. Only the terms
with l = 0 hold charge: one electron each.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from molscatter.errors import unknown
from molscatter.molecules.geometry import Structure
from molscatter.molecules.shells import period

DENSITY = "electron_density"
"""What `train` calls it."""

KINDS = ("total", "valence", "deformation", "spin", "promolecular")

WIDTHS = 2.7 / 1.5 ** np.arange(17)
"""Å."""

# For each l, the places in WIDTHS that bonding changes: in the first period, the second, and past.
_BONDING = (
    (range(2, 9), range(3, 7), range(4, 7)),
    (range(2, 11), range(3, 10), range(3, 9), range(4, 7), range(5, 6)),
    (range(1, 13), range(2, 11), range(3, 11), range(4, 9), range(4, 9)),
)
MAX_DEGREE = len(_BONDING[-1]) - 1

TERMS = np.array(
    [
        (place, l, m)
        for l, places in enumerate([range(len(WIDTHS)), *_BONDING[-1][1:]])
        for place in places
        for m in range(-l, l + 1)
    ]
)
"""Each term's place in `WIDTHS`, its l and its m. The spherical ones lead."""

SPHERICAL = slice(len(WIDTHS))

Floats = NDArray[np.floating]


def gaussians(radii: Floats, blur: float = 0.0) -> Floats:
    """The spherical terms at those distances, (radii, widths)."""
    variances = WIDTHS**2 + blur**2
    return np.exp(-(radii[:, None] ** 2) / (2 * variances)) / (2 * np.pi * variances) ** 1.5


def bonding_terms(numbers: NDArray[np.int64]) -> NDArray[np.bool_]:
    """(atoms, terms): those in which an atom's deformation and spin densities are expanded."""
    table = [[l < len(row) and place in row[l] for place, l, _ in TERMS] for row in _BONDING]
    return np.array(table)[period(numbers).clip(max=len(_BONDING)) - 1]


@dataclass(frozen=True, eq=False)
class Density:
    numbers: NDArray[np.int64]
    positions: NDArray[np.float64]
    free: Floats
    """(atoms, 2, widths): each spherical free atom, and its core alone."""
    bonding: Floats
    """(atoms, 2, terms): the deformation density, and the spin density."""

    @classmethod
    def joined(cls, parts: Sequence["Density"]) -> Self:
        return cls(*(np.concatenate([vars(p)[f.name] for p in parts]) for f in fields(cls)))

    def of_atoms(self, atoms: NDArray[np.intp] | slice) -> Self:
        return type(self)(*(array[atoms] for array in vars(self).values()))

    def coefficients(self, kind: str) -> Floats:
        """(atoms, terms)."""
        if kind not in KINDS:
            raise unknown("density", kind, KINDS)
        result = self.bonding[:, int(kind == "spin")] * float(kind != "promolecular")
        if kind not in ("deformation", "spin"):
            result[:, SPHERICAL] += self.free[:, 0] - (kind == "valence") * self.free[:, 1]
        return result

    def electrons(self, kind: str = "total") -> float:
        return float(self.coefficients(kind)[:, SPHERICAL].sum(dtype=float))

    def promolecule(self, charge: int = 0) -> Self:
        """The free atoms alone. Their valence shells share a charge in proportion."""
        valence, bonding = self.free[:, 0] - self.free[:, 1], np.zeros_like(self.bonding)
        bonding[:, 0, SPHERICAL] = -charge * valence / valence.sum()
        return replace(self, bonding=bonding)


def density_of(structure: Structure) -> Density | None:
    return structure if isinstance(structure, Density) else getattr(structure, "density", None)


FreeAtoms = Mapping[int, ArrayLike]
"""By atomic number, a row of `Density.free`."""


def superpose(structure: Structure, atoms: FreeAtoms) -> Density:
    """Neutral free atoms at the nuclei."""
    numbers = np.array(structure.numbers, np.int64)
    free = np.array([atoms[number] for number in numbers.tolist()], np.float32)
    bonding = np.zeros((len(numbers), 2, len(TERMS)), np.float32)
    return Density(numbers, np.array(structure.positions, float), free, bonding)
