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
from molscatter.chem.dft.method import Method
from molscatter.chem.dft.pool import Job
from molscatter.errors import MolscatterError
from molscatter.molecules.molecule import UNSTATED, Molecule

MAX_FUNCTIONS = 2000  # the fitted integrals of so many fill 160 GB of scratch space
LEAST_MEMORY = 0.3e9
NEARBY_FUNCTIONS = 400  # about as many as reach one grid point
POINTS_PER_ATOM = 5000  # of the search grid, with room to spare
ENERGY_IN_3D = 1 | 128  # Libxc's XC_FLAGS_HAVE_EXC and XC_FLAGS_3D


def check_method(method: Method) -> None:
    if not is_known(method.basis):
        raise MolscatterError(
            f"unknown basis {method.basis!r}; use one of PySCF's, such as def2-svp or cc-pvtz"
        )
    try:
        with warnings.catch_warnings(action="ignore"):
            if not (terms := describe_functional(method)["functional"]):
                raise KeyError(method.xc)
            if re.search(r"_D3?\b", terms) and not dft_parser.parse_dft(method.functional)[2]:
                raise NotImplementedError("it would leave out the dispersion term")
            if not _has_energy(method):
                raise NotImplementedError("it defines no energy for a molecule")
            hydrogen = gto.M(atom="H 0 0 0; H 0 0 0.74", verbose=0)
            trial = rks.RKS(hydrogen, method.functional).set(chkfile=None)
            trial.grids.level = trial.nlcgrids.level = 0
            trial.energy_tot(trial.get_init_guess(key="1e"))
    except RuntimeError as error:
        reason = " ".join(str(error).split())
        raise MolscatterError(f"PySCF cannot run functional {method.xc!r}: {reason}") from None
    except (LookupError, ValueError, AssertionError):
        raise MolscatterError(
            f"unknown functional {method.xc!r}; use one of PySCF's, such as pbe0, b3lyp or r2scan"
        ) from None


def _has_energy(method: Method) -> bool:
    """Libxc aborts the process when it is asked for the energy of a mere potential."""
    library, functional = libxc._itrf, libxc.XCFunctionalCache(method.functional)
    details = [ctypes.c_void_p(library.xc_func_get_info(term)) for term in functional.xc_objs]
    return all(
        library.xc_func_info_get_flags(each) & ENERGY_IN_3D == ENERGY_IN_3D for each in details
    )


def describe_functional(method: Method) -> dict[str, str]:
    """Libxc's version, and the terms that the functional's name stands for in it."""
    names = {number: name for name, number in libxc.available_libxc_functionals().items()}
    (exchange, *_), terms = libxc.parse_xc(method.functional)
    parts = [("HF", exchange), *((names[number], weight) for number, weight in terms)]
    functional = " + ".join(f"{weight:g}*{name}" for name, weight in parts if weight)
    return {"libxc": libxc.libxc_version(), "functional": functional}


def unfitness(molecule: Molecule, method: Method) -> str | None:
    """Why the method cannot treat the molecule, or None if it can."""
    try:
        functions = size(molecule, method)[0]
    except MolscatterError as error:
        return str(error)
    if functions > MAX_FUNCTIONS:
        return f"it has {functions} basis functions; the limit is {MAX_FUNCTIONS}"
    charge, multiplicity = molecule.charge, molecule.multiplicity
    core = sum(element_basis(method.basis, z).core_electrons for z in molecule.numbers.tolist())
    electrons = int(molecule.numbers.sum()) - core - charge
    unpaired = electrons % 2 if multiplicity == UNSTATED else multiplicity - 1
    if electrons < 1:
        return f"charge {charge:+d} leaves it no electrons" + " outside its cores" * bool(core)
    if not 0 <= unpaired <= electrons or (electrons - unpaired) % 2:
        return (
            f"multiplicity {multiplicity} is impossible with charge {charge}, "
            f"which gives it {electrons + core} electrons"
        )
    if (electrons + unpaired) // 2 > functions:
        return (
            f"charge {charge} and multiplicity {unpaired + 1} need more orbitals than the "
            f"{functions} of basis {method.basis!r}"
        )
    return None


def size(molecule: Molecule, method: Method) -> tuple[int, int]:
    """Its orbital and auxiliary functions."""
    counts = [function_counts(method.basis, number) for number in molecule.numbers.tolist()]
    orbital, auxiliary = np.sum(counts, axis=0).tolist()
    return orbital, auxiliary


def duration(molecule: Molecule, method: Method) -> float:
    """In proportion to the time that it should take."""
    is_open = molecule.multiplicity > 1 or (molecule.numbers.sum() - molecule.charge) % 2
    return size(molecule, method)[0] ** 2 * len(molecule.numbers) * (4 if is_open else 1)


def plan(task: Callable[..., Any], molecule: Molecule, method: Method, budget: float) -> Job:
    """A job for `task(molecule, method, memory=...)`, with the memory that makes it fastest.

    Where the budget is less, it keeps fewer basis values and its integrals go to disk.
    """
    orbital, auxiliary = size(molecule, method)
    tensors = 2 if libxc.rsh_coeff(method.functional)[0] else 1
    integrals = 1.25 * 8 * tensors * auxiliary * orbital**2 / 2
    basis_values = 8 * 4 * min(orbital, NEARBY_FUNCTIONS) * POINTS_PER_ATOM * len(molecule.numbers)
    memory = min(LEAST_MEMORY + integrals + basis_values, max(budget, LEAST_MEMORY))
    return Job(molecule, partial(task, molecule, method, memory=memory), memory)
