"""Any ASE calculator as a label method."""

import math
import re
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from importlib.metadata import version
from typing import Any

import numpy as np
from ase import Atoms
from ase.data import chemical_symbols

from molscatter.chem.methods import is_method_name
from molscatter.chem.methods.contract import (
    ENERGIES,
    TOTAL_ENERGY,
    Computed,
    FreeAtom,
    LabelMethod,
    Request,
)
from molscatter.chem.methods.spin import impossible_state, unpaired_electrons
from molscatter.errors import MolscatterError
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.quantity import Quantity
from molscatter.molecules.units import KCAL_PER_EV


@dataclass(frozen=True, eq=False)
class CalculatorMethod(LabelMethod):
    """Labels by an ASE calculator, which runs in the calling process and is never stored.

    Attributes:
        name: The name of its source. It stands for the calculator and all its settings, so give
            other settings another name.
        calculator: The ASE calculator.
        free_atoms: Energies of neutral atoms in eV, by symbol. The calculator is asked for any
            other, so give them where it knows no lone atoms, as many learned potentials do not.
        atomization: If False, labels hold only `total_energy`, and no free atom is needed.
        reads_charge_and_spin: Whether the calculator takes them from the `Atoms`, by their initial
            charges and magnetic moments, or by `charge`, `multiplicity`, `mult` or `spin` (all
            three 2S + 1) in `info`. Otherwise ions and raised spins are refused.
    """

    kind = "CalculatorMethod"
    in_process = True
    in_workers = False

    name: str
    calculator: Any
    _: KW_ONLY
    free_atoms: Mapping[str, float] | None = None
    atomization: bool = True
    reads_charge_and_spin: bool = False

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w[\w.+-]*", self.name) or is_method_name(self.name):
            raise MolscatterError(
                f"{self.name!r} cannot name a calculator: use letters, digits and . + - _, "
                "and not the name of a built-in method"
            )
        if not hasattr(self.calculator, "get_potential_energy"):
            raise MolscatterError(f"{self.name}: {self.calculator!r} is not an ASE calculator")
        for symbol, energy in (self.free_atoms or {}).items():
            if symbol not in chemical_symbols[1:] or not math.isfinite(energy):
                raise MolscatterError(
                    f"{self.name}: free_atoms holds {symbol!r}: {energy}; "
                    "it takes energies in eV by chemical symbol"
                )

    def __str__(self) -> str:
        return self.name

    def describe(self) -> dict[str, Any]:
        calculator = type(self.calculator)
        return {
            "kind": self.kind,
            "algorithm_version": self.algorithm_version,
            "name": self.name,
            "calculator": calculator.__name__,
            "free_atoms": {s: float(energy) for s, energy in (self.free_atoms or {}).items()},
            "atomization": self.atomization,
        }

    @property
    def has_forces(self) -> bool:  # type: ignore[override]
        return "forces" in getattr(self.calculator, "implemented_properties", ["forces"])

    @property
    def quantities(self) -> Mapping[str, Quantity]:
        return ENERGIES if self.atomization else {TOTAL_ENERGY: ENERGIES[TOTAL_ENERGY]}

    def versions(self) -> dict[str, str]:
        return {"ase": version("ase")}

    def unfitness(self, molecule: Molecule) -> str | None:
        is_plain = molecule.charge == 0 and molecule.multiplicity <= 2
        if not (is_plain or self.reads_charge_and_spin):
            return (
                "it is an ion or has a raised spin, which the calculator might ignore; "
                "pass reads_charge_and_spin=True if it does read them"
            )
        return impossible_state(molecule)

    def compute(self, molecule: Molecule, request: Request) -> Computed:
        atoms = _with_charge_and_spin(molecule)
        atoms.calc = self.calculator
        # Forces first: most calculators then have the energy, and would not have it the other way.
        forces = atoms.get_forces() * KCAL_PER_EV if request.forces else None
        return Computed({TOTAL_ENERGY: float(atoms.get_potential_energy()) * KCAL_PER_EV}, forces)

    def free_atom(self, atom: Molecule, memory: float) -> FreeAtom:
        if self.free_atoms and atom.formula in self.free_atoms:
            return {"energy": float(self.free_atoms[atom.formula]) * KCAL_PER_EV}
        advice = "give its energy in free_atoms, or pass atomization=False"
        try:
            reference = super().free_atom(atom, memory)
        except Exception as error:
            raise MolscatterError(f"{type(error).__name__}: {error}; {advice}") from None
        if not math.isfinite(reference["energy"]):
            raise MolscatterError(f"its energy is {reference['energy']}; {advice}")
        return reference


def _with_charge_and_spin(molecule: Molecule) -> Atoms:
    """In each of the ways that calculators read them."""
    count, unpaired = len(molecule.numbers), unpaired_electrons(molecule)
    info = {"charge": molecule.charge} | dict.fromkeys(
        ("multiplicity", "mult", "spin"), unpaired + 1
    )
    # All on one atom, since a sum of equal shares may fall just short of the whole number.
    first = np.eye(1, count)[0]
    return Atoms(
        numbers=molecule.numbers,
        positions=molecule.positions,
        charges=molecule.charge * first,
        magmoms=unpaired * first,
        info=info,
    )
