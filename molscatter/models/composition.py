"""The composition baseline, and with it what a model knows: its elements, charges and spins."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from molscatter.density import Density
from molscatter.errors import MolscatterError
from molscatter.features.descriptor import symbols
from molscatter.models.arrays import Floats, least_squares
from molscatter.molecules.geometry import Structure

State = tuple[int, int]
"""The charge, and the multiplicity where it is stated to be above a doublet's, else 0."""

NEUTRAL: State = (0, 0)
_ORBITAL_WORDS = ("gap", "homo", "lumo", "ioniz", "ionis", "affinity", "excit")


@dataclass(frozen=True)
class Composition:
    elements: tuple[int, ...]
    states: tuple[State, ...]

    @classmethod
    def of(cls, structures: Sequence[Structure]) -> "Composition":
        numbers = np.unique(np.concatenate([s.numbers for s in structures]))
        return cls(tuple(numbers.tolist()), tuple(sorted(set(map(state_of, structures)))))

    def check(self, structure: Structure) -> None:
        if objection := self._objection(structure):
            raise MolscatterError("the model never saw {}; it was trained on {}".format(*objection))

    def covers(self, structure: Structure) -> bool:
        return not self._objection(structure)

    def _objection(self, structure: Structure) -> tuple[str, str] | None:
        """What is new about the molecule, and what is known instead."""
        if unseen := set(structure.numbers.tolist()).difference(self.elements):
            return ", ".join(symbols(sorted(unseen))), ", ".join(symbols(self.elements))
        if (state := state_of(structure)) not in self.states:
            return _describe(state), ", ".join(map(_describe, self.states))
        return None

    def columns(self, structures: Sequence[Structure]) -> Floats:
        """The count of each element, then a flag for each state but the neutral one."""
        flagged, last = [s for s in self.states if s != NEUTRAL], max(self.elements)
        counts = np.array([np.bincount(s.numbers, minlength=last + 1) for s in structures])
        flags = [[state == other for other in flagged] for state in map(state_of, structures)]
        return np.hstack([counts[:, self.elements], np.array(flags, float)])


def state_of(structure: Structure) -> State:
    """From a `Molecule`'s fields, a density's integral, or what `ase.Atoms` carry."""
    if isinstance(structure, Density):
        return round(-structure.electrons("deformation")), 0
    fields = getattr(structure, "info", None) or vars(structure)
    partial = getattr(structure, "arrays", {}).get("initial_charges", 0)
    charge = round(float(fields.get("charge", np.sum(partial))))
    multiplicity = int(fields.get("multiplicity", 0))
    return charge, multiplicity if multiplicity > 2 else 0


def is_extensive(name: str, structures: Sequence[Structure], values: Floats) -> bool:
    """Whether a property adds up over atoms: by its name, or else by which baseline fits better."""
    if any(word in name.lower() for word in _ORBITAL_WORDS):
        return False
    if name in ("energy", "free_energy", "total_energy", "atomization_energy"):
        return True
    counts = Composition.of(structures).columns(structures)
    sizes = np.array([[len(s.numbers)] for s in structures])
    summed, averaged = (
        np.std(c @ least_squares(c, values) - values) for c in (counts, counts / sizes)
    )
    return bool(summed < 0.9 * averaged)


def _describe(state: State) -> str:
    charge, multiplicity = state
    text = f"charge {charge:+d}" if charge else "charge 0"
    return f"{text} with multiplicity {multiplicity}" if multiplicity else text
