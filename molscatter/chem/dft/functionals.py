"""Whether PySCF would compute the functional that a name stands for in the literature."""

import ctypes
import re
import warnings

from pyscf import gto, lib
from pyscf.dft import dft_parser, libxc, rks

from molscatter.chem.dft.theory import LevelOfTheory
from molscatter.errors import MolscatterError

ENERGY_IN_3D = 1 | 128  # Libxc's XC_FLAGS_HAVE_EXC and XC_FLAGS_3D

# What PySCF would get wrong without a word, by patterns in the names of Libxc's terms.
UNSUPPORTED_TERMS = {
    r"CAMY|LCY|SFAT|YUKAWA": "it separates ranges by a Yukawa kernel, and PySCF would use erf",
    r"RVV10": "PySCF would put VV10 in the place of its rVV10 correlation",
    r"VDW": "PySCF would leave out its vdW-DF correlation",
    r"_K_|_EPC": "it holds a term that is neither exchange nor correlation of electrons",
}
NEEDS_DISPERSION = r"_D3?$|CF22D|COACH"
# And by patterns in the name itself.
MISLEADING_NAMES = {
    r"3c$": "a composite method has a basis and corrections of its own, which are not applied",
    r"^wb97x-d4": "its meaning changes with PySCF's version; use wb97x-v or wb97x-d3bj",
    r"^b97-d[34]": "PySCF would take the hybrid B97 for it, and not the GGA B97-D",
    r"^lda$": "PySCF would leave out correlation; write svwn, or slater for exchange alone",
    r"^zlp$": "Libxc has two of this name; write lda_xc_zlp or mgga_xc_zlp",
}
SAYS_IT_IS_A_PART = r"[,+]|^(hf|slater)$|(lda|gga)_[xc](_|$)"
# Outside brackets, and neither a minus sign before a weight or a space, nor in an exponent.
HYPHEN = re.compile(r"(?<=\w)(?<![\d.]e)-(?=\w)(?![\d.]+\*)(?![^(]*\))")


def check_functional(theory: LevelOfTheory) -> None:
    """Raises `MolscatterError` unless PySCF runs it whole, as what its name says."""
    try:
        with warnings.catch_warnings(action="ignore"):
            flaw = _flaw(theory)
            if flaw is None:
                _try_on_hydrogen(theory)
    except RuntimeError as error:
        flaw = " ".join(str(error).split())
    except (LookupError, ValueError, AssertionError):
        raise MolscatterError(
            f"unknown functional {theory.xc!r}; use one of PySCF's, such as pbe0, b3lyp or r2scan"
        ) from None
    if flaw:
        raise MolscatterError(f"cannot run functional {theory.xc!r}: {flaw}")


def describe_functional(theory: LevelOfTheory) -> dict[str, str]:
    """Libxc's version, and the terms that the functional's name stands for in it."""
    terms = " + ".join(f"{weight:g}*{name}" for name, weight in _terms(theory.functional).items())
    return {"libxc": libxc.libxc_version(), "functional": terms}


def _flaw(theory: LevelOfTheory) -> str | None:
    for pattern, flaw in MISLEADING_NAMES.items():
        if re.search(pattern, theory.xc):
            return flaw
    formula, _, dispersion = dft_parser.parse_dft(theory.functional)
    misread = _misread_hyphen(formula)
    if misread:
        return misread
    terms = _terms(formula)
    if not terms:
        raise KeyError(theory.xc)
    for pattern, flaw in UNSUPPORTED_TERMS.items():
        if any(re.search(pattern, term) for term in terms):
            return flaw
    if not dispersion and any(re.search(NEEDS_DISPERSION, term) for term in terms):
        return "PySCF would leave out its dispersion term"
    if not all(_has_energy(number) for number, _ in libxc.parse_xc(formula)[1]):
        return "it defines no energy for a molecule"
    has_exchange = any(re.search(r"HF|_XC?(_|$)", term) for term in terms)
    has_correlation = any(re.search(r"_X?C_", term) for term in terms)
    if not (has_exchange and has_correlation) and not re.search(SAYS_IT_IS_A_PART, formula):
        return f"PySCF takes it for {' + '.join(terms)} alone; write it as exchange,correlation"
    return None


def _misread_hyphen(formula: str) -> str | None:
    """PySCF knows a few names with hyphens. In any other it subtracts what follows the hyphen."""
    joined = HYPHEN.sub("_", formula)
    meant, read = _parsed(joined), _parsed(formula)
    if meant == read:
        return None
    advice = f"write {joined}" if meant else "Libxc has no functional of this name"
    return f"PySCF reads its hyphen as a minus sign; {advice}"


def _parsed(formula: str) -> object:
    try:
        return libxc.parse_xc(formula)
    except (LookupError, ValueError):
        return None


def _terms(formula: str) -> dict[str, float]:
    """The weights of exact exchange and of Libxc's terms, by name."""
    names = {number: name for name, number in libxc.available_libxc_functionals().items()}
    (exact_exchange, *_), terms = libxc.parse_xc(formula)
    weights = {"HF": exact_exchange} | {names[number]: weight for number, weight in terms}
    return {name: weight for name, weight in weights.items() if weight}


def _has_energy(number: int) -> bool:
    """Libxc aborts the process when it is asked for the energy of a mere potential.

    PySCF does not pass its flags on, so they are read through Libxc's own C interface.
    """
    library, pointer = lib.load_library("libxc_itrf"), ctypes.c_void_p
    allocate = ctypes.CFUNCTYPE(pointer)(("xc_func_alloc", library))
    get_info = ctypes.CFUNCTYPE(pointer, pointer)(("xc_func_get_info", library))
    get_flags = ctypes.CFUNCTYPE(ctypes.c_int, pointer)(("xc_func_info_get_flags", library))
    functional = pointer(allocate())
    library["xc_func_init"](functional, int(number), 1)
    flags = get_flags(get_info(functional))
    library["xc_func_end"](functional)
    library["xc_func_free"](functional)
    return flags & ENERGY_IN_3D == ENERGY_IN_3D


def _try_on_hydrogen(theory: LevelOfTheory) -> None:
    hydrogen = gto.M(atom="H 0 0 0; H 0 0 0.74", verbose=0)
    trial = rks.RKS(hydrogen, theory.functional).set(chkfile=None, disp=theory.dispersion)
    trial.grids.level = trial.nlcgrids.level = 0
    trial.energy_tot(trial.get_init_guess(key="1e"))
