"""What some models need of a molecule besides its geometry: a density, or a cheaper value."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from molscatter.chem.dft import Method
from molscatter.density import FreeAtoms, density_of, superpose
from molscatter.errors import MolscatterError
from molscatter.models.arrays import Floats
from molscatter.models.composition import state_of
from molscatter.models.densities.model import DensityModel
from molscatter.molecules.geometry import Structure
from molscatter.molecules.molecule import UNSTATED, Molecule
from molscatter.molecules.units import IN_EV_FOR_ASE, KCAL_PER_EV


@dataclass(frozen=True)
class Preparation:
    density: str = ""
    """The one that the features scatter: promolecular, learned or scf."""
    atoms: FreeAtoms = field(default_factory=dict)
    operator: DensityModel | None = None
    base: str = ""
    """The property, as `column@source`, that the regressor corrects."""
    column: str = ""
    """Its plain name, where an input may give it by that: never a name that the target has too."""
    unit: str = ""
    method: Method | None = None
    """It computes the SCF density; and the base too, if `references` are given."""
    references: dict[str, float] = field(default_factory=dict)
    """The energies of the method's free atoms, by symbol."""

    def __bool__(self) -> bool:
        return bool(self.density or self.base)

    def check(self, structure: Structure) -> None:
        if self.operator:
            self.operator.check(structure)

    def with_cheap_densities(self, molecules: list[Molecule]) -> list[Molecule]:
        if self.operator:
            densities = self.operator.predict(molecules)
        elif self.density == "promolecular":
            densities = [superpose(m, self.atoms).promolecule(m.charge) for m in molecules]
        else:
            return molecules
        return [replace(m, density=d) for m, d in zip(molecules, densities, strict=True)]

    def completed(self, structures: Sequence[Structure]) -> list[Molecule | MolscatterError]:
        """Each with its density and base value, or why it has none. DFT runs only if it must."""
        molecules = self.with_cheap_densities(list(map(_as_molecule, structures)))
        results: list[Molecule | MolscatterError] = [*molecules]
        if self.method and (pending := [i for i, m in enumerate(molecules) if self._lacks(m)]):
            calculated = self._calculated([molecules[place] for place in pending])
            for place, result in zip(pending, calculated, strict=True):
                results[place] = result
        return [
            MolscatterError(f"the model needs its {lack}, which it does not bring")
            if isinstance(result, Molecule) and (lack := self._lacks(result))
            else result
            for result in results
        ]

    def offsets(self, molecules: Sequence[Structure]) -> Floats:
        """The base values of completed molecules; zeros, if there is no base."""
        return np.array([self._base_of(m) if self.base else 0.0 for m in molecules])

    def _base_of(self, molecule: Structure) -> float:
        values = getattr(molecule, "properties", {})
        return values.get(self.base, values.get(self.column, np.nan))

    def _lacks(self, molecule: Molecule) -> str:
        if self.base and np.isnan(self._base_of(molecule)):
            return f"value of {self.column or self.base}"
        return "electron density" if self.density and not molecule.density else ""

    def _calculated(self, molecules: list[Molecule]) -> list[Molecule | MolscatterError]:
        from molscatter.chem.dft import calculation, planning  # PySCF is slow to import
        from molscatter.chem.dft.pool import Pool
        from molscatter.chem.dft.properties import values_of

        assert self.method
        task = partial(calculation.calculate, atoms=self.atoms if self.density == "scf" else None)
        references = {symbol: {"energy": energy} for symbol, energy in self.references.items()}
        causes = {m: planning.unfitness(m, self.method) for m in molecules}
        found: dict[Molecule, Molecule] = {}
        with Pool() as pool:
            fit = [molecule for molecule in molecules if not causes[molecule]]
            for done in pool.run(planning.plan(task, m, self.method, pool.memory) for m in fit):
                molecule, causes[done.key] = done.key, done.cause
                if done.result:
                    values = values_of(molecule, done.result, references) if references else {}
                    base = {self.base: values[self.base.rpartition("@")[0]]} if values else {}
                    found[molecule] = replace(
                        molecule,
                        properties={**molecule.properties, **base},
                        density=done.result.density or molecule.density,
                    )
        return [found.get(m) or MolscatterError(f"{self.method}: {causes[m]}") for m in molecules]


def _as_molecule(structure: Structure) -> Molecule:
    from ase.calculators.singlepoint import SinglePointCalculator  # slow to import

    if isinstance(structure, Molecule):
        return replace(structure)  # a copy, so that a repeated one is a key of its own
    info = getattr(structure, "info", {})
    calculator = getattr(structure, "calc", None)  # where ASE puts the energy that it reads
    given = info | calculator.results if isinstance(calculator, SinglePointCalculator) else info
    values = {k: float(v) for k, v in given.items() if isinstance(v, int | float | np.number)}
    return Molecule(
        np.asarray(structure.numbers),
        structure.positions,
        state_of(structure)[0],
        int(info.get("multiplicity", UNSTATED)),
        properties={k: v * KCAL_PER_EV if k in IN_EV_FOR_ASE else v for k, v in values.items()},
        density=density_of(structure),
    )
