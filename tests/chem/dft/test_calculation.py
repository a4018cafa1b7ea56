from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyscf import dft, gto
from scipy.spatial.transform import Rotation

from molscatter.chem.dft import Method, convergence
from molscatter.chem.dft.calculation import TOLERANCE_FOR_FORCES, calculate, refine
from molscatter.chem.dft.forces import forces_on
from molscatter.chem.dft.ground_state import ground_state
from molscatter.chem.dft.hamiltonian import Hamiltonian
from molscatter.chem.methods.relaxation import relax
from molscatter.errors import MolscatterError
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.units import BOHR, KCAL_PER_HARTREE

MEMORY = 4e9
DEFAULT, SMALL = Method(), Method(basis="sto-3g")
WATER = Molecule([8, 1, 1], [[0, 0, 0.12], [0, 0.76, -0.47], [0, -0.78, -0.45]])


def diatomic(first, second, length, **fields):
    return Molecule([first, second], [[0, 0, 0], [0, 0, length]], **fields)


def bent(centre, length, degrees, **fields):
    y, z = length * np.sin(np.radians(degrees / 2)), length * np.cos(np.radians(degrees / 2))
    return Molecule([centre, 1, 1], [[0, 0, 0], [0, y, z], [0, -y, z]], **fields)


@cache
def free_atom(number, method):
    return calculate(Molecule([number], [0, 0, 0]), method, MEMORY)


def atomization(molecule, method):
    apart = sum(free_atom(number, method).total_energy for number in molecule.numbers.tolist())
    return calculate(molecule, method, MEMORY).total_energy - apart


def plain(molecule, method, spin=0, level=3):
    atoms = list(zip(molecule.numbers.tolist(), molecule.positions, strict=True))
    mole = gto.M(atom=atoms, basis=method.basis, charge=molecule.charge, spin=spin, verbose=0)
    solver = dft.KS(mole, xc=method.xc).set(chkfile=None)
    solver.grids.level = level
    return solver.run()


@pytest.mark.parametrize("xc", ["svwn", "pbe0", "r2scan", "cam-b3lyp", "hse06", "hf"])
@pytest.mark.parametrize("electrons", [(5,), (5, 4)])
def test_the_fast_fock_matrix_is_pyscfs(xc, electrons):
    hamiltonian = Hamiltonian(WATER, Method(xc, "sto-3g"), MEMORY)
    orbitals = np.array([hamiltonian.guess("minao")] * len(electrons))
    energy, fock = hamiltonian.energy_and_fock(orbitals, electrons)
    solver = hamiltonian.solver(orbitals, electrons)
    bare = np.array(solver.make_rdm1())  # without its orbitals, it takes PySCF's own route
    assert energy == pytest.approx(solver.energy_tot(bare), abs=1e-7)
    np.testing.assert_allclose(fock.squeeze(), solver.get_fock(dm=bare), atol=1e-7)


@pytest.mark.parametrize(("xc", "level"), [("pbe0", 3), ("wb97x", 3), ("m06-2x", 4)])
def test_results_match_plain_pyscf(xc, level):
    ours, theirs = calculate(WATER, Method(xc), MEMORY), plain(WATER, Method(xc), level=level)
    assert ours.total_energy == pytest.approx(theirs.e_tot * KCAL_PER_HARTREE, abs=0.02)
    assert [ours.homo, ours.lumo] == pytest.approx(theirs.mo_energy[4:6] * 27.2114, abs=0.02)
    assert ours.dipole == pytest.approx(theirs.dip_moment(verbose=0), abs=0.01)


@pytest.mark.parametrize(("number", "spin"), [(1, 1), (5, 1), (6, 2), (7, 3), (8, 2)])
def test_free_atoms_are_in_their_ground_states_without_fitting_error(number, spin):
    exact = plain(Molecule([number], [0, 0, 0]), DEFAULT, spin).e_tot * KCAL_PER_HARTREE
    assert free_atom(number, DEFAULT).multiplicity == spin + 1
    assert free_atom(number, DEFAULT).total_energy == pytest.approx(exact, abs=0.004)


