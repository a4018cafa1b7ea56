"""A model as an ASE calculator."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ase import Atoms
from ase.calculators import calculator

from molscatter.errors import MolscatterError, UnfamiliarWarning
from molscatter.models.file import load_model
from molscatter.models.model import Answer, Model
from molscatter.models.potential.kind import precise_energies
from molscatter.molecules.geometry import check_geometry
from molscatter.molecules.molecule import AS_GIVEN, Molecule
from molscatter.molecules.state import meaning_of, state_of
from molscatter.molecules.units import KCAL_PER_EV
from molscatter.scattering.devices import computing_on

ROUND_OFF = 1e-15  # Å, ASE's default tolerance
_ASE_OPTIONS = ("restart", "ignore_bad_restart_file", "label", "atoms", "directory")


class NoForcesError(MolscatterError, calculator.PropertyNotImplementedError):
    """ASE knows it as a property that the calculator lacks."""


class Calculator(calculator.Calculator):
    """Energies in eV and forces in eV/Å, from a model of an energy.

    The forces are the gradient of `free_energy`, as in ASE. That equals `energy`, except for a
    Δ-model of minima, whose forces are its base's alone.

    `dipole`, in e·Å about the origin, and `charges` come from `organic`, and from the models that
    started from it. Other models have learned no partial charges.

    Beside ASE's own properties, `results` holds:

    - `uncertainty`: half the width of the energy's 90% interval, in eV;
    - `novelty`, and `atom_novelty` of shape (atoms,): above 1 is unlike the training set;
    - `unfamiliar`: whether the geometry is outside the model's domain. The first such geometry
      also gives an `UnfamiliarWarning`.

    Args:
        model: A model, the path of its file, or `"organic"`.
        device: `"cpu"`, `"cuda"` or `"cuda:N"`. By default, a GPU if one works.
        **options: `charge` and `multiplicity`, or any other key that states them in `atoms.info`.
            They must agree with what the atoms state.
    """

    discard_results_on_any_change = True

    def __init__(
        self, model: str | Path | Model, *, device: str | None = None, **options: Any
    ) -> None:
        self.model = model if isinstance(model, Model) else load_model(model)
        if not isinstance(self.model, Model):
            raise MolscatterError("the model predicts electron densities, not energies")
        if not self.model.target.is_energy:
            raise MolscatterError(
                f"the model predicts {self.model.target.name}, which is not known to be a "
                "molecule's energy; declare an energy's unit when you add it"
            )
        self.implemented_properties = ["energy", "free_energy"]
        if self.model.has_forces:
            self.implemented_properties.append("forces")
        if self.model.charge_source:
            self.implemented_properties += ["dipole", "charges"]
        self.device = device
        self._has_warned = False
        super().__init__(**options)

    def set(self, **options: Any) -> dict[str, Any]:
        for key in options:
            if not meaning_of(key) and key not in _ASE_OPTIONS:
                raise MolscatterError(
                    f"Calculator has no option {key!r}; it takes charge, multiplicity and device"
                )
        return super().set(**options)

    def get_property(
        self, name: str, atoms: Atoms | None = None, allow_calculation: bool = True
    ) -> Any:
        if name == "forces" and not self.model.has_forces:
            raise NoForcesError(f"the model gives no forces: {self.model.lack_of_forces()}")
        return super().get_property(name, atoms, allow_calculation)

    def check_state(self, atoms: Atoms, tol: float = ROUND_OFF) -> list[str]:
        # With no tolerance ASE compares exactly, which is several times quicker.
        changes = super().check_state(atoms, tol if tol > ROUND_OFF else None)
        # ASE does not look at `info`, where a charge, a spin or a base value may have changed.
        if not changes and self._inputs(atoms) != self._inputs(self.atoms):
            return ["info"]
        return changes

    def calculate(
        self,
        atoms: Atoms | None = None,
        properties: Sequence[str] = ("energy",),
        system_changes: Sequence[str] = calculator.all_changes,
    ) -> None:
        super().calculate(atoms, properties, system_changes)
        needs_forces = "forces" in properties
        with computing_on(self.device), precise_energies(not needs_forces):
            molecule = Molecule.from_atoms(self.atoms, self.parameters)
            answer = self._answer(molecule, needs_forces=needs_forces)
            source, charges = self.model.charge_source, None
            if source and ("dipole" in properties or "charges" in properties):
                charges = source.partial_charges(molecule)
        self.results = {
            "energy": answer.value / KCAL_PER_EV,
            "free_energy": (answer.value - answer.forceless_part) / KCAL_PER_EV,
            "uncertainty": answer.half_width / KCAL_PER_EV,
            "novelty": answer.novelty,
            "atom_novelty": answer.atom_novelty,
            "unfamiliar": bool(answer.doubt),
        }
        if self.model.has_forces and answer.forces is not None:
            self.results["forces"] = answer.forces / KCAL_PER_EV
        if charges is not None:
            self.results |= {"charges": charges, "dipole": charges @ molecule.positions}
        if answer.doubt and not self._has_warned:
            self._has_warned = True
            message = f"the molecule has left the model's domain: {answer.doubt}"
            warnings.warn(message, UnfamiliarWarning, stacklevel=_CALLER)

    def _answer(self, molecule: Molecule, *, needs_forces: bool) -> Answer:
        check_geometry(molecule)
        if self.model.has_forces:
            # Energies and forces lie on one surface, however the first geometry was made.
            molecule = replace(molecule, geometry=AS_GIVEN)
        self.model.check(molecule)
        if self.model.has_forces:
            try:
                return self.model.answer_with_forces(molecule)
            except MolscatterError:
                if needs_forces:  # some features have an energy where they have no gradient
                    raise
        (answer,) = self.model.answers([molecule])
        if isinstance(answer, MolscatterError):
            raise answer
        return answer

    def _inputs(self, atoms: Atoms) -> object:
        if self.model.base and not self.model.has_forces:
            return state_of(atoms, self.parameters), Molecule.from_atoms(atoms.copy()).properties
        return state_of(atoms, self.parameters)


_CALLER = 6  # frames up from `calculate`, past our `get_property` and ASE's three getters
