import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyscf.scf.dispersion import parse_disp

from molscatter.chem.dft import Method, functionals, planning
from molscatter.chem.dft.basis import element_basis
from molscatter.chem.methods.spin import atomic_multiplicity
from molscatter.errors import MolscatterError
from molscatter.molecules.molecule import Molecule


def test_spellings_share_a_key_and_methods_do_not():
    assert Method("PBE0", "Def2SVP").key == Method().key
    others = [Method(), Method("pbe"), Method(basis="def2-svpd"), Method("b3lyp"), Method("b3lyp5")]
    assert len({method.key for method in others}) == len(others)


def test_b3lyp_is_gaussians_whatever_pyscf_is_set_to(monkeypatch):
    monkeypatch.setitem(functionals.libxc.XC_CODES, "B3LYP", "B3LYP5")
    assert functionals.describe_functional(Method("b3lyp"))["functional"] == "1*HYB_GGA_XC_B3LYP"
    assert "LDA_C_VWN" in functionals.describe_functional(Method("b3lyp5"))["functional"]
    assert Method("cam-b3lyp").functional == "cam-b3lyp"


@pytest.mark.parametrize("xc", ["pbe7", "", "0*pbe", "99999", "gga_x_lb", "scanl", "wb97xd"])
def test_a_functional_that_would_give_no_energy_or_a_wrong_one_is_refused(xc):
    with pytest.raises(MolscatterError) as refusal:
        Method(xc).check()
    assert f"functional {xc!r}" in str(refusal.value)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("wb97x-2/sto-3g", "minus sign"),
        ("b3lyp-vv10/sto-3g", "minus sign"),
        ("pbe0-13/sto-3g", "minus sign; write pbe0_13"),
        ("0.5*hf+0.5*b88,lyp-vwn/sto-3g", "minus sign"),
        ("camyb3lyp/sto-3g", "Yukawa"),
        ("lcy_pbe/sto-3g", "Yukawa"),
        ("scan_rvv10/sto-3g", "rVV10"),
        ("beefvdw/sto-3g", "vdW-DF"),
        ("b97_d/sto-3g", "dispersion"),
        ("b97-d3bj/sto-3g", "not the GGA"),
        ("lda/sto-3g", "write svwn"),
        ("b88/sto-3g", "GGA_X_B88 alone"),
        ("r2scan-3c/def2-svp", "composite"),
        ("pbe0/cc-pvtz-dk", "relativistic"),
        ("pbe0/ano-rcc", "relativistic"),
        ("pbe0/def2-svp-jkfit", "no orbital basis"),
        ("pbe0/cc-pvdz-ri", "no orbital basis"),
    ],
)
def test_a_method_that_would_not_be_what_it_is_called_is_refused(name, cause):
    with pytest.raises(MolscatterError, match=cause):
        Method.from_name(name).check()


@pytest.mark.parametrize(
    "xc",
    ["hf", "slater", "lda,vwn", "pbe0_13", "m06-2x", "cam-b3lyp", "wb97x-v", "1.2*b88-.2*lda,lyp"],
)
def test_a_name_that_says_what_is_computed_is_accepted(xc):
    Method(xc).check()
    assert Method(xc).versions()["functional"]


@pytest.mark.parametrize("correction", ["d4", "d3bj"])
def test_b3lyps_dispersion_parameters_are_found_under_its_own_name(correction):
    method = Method(f"b3lyp-{correction}")
    assert parse_disp(method.functional, method.dispersion)[:2] == ("b3lyp", correction)
    assert method.versions()["functional"] == "1*HYB_GGA_XC_B3LYP"


@pytest.mark.parametrize("basis", ["def2-huge", "", "gth-dzvp", "6-31g(9z)", __file__.lower()])
def test_an_unknown_basis_is_refused(basis):
    with pytest.raises(MolscatterError) as refusal:
        Method(basis=basis).check()
    assert f"unknown basis {basis!r}" in str(refusal.value)


@pytest.mark.parametrize(
    ("basis", "number", "core"),
    [
        ("def2-svp", 35, 0),
        ("def2-svp", 53, 28),
        ("lanl2dz", 53, 46),
        ("aug-cc-pvdz-pp", 79, 60),
        ("ccecp-cc-pvdz", 6, 2),
        ("3-21g", 53, 0),
    ],
)
def test_a_basis_brings_its_core_potential(basis, number, core):
    assert element_basis(basis, number).core_electrons == core


@pytest.mark.parametrize(
    ("numbers", "charge", "multiplicity", "basis", "cause"),
    [
        ([1, 53], 0, 0, "6-31g*", "no functions for I"),
        ([1, 53], 0, 0, "def2-mtzvp", "core of I"),
        ([1, 1], 2, 0, "def2-svp", "no electrons"),
        ([1, 53], 0, 29, "def2-svp", "multiplicity 29 is impossible"),
        ([1, 1], -3, 0, "sto-3g", "more orbitals"),
        ([6] * 200, 0, 0, "def2-svp", "2800 basis functions"),
    ],
)
def test_unfit_molecules_are_told(numbers, charge, multiplicity, basis, cause):
    molecule = Molecule(numbers, np.arange(3 * len(numbers)), charge, multiplicity)
    assert cause in planning.unfitness(molecule, Method(basis=basis))


def test_a_free_atom_is_neutral_or_is_refused():
    """In every element of a basis with many core potentials, some of which hold odd counts."""
    for number in range(1, 87):
        atom, method = Molecule([number], [0, 0, 0]), Method(basis="crenbl")
        if method.unfitness(atom) is None:
            valence = number - element_basis("crenbl", number).core_electrons
            assert (valence + atomic_multiplicity(number)) % 2 == 1


@given(st.lists(st.integers(3, 10), min_size=1, max_size=3), st.integers(-1, 1), st.integers(1, 3))
def test_spin_must_match_the_parity_of_the_electrons(numbers, charge, multiplicity):
    molecule = Molecule(numbers, np.arange(3 * len(numbers)), charge, multiplicity)
    is_possible = (sum(numbers) - charge + multiplicity) % 2 == 1
    assert (planning.unfitness(molecule, Method()) is None) == is_possible
