import csv

import ase.io
import numpy as np
import pytest
from ase.build import molecule
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from molscatter import MolscatterError
from molscatter.features.presets import PRESETS
from molscatter.molecules.molecule import Molecule
from molscatter.steps.invert import invert_geometry
from molscatter.studies.electrostatics import closed_form, wavelet_sum
from molscatter.studies.inversion import recover_volume
from molscatter.studies.stability import deformation, modulus_ratios, ratios
from molscatter.studies.superposition import superposed


def plain(name):
    return Molecule(molecule(name).numbers, molecule(name).positions, name=name)


@settings(max_examples=6)
@given(st.integers(1, 5), st.floats(0.2, 1), st.integers(0, 999))
def test_wavelet_norms_sum_to_the_coulomb_energy(count, width, seed):
    random = np.random.default_rng(seed)
    gaussians = random.normal(size=(count, 3)), random.normal(size=count), width
    assert wavelet_sum(*gaussians, 1e-3).energy == pytest.approx(closed_form(*gaussians), rel=1e-3)


def test_the_terms_grow_as_the_logarithm_of_the_precision():
    pair = np.array([[0, 0, 0], [0, 0, 2.0]]), np.array([1.0, -1]), 0.3
    assert closed_form(*pair) == pytest.approx(1 / (0.3 * np.pi**0.5) - 1 / 2, rel=1e-5)
    precisions = 10.0 ** -np.arange(1, 7)
    sums = [wavelet_sum(*pair, precision) for precision in precisions]
    assert np.all(np.abs([s.energy / closed_form(*pair) - 1 for s in sums]) < precisions)
    assert set(np.diff([len(s.terms) for s in sums])) <= {5, 6}


@settings(max_examples=4)
@given(st.integers(0, 999))
def test_superposition_sees_through_symmetry_and_nothing_else(seed):
    ethanol, random = plain("CH3CH2OH"), np.random.default_rng(seed)
    moved = -Rotation.random(rng=random).apply(ethanol.positions) + 5
    hydrogens = np.flatnonzero(ethanol.numbers == 1)
    moved[hydrogens] = moved[random.permutation(hydrogens)]
    assert superposed(ethanol.numbers, moved, ethanol.positions)[1] < 1e-6
    assert superposed(ethanol.numbers, 1.1 * moved, ethanol.positions)[1] > 0.1


def test_a_displaced_geometry_is_recovered():
    found = invert_geometry(plain("CH3CHO"), "readout", 0.3, attempts=3, seed=0)
    assert found.start_rmsd > 0.25 and found.rmsd < 0.02
    with pytest.raises(MolscatterError, match="'scf' has no gradient"):
        invert_geometry(plain("H2O"), "scf", 0.3, attempts=1, seed=0)


def test_a_volume_with_the_same_coefficients_is_found():
    squares = np.square(np.indices((12, 10, 10)).T - 5).sum(-1).T
    original = np.exp(-squares / 3).astype(np.float32)
    found = recover_volume(original, steps=30)
    assert found.mismatch < 0.01
    assert found.values.max() == pytest.approx(1, rel=0.25)


def test_scattering_is_stable_where_the_coulomb_matrix_jumps():
    molecules = [plain("C6H6"), plain("C2H6")]
    scattering, coulomb = (ratios(PRESETS[name], molecules) for name in ("order-1", "coulomb"))
    assert 0.001 < scattering.min() < scattering.max() < 1
    assert coulomb[-1].max() > 30 * coulomb[0].max()
    low, high = (modulus_ratios(frequency, molecules)[-1] for frequency in (1, 100))
    assert np.all(high > 30 * low)


@given(st.integers(0, 999))
def test_a_deformation_stretches_no_distance_by_more_than_its_size(seed):
    points = np.random.default_rng(seed).normal(0, 4, (6, 3))
    moves = deformation(points, np.random.default_rng(seed))
    assert np.all(
        np.linalg.norm(moves - moves[0], axis=1) <= np.linalg.norm(points - points[0], axis=1)
    )


def test_the_commands_print_tables_and_draw(cli, tmp_path):
    ase.io.write(tmp_path / "water.xyz", molecule("H2O"))
    (row,) = csv.DictReader(cli("invert", "water.xyz", "--out", "a.png").stdout.splitlines())
    assert float(row["rmsd"]) < 0.02 and (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    table = cli("stability", "water.xyz", "--preset", "fourier", "--out", "b.png").stdout
    assert "Fourier modulus at 100/Å" in table
    rows = csv.DictReader(cli("electrostatics", "water.xyz").stdout.splitlines())
    assert [abs(float(r["error"])) < float(r["precision"]) for r in rows] == [True] * 5
    (tmp_path / "mine.png").write_text("a photograph")
    assert "--force" in cli("invert", "water.xyz", "--out", "mine.png").stderr
    assert (tmp_path / "mine.png").read_text() == "a photograph"