@pytest.mark.parametrize(
    ("molecule", "method", "multiplicity"),
    [
        (diatomic(8, 8, 1.208), DEFAULT, 3),
        (diatomic(7, 1, 1.036), Method("wb97x"), 3),
        (diatomic(16, 8, 1.481), Method("pbe"), 3),
        (bent(6, 1.076, 133.9), DEFAULT, 3),
        (bent(14, 1.516, 92.1), DEFAULT, 1),
        (diatomic(7, 8, 1.165), DEFAULT, 2),
        (diatomic(5, 6, 1.49), DEFAULT, 4),
        (diatomic(8, 1, 1.03, charge=1), DEFAULT, 3),
        (Molecule([9], [0, 0, 0], charge=1), Method("pbe"), 3),
        (Molecule([8], [0, 0, 0], charge=1), Method("pbe"), 4),
        (diatomic(8, 1, 0.96, charge=-1), DEFAULT, 1),
        (diatomic(1, 1, 1.06, charge=1), DEFAULT, 2),
        (diatomic(7, 1, 1.036, multiplicity=1), DEFAULT, 1),
    ],
    ids=lambda value: getattr(value, "formula", str(value)),
)
def test_the_ground_state_is_found_unless_a_spin_is_stated(molecule, method, multiplicity):
    assert calculate(molecule, method, MEMORY).multiplicity == multiplicity


def test_a_broken_bond_costs_its_atomization_energy():
    assert atomization(diatomic(1, 1, 5.0, multiplicity=1), DEFAULT) == pytest.approx(0, abs=0.02)


def test_iodine_has_its_core_potential():
    # Measured, without zero-point energy and spin-orbit coupling: about 81 and 49 kcal/mol.
    assert atomization(diatomic(1, 53, 1.609), DEFAULT) == pytest.approx(-81, abs=7)
    assert atomization(diatomic(53, 53, 2.666), DEFAULT) == pytest.approx(-49, abs=7)


@pytest.mark.parametrize(
    ("molecule", "q_chem"),
    [
        (diatomic(1, 1, 0.741892), -104.475),
        (diatomic(5, 1, 1.233256), -81.134),  # a restricted singlet misses it by 0.8
        (diatomic(7, 1, 1.037192), -85.262),
        (diatomic(8, 1, 0.97066), -105.738),
    ],
    ids=lambda value: getattr(value, "formula", str(value)),
)
def test_energies_match_another_program(molecule, q_chem):
    """Q-Chem's values for W4-17 (Karton et al. 2017), from GSCDB (Liang and Head-Gordon)."""
    assert atomization(molecule, Method(basis="def2-qzvppd")) == pytest.approx(q_chem, abs=0.05)


@settings(max_examples=4)
@given(st.integers(0, 2**32 - 1), st.permutations(range(3)))
def test_the_energy_ignores_pose_and_order(seed, order):
    posed = Rotation.random(rng=seed).apply(WATER.positions) + seed % 100
    moved = Molecule(WATER.numbers[order], posed[order])
    assert atomization(moved, SMALL) == pytest.approx(atomization(WATER, SMALL), abs=0.01)


HYPOFLUOROUS = Molecule([8, 1, 9], [[0, 0, 0.1], [0.2, 0.8, -0.4], [0, -1.2, -0.6]])
CATION = replace(HYPOFLUOROUS, charge=1)


