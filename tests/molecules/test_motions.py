import numpy as np
import pytest
from ase.build import molecule as g2
from scipy.spatial.transform import Rotation

from molscatter.molecules.motions import rigid_motions, symmetry_number

SYMMETRY_NUMBERS = {
    **{"H": 1, "HCl": 1, "N2": 2, "CO2": 2, "N2O": 1, "H2O": 2, "H2O2": 2, "NH3": 3, "CH3OH": 1},
    **{"C2H4": 4, "C3H4_D2d": 4, "BF3": 6, "C2H6": 6, "CH4": 12, "C6H6": 12, "C60": 60},
}


@pytest.mark.parametrize(("name", "expected"), SYMMETRY_NUMBERS.items())
def test_symmetry_numbers_of_slightly_rough_geometries(name, expected):
    atoms = g2(name)
    noise = np.random.default_rng(0).normal(0, 0.003, atoms.positions.shape)
    atoms.positions = Rotation.random(rng=0).apply(atoms.positions) + noise + 5
    assert symmetry_number(atoms) == expected


@pytest.mark.parametrize(("name", "count"), [("H", 3), ("CO2", 5), ("H2O", 6)])
def test_rigid_motions_change_no_distance(name, count):
    atoms = g2(name)
    motions, distances = rigid_motions(atoms.positions), atoms.get_all_distances()
    assert motions.T @ motions == pytest.approx(np.eye(count))
    atoms.positions += 1e-5 * motions.sum(axis=1).reshape(-1, 3)
    assert atoms.get_all_distances() == pytest.approx(distances, abs=1e-8)
