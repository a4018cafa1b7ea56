"""GFN2-xTB (Bannwarth, Ehlert and Grimme 2019), through tblite."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import Any

import numpy as np
from ase.data import chemical_symbols

from molscatter.chem.methods.contract import (
    ELECTRONIC,
    ENERGIES,
    TOTAL_ENERGY,
    Computed,
    LabelMethod,
    Request,
)
from molscatter.chem.methods.spin import impossible_state, unpaired_electrons
from molscatter.errors import MolscatterError
from molscatter.molecules.molecule import UNSTATED, Molecule
from molscatter.molecules.quantity import Quantity
from molscatter.molecules.units import BOHR, DEBYE_PER_E_BOHR, EV_PER_HARTREE, KCAL_PER_HARTREE

RADON = 86
F_IN_CORE = range(58, 72)  # cerium to lutetium, which all have three valence electrons
MAX_ATOMS = 2000  # time grows as the cube, and memory as the square
ACCURACY = 0.01  # scales tblite's thresholds; isopropanol's forces are then good to 3e-5 kcal/mol/Å
KT = 9.5e-4  # hartree: the electronic temperature of 300 K that belongs to the method
COOLING = ((1,), (30, 10, 3, 1))
"""Temperatures to pass through, in units of `KT`: at first none, then a slow way down."""


@dataclass(frozen=True)
class XTB(LabelMethod):
    """GFN2-xTB, up to radon. An unstated spin is the lowest, which it always favours."""

    kind = "GFN2-xTB"
    in_process = True

    def __str__(self) -> str:
        return "gfn2-xtb"

    @property
    def quantities(self) -> Mapping[str, Quantity]:
        return ENERGIES | ELECTRONIC

    def versions(self) -> dict[str, str]:
        return {"tblite": version("tblite")}

    def seconds(self, molecule: Molecule) -> float:
        atoms = len(molecule.numbers)
        return 2e-4 * atoms + 3e-7 * atoms**3

    def memory(self, molecule: Molecule, budget: float) -> float:
        return 4000 * len(molecule.numbers) ** 2

    def unfitness(self, molecule: Molecule) -> str | None:
        heaviest = molecule.numbers.max()
        if heaviest > RADON:
            return f"it holds {chemical_symbols[heaviest]}, and the parameters end at Rn"
        if len(molecule.numbers) > MAX_ATOMS:
            return f"it has {len(molecule.numbers)} atoms; the limit is {MAX_ATOMS}"
        if molecule.multiplicity != UNSTATED and _has_frozen_f_shell(molecule):
            return "a lanthanide's f electrons are frozen in its core, so no spin can be stated"
        return impossible_state(molecule)

    def compute(self, molecule: Molecule, request: Request) -> Computed:
        # Given 0, tblite takes the lowest spin that its valence electrons allow.
        unpaired = 0 if _has_frozen_f_shell(molecule) else unpaired_electrons(molecule)
        result = _converge(molecule, unpaired)
        levels = result["orbital-energies"] * EV_PER_HARTREE
        electrons = round(result["orbital-occupations"].sum())
        spin_up = (electrons + unpaired + 1) // 2
        # tblite drops, without a word, the electrons that its minimal basis cannot hold.
        has_charge = abs(result["charges"].sum() - molecule.charge) < 0.01
        if not has_charge or unpaired > electrons or spin_up > len(levels):
            raise MolscatterError("its valence orbitals cannot hold this charge and spin")
        homo = levels[spin_up - 1] if spin_up else np.nan
        lumo = levels[spin_up] if spin_up < len(levels) else np.nan
        centre = np.average(molecule.positions, axis=0, weights=molecule.numbers) / BOHR
        dipole = (result["dipole"] - molecule.charge * centre) * DEBYE_PER_E_BOHR
        values = {
            TOTAL_ENERGY: float(result["energy"]) * KCAL_PER_HARTREE,
            "homo": float(homo),
            "lumo": float(lumo),
            "gap": float(lumo - homo),
            "dipole_moment": float(np.linalg.norm(dipole)),
        }
        forces = -result["gradient"] * KCAL_PER_HARTREE / BOHR if request.forces else None
        return Computed(values, forces)


def _has_frozen_f_shell(molecule: Molecule) -> bool:
    return any(number in F_IN_CORE for number in molecule.numbers.tolist())


def _converge(molecule: Molecule, unpaired: int) -> Any:
    """tblite's result. It raises an error of its own where the charges do not converge."""
    from tblite.exceptions import TBLiteRuntimeError
    from tblite.interface import Calculator

    calculator = Calculator(
        "GFN2-xTB",
        molecule.numbers,
        molecule.positions / BOHR,
        charge=molecule.charge,
        uhf=unpaired,
        logger=lambda message: None,
    )
    calculator.set("verbosity", 0)
    calculator.set("accuracy", ACCURACY)
    # On one thread the sums come in one order, and small molecules gain nothing from more.
    with _thread_pools().limit(limits=1, user_api="openmp"):
        for temperatures in COOLING:
            with suppress(TBLiteRuntimeError):
                result = None
                for temperature in temperatures:
                    calculator.set("temperature", temperature * KT)
                    result = calculator.singlepoint(result)
                return result
            calculator.set("mixer-damping", 0.1)
    raise MolscatterError(
        "the charges did not converge, even from a hot start; check the geometry, charge and spin"
    )


@cache
def _thread_pools() -> Any:
    """Of the libraries that are loaded, which takes milliseconds to find out."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
