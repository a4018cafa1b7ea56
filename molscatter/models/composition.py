"""The elements, charges and spins that a model knows, and its baseline on them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from molscatter.errors import MolscatterError
from molscatter.features.descriptor import symbols
from molscatter.models.arrays import Floats
from molscatter.molecules.geometry import Structure, elements_of
from molscatter.molecules.state import ElectronicState, state_of

SINGLET_OR_DOUBLET = 0
"""The multiplicity in a model of format 1, which did not tell the two apart."""

# With fewer molecules than this, and a smaller share, no interval can be trusted for a state.
FEW_MOLECULES = 5
SMALL_SHARE = 0.1


@dataclass(frozen=True)
class Composition:
    """What the training molecules were made of.

    Attributes:
        elements: Their atomic numbers, in ascending order.
        states: Their charges and spins.
        rare_states: Those that only a few of them had.
    """

    elements: tuple[int, ...]
    states: tuple[ElectronicState, ...]
    rare_states: tuple[ElectronicState, ...] = ()

    @classmethod
    def of(cls, molecules: Sequence[Structure]) -> Self:
        counts = Counter(map(lowest_state, molecules))
        enough = min(FEW_MOLECULES, SMALL_SHARE * len(molecules))
        return cls(
            elements=tuple(elements_of(molecules)),
            states=tuple(sorted(counts)),
            rare_states=tuple(sorted(state for state in counts if counts[state] < enough)),
        )

    @classmethod
    def restore(cls, fields: Mapping[str, Any]) -> Self:
        """The inverse of `dataclasses.asdict`, after JSON."""
        return cls(
            elements=tuple(fields["elements"]),
            states=tuple(map(ElectronicState._make, fields["states"])),
            rare_states=tuple(map(ElectronicState._make, fields.get("rare_states", ()))),
        )

    def check(self, molecule: Structure) -> None:
        """Refuse an element, a charge or a spin that no training molecule had."""
        if not self.covers(molecule):
            unseen = sorted(set(molecule.numbers.tolist()).difference(self.elements))
            new = symbols(unseen) if unseen else [_describe(lowest_state(molecule))]
            known = symbols(self.elements) if unseen else map(_describe, self.states)
            raise MolscatterError(
                f"the model never saw {', '.join(new)}; it was trained on {', '.join(known)}"
            )

    def covers(self, molecule: Structure) -> bool:
        return self.has_elements(molecule) and self._known_state(molecule) in self.states

    def has_elements(self, molecule: Structure) -> bool:
        return set(molecule.numbers.tolist()).issubset(self.elements)

    def doubt(self, molecule: Structure) -> str:
        """Why a covered molecule's charge and spin may still be outside the domain, or ""."""
        state = lowest_state(molecule)
        if state in self.rare_states:
            return f"the model saw {_describe(state)} in fewer than {FEW_MOLECULES} molecules"
        if state.multiplicity == 2 and state not in self.states:
            return "it is a radical, and the model does not record whether it saw any"
        return ""

    def columns(self, molecules: Sequence[Structure]) -> Floats:
        """(molecules, columns): each element's count, then a flag for each ion or open shell."""
        size, elements = max(self.elements) + 1, np.array(self.elements)
        counts = np.fromiter(
            (np.bincount(molecule.numbers, minlength=size)[elements] for molecule in molecules),
            (float, len(elements)),
        )
        flagged = [state for state in self.states if state.charge or state.multiplicity > 1]
        flags = [[own == state for state in flagged] for own in map(self._known_state, molecules)]
        return np.hstack([counts, np.array(flags, float)])

    def _known_state(self, molecule: Structure) -> ElectronicState:
        state = lowest_state(molecule)
        if state not in self.states and state.multiplicity <= 2:
            return ElectronicState(state.charge, SINGLET_OR_DOUBLET)
        return state


def lowest_state(molecule: Structure) -> ElectronicState:
    """An unstated multiplicity becomes the lowest that the number of electrons allows."""
    charge, multiplicity = state_of(molecule)
    electrons = int(molecule.numbers.sum()) - charge
    return ElectronicState(charge, multiplicity or 1 + electrons % 2)


def _describe(state: ElectronicState) -> str:
    charge = f"charge {state.charge:+d}" if state.charge else "charge 0"
    if state.multiplicity == SINGLET_OR_DOUBLET:
        return charge
    spin = {1: "a closed shell", 2: "a radical"}.get(state.multiplicity)
    return f"{charge} as {spin}" if spin else f"{charge} with multiplicity {state.multiplicity}"
