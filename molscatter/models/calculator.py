"""A saved model as an ASE calculator."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

from ase import Atoms
from ase.calculators import calculator

from molscatter.errors import MolscatterError
from molscatter.models.composition import state_of
from molscatter.models.file import load_model
from molscatter.models.model import Model
from molscatter.molecules.units import KCAL_PER_EV


class Calculator(calculator.Calculator):
    """Energies in eV and forces in eV/Å. The charge is read from `atoms.info`."""

    implemented_properties: ClassVar = ["energy", "free_energy", "forces"]

    def __init__(self, model: str | Path | Model, **options: Any) -> None:
        super().__init__(**options)
        self.model = model if isinstance(model, Model) else load_model(model)
        if not isinstance(self.model, Model):
            raise MolscatterError("the model predicts electron densities, not energies")
        if (target := self.model.target).unit != "kcal/mol" or not target.extensive:
            raise MolscatterError(
                f"the model predicts {target.name}, which is not known to be a molecule's energy; "
                "declare an energy's unit when you add it"
            )

    def check_state(self, atoms: Atoms, tol: float = 1e-15) -> list[str]:
        changes = super().check_state(atoms, tol)  # ASE does not look at `info`
        return changes or ["charge"] * (state_of(atoms) != state_of(self.atoms))

    def calculate(
        self,
        atoms: Atoms | None = None,
        properties: Sequence[str] = ("energy",),
        system_changes: Sequence[str] = calculator.all_changes,
    ) -> None:
        super().calculate(atoms, properties, system_changes)
        if "forces" not in properties and not self.model.has_forces:
            energy = self.model.predict([self.atoms]).item() / KCAL_PER_EV
            self.results = {"energy": energy, "free_energy": energy}
            return
        energy, forces = (x / KCAL_PER_EV for x in self.model.energy_and_forces(self.atoms))
        self.results = {"energy": energy, "free_energy": energy, "forces": forces}
