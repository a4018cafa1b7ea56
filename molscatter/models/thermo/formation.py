"""Heats of formation at 298.15 K, from one model's enthalpies and a few numbers fitted to it."""

import hashlib
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from molscatter.chem.methods.spin import unpaired_electrons
from molscatter.features.descriptor import symbols
from molscatter.models.file import ORGANIC_PATH
from molscatter.models.model import Model
from molscatter.models.thermo.species import Species
from molscatter.molecules.molecule import Molecule

SHIPPED = ORGANIC_PATH.with_name("organic-formation.json")
CLOSED_SHELL, OTHER = "neutral closed shells", "ions and radicals"
UNFITTED = 4.0  # kcal/mol, that each atom of an element without measured heats adds to the interval


class Heat(NamedTuple):
    """A heat of formation and half the width of its 90% interval, in kcal/mol."""

    value: float
    half_width: float
    note: str = ""


@dataclass(frozen=True)
class Formation:
    """What turns a model's enthalpies into heats of formation.

    Attributes:
        model: The `fingerprint` of the one model that the numbers belong to.
        offsets: What an atom of each element adds, kcal/mol.
        unfitted: The elements that no measured molecule held. Their offsets are the free atoms'.
        widths: For each `family_of`, the half-width over `spread`.
        typical_width: The median half-width of the model's own intervals, kcal/mol.
    """

    model: str
    offsets: Mapping[str, float]
    unfitted: list[str]
    widths: Mapping[str, float]
    typical_width: float

    @classmethod
    def of(cls, model: Model) -> Self | None:
        """The shipped numbers, if they were fitted to this very model."""
        shipped = cls(**json.loads(SHIPPED.read_text())) if SHIPPED.exists() else None
        return shipped if shipped and shipped.model == fingerprint(model) else None

    def offset(self, molecule: Molecule) -> float:
        """Its heat of formation less its enthalpy."""
        return sum(self.offsets[symbol] for symbol in symbols(molecule.numbers))

    def spread(self, species: Species) -> float:
        """The model's error, and that of its level of theory, which grows with the heavy atoms."""
        heavy = max(int((species.minimum.molecule.numbers > 1).sum()), 1)
        return math.hypot(species.minimum.answer.half_width / self.typical_width, heavy**0.5 / 2)

    def heat(self, species: Species) -> Heat:
        """That of a species from the model that these numbers belong to."""
        molecule = species.minimum.molecule
        if not set(symbols(molecule.numbers)).issubset(self.offsets):  # any free atom has an energy
            return Heat(math.nan, math.nan, "its element has no heat of formation here")
        value = species.thermal().enthalpy + self.offset(molecule)
        half_width = self.widths[family_of(molecule)] * self.spread(species)
        unfitted = [symbol for symbol in symbols(molecule.numbers) if symbol in self.unfitted]
        if not unfitted:
            return Heat(value, half_width)
        note = f"no measured heat was fitted for {', '.join(sorted(set(unfitted)))}"
        return Heat(value, half_width + UNFITTED * len(unfitted), note)


def family_of(molecule: Molecule) -> str:
    """Each has intervals of its own."""
    return OTHER if molecule.charge or unpaired_electrons(molecule) else CLOSED_SHELL


def fingerprint(model: Model) -> str:
    """A hash of all that the model has learned, whatever file it came from."""
    digest = hashlib.sha256()
    for _, array in sorted(model.arrays().items()):
        digest.update(np.asarray(array).tobytes())
    return digest.hexdigest()[:16]
