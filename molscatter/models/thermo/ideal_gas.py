"""What motion adds to a molecule's energy, as a rigid rotor that vibrates, in an ideal gas."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from ase import Atoms, units
from ase.thermochemistry import IdealGasThermo

from molscatter.chem.methods.spin import unpaired_electrons
from molscatter.errors import MolscatterError
from molscatter.models.arrays import Floats
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.motions import symmetry_number, turning_axes
from molscatter.molecules.units import KCAL_PER_EV

# A harmonic mode's entropy has no bound as it softens, while the hindered rotor that it stands for
# has one. So softer modes count as this (Ribeiro, Marenich, Cramer and Truhlar 2011).
SOFTEST = 100.0  # cm⁻¹
_SHAPES = {0: "monatomic", 2: "linear", 3: "nonlinear"}


@dataclass(frozen=True)
class Conditions:
    """Of a gas, in K and bar."""

    temperature: float = 298.15
    pressure: float = 1.0

    def __post_init__(self) -> None:
        if not 10 <= self.temperature <= 10_000:
            raise MolscatterError(f"the temperature is {self.temperature:g} K; give 10 to 10000")
        if not 0 < self.pressure < math.inf:
            raise MolscatterError(f"the pressure is {self.pressure:g} bar; give a positive one")


STANDARD = Conditions()


class Thermal(NamedTuple):
    """In kcal/mol above the minimum's energy, and in cal/mol/K."""

    zero_point_energy: float
    enthalpy: float
    entropy: float


@np.errstate(over="ignore")  # in the Boltzmann factor of a mode that is frozen out
def thermal(molecule: Molecule, wavenumbers: Floats, conditions: Conditions) -> Thermal:
    """For a molecule at a minimum, whose vibrations have those `wavenumbers` in cm⁻¹."""
    gas = IdealGasThermo(
        wavenumbers.clip(SOFTEST) * units.invcm,
        _SHAPES[len(turning_axes(molecule.positions))],
        atoms=Atoms(molecule.numbers, molecule.positions),
        symmetrynumber=symmetry_number(molecule),
        spin=unpaired_electrons(molecule) / 2,
    )
    temperature, pascals = conditions.temperature, 1e5 * conditions.pressure
    zero_point = wavenumbers.clip(0).sum() * units.invcm / 2
    warming = gas.get_enthalpy(temperature, verbose=False) - gas.get_ZPE_correction()
    return Thermal(
        zero_point_energy=float(zero_point * KCAL_PER_EV),
        enthalpy=float((zero_point + warming) * KCAL_PER_EV),
        entropy=float(1000 * gas.get_entropy(temperature, pascals, verbose=False) * KCAL_PER_EV),
    )
