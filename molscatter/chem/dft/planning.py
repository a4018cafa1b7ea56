"""What is known before any SCF: whether a method fits a molecule, and what the job will take."""

import ctypes
import re
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from pyscf import gto
from pyscf.dft import dft_parser, libxc, rks

from molscatter.chem.dft.basis import element_basis, function_counts, is_known
from molscatter.chem.dft.level import Level
from molscatter.chem.methods.spin import impossible_state, unpaired_electrons
from molscatter.errors import MolscatterError
from molscatter.molecules.molecule import Molecule
from molscatter.workers import Job

MAX_FUNCTIONS = 2000  # the fitted integrals of so many fill 160 GB of scratch space
LEAST_MEMORY = 0.3e9
NEARBY_FUNCTIONS = 400  # about as many as reach one grid point
POINTS_PER_ATOM = 5000  # of the search grid, with room to spare
LEAST_SECONDS = 0.2
SECONDS_PER_WORK = 1e-5  # about 2 s for 120 basis functions on 15 atoms
OPEN_SHELL_COST = 4  # two spins, and a stability analysis
ENERGY_IN_3D = 1 | 128  # Libxc's XC_FLAGS_HAVE_EXC and XC_FLAGS_3D


def check_level(level: Level) -> None:
    if not is_known(level.basis):
        raise MolscatterError(
            f"unknown basis {level.basis!r}; use one of PySCF's, such as def2-svp or cc-pvtz"
        )
    try:
        with warnings.catch_warnings(action="ignore"):
            if not (terms := describe_functional(level)["functional"]):
                raise KeyError(level.xc)
            if re.search(r"_D3?\b", terms) and not dft_parser.parse_dft(level.functional)[2]:
                raise NotImplementedError("it would leave out the dispersion term")
            if not _has_energy(level):
                raise NotImplementedError("it defines no energy for a molecule")
            hydrogen = gto.M(atom="H 0 0 0; H 0 0 0.74", verbose=0)
            trial = rks.RKS(hydrogen, level.functional).set(chkfile=None)
            trial.grids.level = trial.nlcgrids.level = 0
            trial.energy_tot(trial.get_init_guess(key="1e"))
    except RuntimeError as error:
        reason = " ".join(str(error).split())
        raise MolscatterError(f"PySCF cannot run functional {level.xc!r}: {reason}") from None
    except (LookupError, ValueError, AssertionError):
        raise MolscatterError(
            f"unknown functional {level.xc!r}; use one of PySCF's, such as pbe0, b3lyp or r2scan"
        ) from None


def _has_energy(level: Level) -> bool:
    """Libxc aborts the process when it is asked for the energy of a mere potential."""
    library, functional = libxc._itrf, libxc.XCFunctionalCache(level.functional)
    details = [ctypes.c_void_p(library.xc_func_get_info(term)) for term in functional.xc_objs]
    return all(
        library.xc_func_info_get_flags(each) & ENERGY_IN_3D == ENERGY_IN_3D for each in details
    )


def describe_functional(level: Level) -> dict[str, str]:
    """Libxc's version, and the terms that the functional's name stands for in it."""
    names = {number: name for name, number in libxc.available_libxc_functionals().items()}
    (exchange, *_), terms = libxc.parse_xc(level.functional)
    parts = [("HF", exchange), *((names[number], weight) for number, weight in terms)]
    functional = " + ".join(f"{weight:g}*{name}" for name, weight in parts if weight)
    return {"libxc": libxc.libxc_version(), "functional": functional}


def unfitness(molecule: Molecule, level: Level) -> str | None:
    """Why the method cannot treat the molecule, or None if it can."""
    try:
        functions = size(molecule, level)[0]
    except MolscatterError as error:
        return str(error)
    if functions > MAX_FUNCTIONS:
        return f"it has {functions} basis functions; the limit is {MAX_FUNCTIONS}"
    charge = molecule.charge
    core = sum(element_basis(level.basis, z).core_electrons for z in molecule.numbers.tolist())
    cause = impossible_state(molecule, core)
    if cause:
        return cause
    electrons = int(molecule.numbers.sum()) - core - charge
    unpaired = unpaired_electrons(molecule, core)
    if (electrons + unpaired) // 2 > functions:
        return (
            f"charge {charge} and multiplicity {unpaired + 1} need more orbitals than the "
            f"{functions} of basis {level.basis!r}"
        )
    return None


def size(molecule: Molecule, level: Level) -> tuple[int, int]:
    """Its orbital and auxiliary functions."""
    counts = [function_counts(level.basis, number) for number in molecule.numbers.tolist()]
    orbital, auxiliary = np.sum(counts, axis=0).tolist()
    return orbital, auxiliary


def seconds(molecule: Molecule, level: Level) -> float:
    """A rough time on one core."""
    work = size(molecule, level)[0] ** 2 * len(molecule.numbers)
    if unpaired_electrons(molecule):
        work *= OPEN_SHELL_COST
    return LEAST_SECONDS + SECONDS_PER_WORK * work


def memory(molecule: Molecule, level: Level, budget: float) -> float:
    """The bytes that make it fastest, within `budget`.

    With less, it keeps fewer basis values and its integrals go to disk.
    """
    orbital, auxiliary = size(molecule, level)
    tensors = 2 if libxc.rsh_coeff(level.functional)[0] else 1
    integrals = 1.25 * 8 * tensors * auxiliary * orbital**2 / 2
    basis_values = 8 * 4 * min(orbital, NEARBY_FUNCTIONS) * POINTS_PER_ATOM * len(molecule.numbers)
    return min(LEAST_MEMORY + integrals + basis_values, max(budget, LEAST_MEMORY))


def plan(task: Callable[..., Any], molecule: Molecule, level: Level, budget: float) -> Job:
    allowed = memory(molecule, level, budget)
    return Job(molecule, partial(task, molecule, level, memory=allowed), allowed)
