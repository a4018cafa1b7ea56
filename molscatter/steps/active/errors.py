"""A model's errors on test molecules, one by one."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from molscatter.errors import MolscatterError
from molscatter.models.arrays import Floats
from molscatter.models.model import Answer, Model
from molscatter.molecules.molecule import AS_GIVEN, Molecule
from molscatter.storage.records import Ids
from molscatter.storage.store import Store


@dataclass(frozen=True, kw_only=True)
class Errors:
    """Arrays are (molecules,). NaN stands where the model has no answer, or the store no forces."""

    ids: Ids
    values: Floats
    """Prediction minus label."""
    half_width: Floats
    forces: Floats
    """The mean absolute error of a molecule's components, in kcal/mol/Å."""

    @classmethod
    def of(cls, model: Model, store: Store, target: str, ids: Ids) -> Self:
        molecules = {m.id: m for m in store.molecules(ids) if _is_answerable(model, m)}
        answers = dict(zip(molecules, model.answers(list(molecules.values())), strict=True))
        labelled = store.forces(target, list(molecules)) if model.has_forces else {}
        predicted, half_width, forces = np.full((3, len(ids)), np.nan)
        for row, id_ in enumerate(ids.tolist()):
            if isinstance(answer := answers.get(id_), Answer):
                predicted[row], half_width[row] = answer.value, answer.half_width
            if id_ in labelled:
                with suppress(MolscatterError):  # some features have no gradient at a symmetry
                    found = model.answer_with_forces(replace(molecules[id_], geometry=AS_GIVEN))
                    assert found.forces is not None
                    forces[row] = np.abs(found.forces - labelled[id_]).mean()
        values = predicted - store.values_of(target, ids)
        return cls(ids=ids, values=values, half_width=half_width, forces=forces)

    @property
    def tested(self) -> int:
        return int(np.isfinite(self.values).sum())

    @property
    def mae(self) -> float | None:
        return _mean_size(self.values)

    @property
    def force_mae(self) -> float | None:
        return _mean_size(self.forces)

    def __str__(self) -> str:
        if self.mae is None:
            return "no test molecule yet"
        forces = "" if self.force_mae is None else f", and {self.force_mae:.3g} for forces,"
        return f"test MAE {self.mae:.3g}{forces} on {self.tested} molecules"


def _mean_size(errors: Floats) -> float | None:
    return None if np.isnan(errors).all() else float(np.nanmean(np.abs(errors)))


def _is_answerable(model: Model, molecule: Molecule) -> bool:
    try:
        model.check(molecule)
    except MolscatterError:
        return False
    return True
