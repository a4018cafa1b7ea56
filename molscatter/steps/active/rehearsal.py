"""GFN2-xTB as a stand-in for labels that are not yet paid for. No model ever learns from it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self, cast

import numpy as np

from molscatter.chem.methods.contract import TOTAL_ENERGY, LabelMethod, Request
from molscatter.chem.xtb import XTB
from molscatter.errors import MolscatterError
from molscatter.models.arrays import Floats
from molscatter.models.bases import ModelBase
from molscatter.models.model import Model, base_values
from molscatter.models.selection import Rehearsal
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.property_name import PropertyName
from molscatter.output.progress import progress_bar
from molscatter.steps.runs import TrainingRequest
from molscatter.storage.store import Store

METHOD = XTB()


@dataclass(frozen=True)
class StandIn:
    """Estimates of `target` by xTB's `column`, each computed once."""

    target: str
    column: str
    _by_id: dict[int, float] = field(default_factory=dict, repr=False)

    @classmethod
    def suiting(cls, method: LabelMethod, request: TrainingRequest) -> Self | None:
        """None where labels are as quick as xTB, the model corrects it, or it lacks the target."""
        column = PropertyName.parse(request.target).column
        if method.quantities[column].is_energy:
            column = TOTAL_ENERGY  # the baseline takes up the free atoms
        suits = column in METHOD.quantities and not (method.in_process or request.delta)
        return cls(request.target, column) if suits else None

    def rehearse(
        self, store: Store, model: Model, known: Sequence[Molecule], candidates: Sequence[Molecule]
    ) -> Rehearsal:
        molecules = [*known, *candidates]
        lacking = [molecule for molecule in molecules if molecule.id not in self._by_id]
        with progress_bar(f"rehearsing with {METHOD}", len(lacking)) as advance:
            for molecule in lacking:
                self._by_id[molecule.id] = self._estimate(molecule)
                advance(1)
        bases = from_start(model, molecules)
        estimates = np.array([self._by_id[molecule.id] for molecule in molecules]) - bases
        labels = store.values_of(self.target, [molecule.id for molecule in known])
        return Rehearsal(labels - bases[: len(known)], *np.split(estimates, [len(known)]))

    def _estimate(self, molecule: Molecule) -> float:
        with suppress(MolscatterError):
            if not METHOD.unfitness(molecule):
                return METHOD.compute(molecule, Request()).values[self.column]
        return np.nan


def from_start(model: Model, molecules: Sequence[Molecule]) -> Floats:
    """The energies by the potential that the model corrects; 0 where there is none."""
    energies, base = np.zeros(len(molecules)), model.base
    if isinstance(base, ModelBase):
        rows = [row for row, molecule in enumerate(molecules) if base.composition.covers(molecule)]
        attached = cast(list[Molecule], base.attach([molecules[row] for row in rows]))
        energies[rows] = base_values(base, attached)
    return energies