@pytest.mark.parametrize(
    ("molecule", "method", "memory"),
    [
        (HYPOFLUOROUS, SMALL, MEMORY),
        (CATION, SMALL, 0),  # the integrals go to disk
        (HYPOFLUOROUS, Method("lda", "sto-3g"), MEMORY),
        (CATION, Method("r2scan", "sto-3g"), MEMORY),
        (HYPOFLUOROUS, Method("camb3lyp", "sto-3g"), MEMORY),
        (diatomic(1, 1, 1.0, charge=1), DEFAULT, MEMORY),  # no electron has its spin down
        (diatomic(1, 53, 1.7), DEFAULT, MEMORY),  # a core potential
        (Molecule([2], [[0, 0, 0]]), DEFAULT, MEMORY),
    ],
)
def test_forces_are_those_of_pyscf_with_a_moving_grid(molecule, method, memory):
    hamiltonian = Hamiltonian(molecule, method, memory)
    state = ground_state(hamiltonian, molecule.charge + 1)
    forces = forces_on(hamiltonian, state)
    solver = hamiltonian.solver(state.orbitals, state.electrons)
    expected = -solver.Gradients().set(grid_response=True).kernel() * KCAL_PER_HARTREE / BOHR
    assert forces == pytest.approx(expected, abs=1e-4)


def test_forces_take_two_fock_matrices_on_the_fine_grid(monkeypatch):
    hamiltonian = Hamiltonian(WATER, DEFAULT, MEMORY)
    state, grids = ground_state(hamiltonian, 1), []
    energy_and_fock = hamiltonian.energy_and_fock

    def counted(*arguments):
        grids.append(hamiltonian.points.grids.level)
        return energy_and_fock(*arguments)

    monkeypatch.setattr(hamiltonian, "energy_and_fock", counted)
    assert refine(hamiltonian, state, for_forces=True).residual < TOLERANCE_FOR_FORCES
    assert grids.count(3) == 2


@pytest.mark.parametrize(("charge", "xc"), [(0, "pbe0"), (1, "pbe0"), (1, "hf")])
def test_forces_are_the_slope_of_the_energy(charge, xc):
    method = Method(xc, "sto-3g")
    molecule, step = replace(WATER, charge=charge), np.random.default_rng(0).normal(0, 2e-3, (3, 3))
    ends = [replace(molecule, positions=molecule.positions + sign * step) for sign in (1, -1)]
    ahead, behind = (calculate(end, method, MEMORY, forces=True).total_energy for end in ends)
    forces = calculate(molecule, method, MEMORY, forces=True).forces
    assert np.sum(forces * step) == pytest.approx((behind - ahead) / 2, abs=1e-4)
    assert forces.sum(axis=0) == pytest.approx(0, abs=1e-5)


def test_little_memory_changes_no_result():
    roomy, tight = (calculate(WATER, DEFAULT, memory).total_energy for memory in (MEMORY, 1e6))
    assert tight == pytest.approx(roomy, abs=1e-5)


def test_second_order_steps_rescue_what_diis_gives_up(monkeypatch):
    expected = calculate(WATER, SMALL, MEMORY).total_energy
    monkeypatch.setattr(convergence, "CYCLES", 1)
    assert calculate(WATER, SMALL, MEMORY).total_energy == pytest.approx(expected, abs=0.002)


def test_an_unconverged_energy_is_never_returned(monkeypatch):
    monkeypatch.setattr(convergence, "CYCLES", 1)
    monkeypatch.setattr(convergence, "_second_order", lambda *_, tolerance: [])
    with pytest.raises(MolscatterError, match="did not converge"):
        calculate(WATER, SMALL, MEMORY)


def test_relaxation_ends_where_the_forces_vanish():
    relaxed = relax(replace(WATER, properties={"stale": 1.0}), SMALL, MEMORY)
    assert (relaxed.geometry, relaxed.properties) == ("pbe0/sto-3g", {})
    assert np.abs(calculate(relaxed, SMALL, MEMORY, forces=True).forces).max() < 0.5


def test_planar_ammonia_relaxes_to_a_pyramid():
    flat = Molecule([7, 1, 1, 1], [[0, 0, 0], [1, 0, 0], [-0.5, 0.866, 0], [-0.5, -0.866, 0]])
    nitrogen, *hydrogens = relax(flat, Method("hf", "sto-3g"), MEMORY).positions
    assert np.linalg.norm(nitrogen - np.mean(hydrogens, axis=0)) == pytest.approx(0.43, abs=0.02)
