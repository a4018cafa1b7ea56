"""The orbital basis, core potential and auxiliary basis of each element."""

import re
import warnings
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
from ase.data import chemical_symbols
from pyscf import gto

from molscatter.chem.dft.theory import LevelOfTheory, lookup_name
from molscatter.errors import MolscatterError
from molscatter.molecules.geometry import Structure

KRYPTON = 36
HYDROGEN_S = (0, 7, 0.12, 2.3)  # l, count, smallest exponent, ratio; see `element_basis`
RATIO = 2.0  # between the exponents of a generated auxiliary basis
# Families whose core potentials PySCF keeps under another name.
POTENTIALS = {
    r"^(?:aug)?ccp(?:wc)?(v.zpp)$": r"ccp\1",
    r"^(ccecp.*?)(aug)?ccpv.z$": r"\1",
    r"^bfdv.z$": "bfd",
}
UNSUITABLE = {
    r"dk[h3]?$|^ano(rcc)?$|x2c|zora": (
        "it is contracted for a relativistic Hamiltonian, which is not applied; "
        "use a basis with core potentials, such as def2-tzvp"
    ),
    r"fit$|ri$|^(weigend|demon|ahlrichs|sapgrasp)": "it fits densities, and is no orbital basis",
}


class ElementBasis(NamedTuple):
    orbital: list[Any]
    potential: list[Any]
    """The effective core potential, or empty."""
    auxiliary: list[Any]

    @property
    def core_electrons(self) -> int:
        return self.potential[0] if self.potential else 0


def check_basis(theory: LevelOfTheory) -> None:
    """Raises `MolscatterError` unless it names an orbital basis that suits our Hamiltonian.

    PySCF would also take a file, and evaluate its text.
    """
    name = theory.basis_set
    is_pople = re.fullmatch(r"(321|431|631|6311)\+{0,2}g(\*{0,2}|\((\d?[pdf],?)+\))", name)
    if name not in gto.basis.ALIAS and not is_pople:
        raise MolscatterError(
            f"unknown basis {theory.basis!r}; use one of PySCF's, such as def2-svp or cc-pvtz"
        )
    for pattern, flaw in UNSUITABLE.items():
        if re.search(pattern, name):
            raise MolscatterError(f"cannot use basis {theory.basis!r}: {flaw}")


@cache
def element_basis(basis: str, number: int) -> ElementBasis:
    """It depends on the element alone, so that a free atom matches the atom in a molecule."""
    symbol = chemical_symbols[number]
    with warnings.catch_warnings(action="ignore"):
        try:
            orbital = gto.format_basis({symbol: basis})[symbol]
        except (RuntimeError, KeyError, OSError):
            raise MolscatterError(f"basis {basis!r} has no functions for {symbol}") from None
    potential = _core_potential(basis, symbol)
    if not potential and not _holds_core(symbol, orbital):
        raise MolscatterError(
            f"basis {basis!r} cannot describe the core of {symbol} and has no core potential for it"
        )
    # The universal set fits all electrons up to krypton, and only def2's valence shells beyond.
    fits_universal_set = "def2" in basis if potential else number <= KRYPTON
    if fits_universal_set:
        auxiliary = gto.basis.load("def2-universal-jkfit", symbol)
    else:
        auxiliary = _even_tempered(orbital)
    if number == 1:
        # Two s functions miss a free atom's density, by 0.03 kcal/mol for every hydrogen.
        auxiliary = gto.expand_etbs([HYDROGEN_S]) + [shell for shell in auxiliary if shell[0] > 0]
    return ElementBasis(orbital, potential, auxiliary)


def build_mole(structure: Structure, charge: int, basis: str) -> gto.Mole:
    """The molecule in PySCF's form, at its lowest spin."""
    elements = _elements(structure, basis)
    return gto.M(
        atom=list(zip(structure.numbers.tolist(), structure.positions, strict=True)),
        unit="angstrom",
        basis={symbol: each.orbital for symbol, each in elements.items()},
        ecp={symbol: each.potential for symbol, each in elements.items() if each.potential},
        charge=charge,
        spin=None,
        verbose=0,
    )


def auxiliary_basis(structure: Structure, basis: str) -> dict[str, Any]:
    return {symbol: each.auxiliary for symbol, each in _elements(structure, basis).items()}


@cache
def function_counts(basis: str, number: int) -> tuple[int, int]:
    """How many orbital and auxiliary functions an atom brings."""
    each = element_basis(basis, number)
    symbol = chemical_symbols[number]
    return _bare_atom(symbol, each.orbital).nao, _bare_atom(symbol, each.auxiliary).nao


def _elements(structure: Structure, basis: str) -> dict[str, ElementBasis]:
    numbers = np.unique(structure.numbers).tolist()
    return {chemical_symbols[number]: element_basis(basis, number) for number in numbers}


def _core_potential(basis: str, symbol: str) -> list[Any]:
    basis = lookup_name(basis)
    for family, name in POTENTIALS.items():
        basis = re.sub(family, name, basis)
    source = gto.basis.ALIAS.get(basis)
    is_one_file = isinstance(source, str) and source.endswith(".dat")
    return gto.basis.load_ecp(basis, symbol) if is_one_file else []


def _holds_core(symbol: str, orbital: list[Any]) -> bool:
    """Whether one electron on the bare nucleus comes near its exact energy, −Z²/2."""
    atom = _bare_atom(symbol, orbital)
    hamiltonian = atom.intor("int1e_kin") + atom.intor("int1e_nuc")
    lowest = scipy.linalg.eigvalsh(hamiltonian, atom.intor("int1e_ovlp"))[0]
    return lowest < -0.4 * gto.charge(symbol) ** 2


def _even_tempered(orbital: list[Any]) -> list[Any]:
    """Auxiliary shells that span the exponents of all products of the orbital ones."""
    primitives = np.array(
        [(shell[0], row[0]) for shell in gto.uncontract(orbital) for row in shell[1:]]
    )
    momenta, exponents = primitives.T
    shells = []
    for l in range(min(int(momenta.max()) + 2, 6) + 1):
        needed = exponents[momenta >= min(np.ceil(l / 2), momenta.max())]
        count = int(np.log(needed.max() / exponents.min()) / np.log(RATIO)) + 2
        shells.append((l, count, 2 * exponents.min(), RATIO))
    return gto.expand_etbs(shells)


def _bare_atom(symbol: str, orbital: list[Any]) -> gto.Mole:
    return gto.M(atom=[(symbol, (0, 0, 0))], basis={symbol: orbital}, spin=None, verbose=0)
