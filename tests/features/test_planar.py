import numpy as np
import pytest
from ase.build import molecule
from scipy.spatial.transform import Rotation

from molscatter import Scattering


@pytest.mark.parametrize("name", ["C6H6", "HCOOH", "H2", "CS2"])
def test_a_molecules_plane_may_lie_anyhow(name):
    atoms, random = molecule(name), np.random.default_rng(0)
    moved = atoms[random.permutation(len(atoms))]
    moved.positions = -Rotation.random(rng=random).apply(moved.positions) + 40
    scattering = Scattering("planar")
    found = scattering.transform([moved, atoms])
    np.testing.assert_allclose(*found, rtol=1e-3)
    assert len(set(scattering.get_feature_names_out())) == found.shape[1]


def test_the_channels_hold_the_core_and_the_valence_electrons():
    scattering = Scattering("planar-order-1", channels=["core", "valence"])
    (features,), labels = scattering.transform([molecule("C4H4S")]), scattering.labels()
    np.testing.assert_allclose(
        features[(labels["order"] == 0) & (labels["q"] == 1)], [18, 26], 1e-3
    )
