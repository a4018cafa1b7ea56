"""DFT as a label method. PySCF is slow to import, so each function loads what it needs."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from typing import Self

import numpy as np

from molscatter.chem.dft.theory import LevelOfTheory
from molscatter.chem.methods.contract import (
    ELECTRONIC,
    ENERGIES,
    TOTAL_ENERGY,
    Computed,
    FreeAtom,
    LabelMethod,
    Request,
    Surface,
)
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.quantity import Quantity


@dataclass(frozen=True)
class Method(LevelOfTheory, LabelMethod):
    """Kohn-Sham DFT, or Hartree-Fock, with PySCF.

    Attributes:
        xc: The functional, by its name in PySCF.
        basis: The basis set, by its name in PySCF.
    """

    kind = "Method"
    has_density = True

    @classmethod
    def from_name(cls, name: str) -> Self:
        xc, _, basis = name.partition("/")
        return cls(xc=xc, basis=basis)

    @property
    def quantities(self) -> Mapping[str, Quantity]:
        return ENERGIES | ELECTRONIC | {"dft_seconds": Quantity("s")}

    def check(self) -> None:
        from molscatter.chem.dft import basis, functionals

        basis.check_basis(self)
        functionals.check_functional(self)

    def versions(self) -> dict[str, str]:
        from molscatter.chem.dft import functionals

        libraries = {name: version(name) for name in ("pyscf", "numpy")}
        return libraries | functionals.describe_functional(self)

    def unfitness(self, molecule: Molecule) -> str | None:
        from molscatter.chem.dft import planning

        return planning.unfitness(molecule, self)

    def seconds(self, molecule: Molecule) -> float:
        from molscatter.chem.dft import planning

        return planning.seconds(molecule, self)

    def memory(self, molecule: Molecule, budget: float) -> float:
        from molscatter.chem.dft import planning

        return planning.memory(molecule, self, budget)

    def compute(self, molecule: Molecule, request: Request) -> Computed:
        from molscatter.chem.dft.calculation import calculate

        result = calculate(
            molecule,
            self,
            memory=request.memory,
            forces=request.forces,
            atoms=request.free_densities,
            coarse_fit=request.coarse_fit,
        )
        values = {
            TOTAL_ENERGY: result.total_energy,
            "homo": result.homo,
            "lumo": result.lumo,
            "gap": result.lumo - result.homo,
            "dipole_moment": float(np.linalg.norm(result.dipole)),
            "dft_multiplicity": result.multiplicity,
            "spin_squared": result.spin_squared,
            "dft_seconds": result.seconds,
        }
        return Computed(values, forces=result.forces, density=result.density)

    def free_atom(self, atom: Molecule, memory: float) -> FreeAtom:
        from molscatter.chem.dft.calculation import free_atom

        return free_atom(atom, self, memory)

    def surface(self, molecule: Molecule, memory: float) -> Surface:
        from molscatter.chem.dft import calculation

        return calculation.Surface(molecule, self, memory)
