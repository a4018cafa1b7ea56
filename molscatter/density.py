"""An electron density as a short sum of Gaussians on the nuclei, in electrons per Å³.

A term of width w and degree l is H_lm(x/w) G_w(x), with H_lm a real solid harmonic and G_w the
normalised Gaussian. These are solid-harmonic wavelets, so a blur only widens them. Only the terms
with l = 0 hold charge: one electron each.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from molscatter.errors import unknown

DENSITY = "electron_density"
"""What `train` calls it."""

KINDS = ("total", "valence", "deformation", "spin", "promolecular")

WIDTHS = 2.7 / 1.5 ** np.concatenate([np.arange(17), np.arange(1.5, 16)])
"""Å. The first 17 are a ladder, and the others lie between its rungs."""

LADDER = slice(17)
"""The widths of a free atom, and the terms that hold it."""

# For each l, the indices into WIDTHS that bonding changes: in periods 1, 2, and 3 onwards.
_COARSE = (
    (range(2, 9), range(3, 7), range(4, 7)),
    (range(2, 11), range(3, 10), range(3, 9), range(4, 7), range(5, 6)),
    (range(1, 13), range(2, 11), range(3, 11), range(4, 9), range(4, 9)),
)
# With the ladder alone, a spherical shell ripples by 0.5% of its electrons, whatever else is added.
_FINE = (
    ([*range(2, 10), *range(17, 25)], range(3, 8), range(4, 7), range(4, 6)),
    ([*range(2, 14), *range(17, 29)], range(3, 11), range(3, 9), range(4, 8), range(4, 7)),
    (range(1, len(WIDTHS)), *_COARSE[-1][1:]),
)
MAX_DEGREE = len(_COARSE[-1]) - 1

TERMS = np.array(
    [
        (index, l, m)
        for l, indices in enumerate([range(LADDER.stop), *_COARSE[-1][1:]])
        for index in indices
        for m in range(-l, l + 1)
    ]
    + [(index, 0, 0) for index in range(LADDER.stop, len(WIDTHS))]
)
"""Each term's index into `WIDTHS`, its l and its m."""

COARSE_TERMS = int(np.count_nonzero(TERMS[:, 0] < LADDER.stop))
"""Those on the ladder come first. Earlier stores and models have no others."""

SPHERICAL = np.flatnonzero(TERMS[:, 1] == 0)
"""The terms that hold charge, in the order of `WIDTHS`."""

Floats = NDArray[np.floating]


def gaussians(radii: Floats, blur: float = 0.0) -> Floats:
    """A free atom's terms at those distances, (radii, widths)."""
    variances = WIDTHS[LADDER] ** 2 + blur**2
    return np.exp(-(radii[:, None] ** 2) / (2 * variances)) / (2 * np.pi * variances) ** 1.5


def bonding_terms(numbers: NDArray[np.int64], *, coarse: bool = False) -> NDArray[np.bool_]:
    """(atoms, terms): those in which an atom's deformation and spin densities are expanded."""
    rows: Sequence[Sequence[Sequence[int]]] = _COARSE if coarse else _FINE
    table = [[l < len(row) and index in row[l] for index, l, _ in TERMS.tolist()] for row in rows]
    return np.array(table)[np.searchsorted([2, 10], numbers)]  # up to helium, up to neon, past it


def with_all_terms(coefficients: Floats) -> Floats:
    """(..., terms), with zeros added if they end at `COARSE_TERMS`."""
    if coefficients.shape[-1] != COARSE_TERMS:
        return coefficients
    zeros = np.zeros_like(coefficients[..., : len(TERMS) - COARSE_TERMS])
    return np.concatenate([coefficients, zeros], axis=-1)


@dataclass(frozen=True, eq=False)
class Density:
    """A molecule's electron density, as coefficients of the `TERMS` on each nucleus.

    Attributes:
        numbers: Atomic numbers, (atoms,).
        positions: (atoms, 3), Å.
        free: (atoms, 2, widths): each spherical free atom, and its core alone.
        bonding: (atoms, 2, terms): the deformation density, and the spin density.
    """

    numbers: NDArray[np.int64]
    positions: NDArray[np.float64]
    free: Floats
    bonding: Floats

    def __post_init__(self) -> None:
        object.__setattr__(self, "bonding", with_all_terms(self.bonding))

    @property
    def is_fine(self) -> bool:
        """Whether it has more than the `COARSE_TERMS`."""
        return bool(self.bonding[..., COARSE_TERMS:].any())

    @property
    def signature(self) -> Floats:
        """`bonding` for a checksum: a coarse fit's is as it was stored, so its runs stay fresh."""
        return self.bonding if self.is_fine else self.bonding[..., :COARSE_TERMS].copy()

    @classmethod
    def joined(cls, parts: Sequence["Density"]) -> Self:
        """The atoms of all the parts, in order."""
        return cls(
            numbers=np.concatenate([part.numbers for part in parts]),
            positions=np.concatenate([part.positions for part in parts]),
            free=np.concatenate([part.free for part in parts]),
            bonding=np.concatenate([part.bonding for part in parts]),
        )

    def of_atoms(self, atoms: NDArray[np.intp] | slice) -> Self:
        """The terms on those atoms."""
        return type(self)(
            numbers=self.numbers[atoms],
            positions=self.positions[atoms],
            free=self.free[atoms],
            bonding=self.bonding[atoms],
        )

    def coefficients(self, kind: str) -> Floats:
        """The coefficients of one of the `KINDS` of density, (atoms, terms)."""
        if kind not in KINDS:
            raise unknown("density", kind, KINDS)
        deformation, spin = self.bonding[:, 0], self.bonding[:, 1]
        atoms, cores = self.free[:, 0], self.free[:, 1]
        if kind == "spin":
            return spin.copy()
        result = np.zeros_like(deformation) if kind == "promolecular" else deformation.copy()
        if kind == "valence":
            result[:, LADDER] += atoms - cores
        elif kind != "deformation":
            result[:, LADDER] += atoms
        return result

    def electrons(self, kind: str = "total") -> float:
        """The integral of one of the `KINDS` of density."""
        return float(self.coefficients(kind)[:, SPHERICAL].sum(dtype=float))

    def promolecule(self, charge: int = 0) -> Self:
        """The free atoms alone. Their valence shells share a charge in proportion."""
        valence, bonding = self.free[:, 0] - self.free[:, 1], np.zeros_like(self.bonding)
        bonding[:, 0, LADDER] = -charge * valence / valence.sum()
        return replace(self, bonding=bonding)


def density_of(structure: object) -> Density | None:
    """The density that a molecule brings along, if any."""
    return structure if isinstance(structure, Density) else getattr(structure, "density", None)


FreeAtoms = Mapping[int, ArrayLike]
"""By atomic number, a row of `Density.free`."""


def superpose(numbers: NDArray[np.int64], positions: Floats, atoms: FreeAtoms) -> Density:
    """Neutral free atoms at the nuclei, whose positions are (atoms, 3) in Å."""
    free = np.array([atoms[number] for number in numbers.tolist()], np.float32)
    bonding = np.zeros((len(numbers), 2, len(TERMS)), np.float32)
    return Density(
        numbers=numbers.copy(), positions=positions.astype(float), free=free, bonding=bonding
    )
