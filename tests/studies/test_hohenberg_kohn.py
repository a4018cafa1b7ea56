import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from molscatter import MolscatterError
from molscatter.studies.electrons import QUADRATURE, Box
from molscatter.studies.hohenberg_kohn import HohenbergKohn, density_errors, potential_errors


def test_independent_electrons_fill_the_levels_of_an_empty_box():
    box = Box(repulsion=0, orbitals=4)
    energy, matrix = box.ground_state(np.zeros(QUADRATURE))
    assert energy == pytest.approx((1 + 1 + 4) * (np.pi / box.length) ** 2 / 2)
    x = np.pi * box.points(20) / box.length
    expected = (2 * np.sin(x) ** 2 + np.sin(2 * x) ** 2) * 2 / box.length
    np.testing.assert_allclose(box.density(matrix, 20), expected, atol=1e-9)


def test_two_electrons_agree_with_finite_differences():
    box, count = Box(electrons=2), 64
    wells, x, step = box.wells(1), box.points(count), box.length / count
    second = 2 * np.eye(count) - np.eye(count, k=1) - np.eye(count, k=-1)
    second[[0, -1], [0, -1]] = 3  # the walls are half a step beyond the last points
    one = scipy.sparse.csc_array(second / (2 * step**2) + np.diag(wells.potentials(count)[0]))
    repulsion = scipy.sparse.diags_array(1 / np.hypot(1, x[:, None] - x).ravel())
    both = scipy.sparse.kronsum(one, one) + repulsion
    state = scipy.sparse.linalg.eigsh(both, 1, sigma=-10, v0=np.ones(count**2))[1]
    expected = 2 * np.square(state.reshape(count, count)).sum(1) / step
    assert np.abs(wells.densities(count)[0] - expected).sum() * step < 0.01


@settings(max_examples=5)
@given(seed=st.integers(0, 10_000), points=st.integers(12, 60))
def test_any_weights_tell_potentials_apart_up_to_a_constant(seed, points):
    torch.manual_seed(seed)
    operator = HohenbergKohn(box := Box(), layers=4, hidden=8, modes=12).requires_grad_(False)
    for weight in operator.parameters():
        weight += 0.05 * torch.randn_like(weight)
    v = 0.3 * torch.randn(3, points, dtype=torch.float64)
    densities = operator(v)
    assert densities.mean(1) * box.length == pytest.approx([3] * 3)
    torch.testing.assert_close(operator(v + 5), densities)
    torch.testing.assert_close(operator.inverse(densities), v - v.mean(1, keepdim=True))


def test_training_recovers_new_potentials_on_a_finer_grid():
    torch.manual_seed(0)
    box = Box(electrons=2, orbitals=6)
    seen, others = box.wells(100), box.wells(10, seed=1)
    v, densities = torch.tensor(others.potentials(96)), torch.tensor(others.densities(96))
    operator = HohenbergKohn(box, layers=4, hidden=24, modes=12)

    def errors():
        back = potential_errors(operator.inverse(densities), v, densities)
        return torch.stack([density_errors(operator(v), densities), back]).mean(1)

    before = errors()
    operator.fit(seen.potentials(24), seen.densities(24), steps=150)
    assert (errors() < before / 3).all()


def test_bad_input_is_refused():
    operator, ones = HohenbergKohn(Box()), np.ones((2, 32))
    for message, call in [
        ("above 0 at every point", lambda: operator.inverse(0 * ones)),
        ("at least 24 points", lambda: operator(ones[:, :20])),
        ("finite values", lambda: operator(np.nan * ones)),
        ("one density for each", lambda: operator.fit(ones, ones[:1])),
        ("1 to 4 electrons", lambda: Box(electrons=9)),
        ("128 finite numbers", lambda: Box().ground_state(ones)),
    ]:
        with pytest.raises(MolscatterError, match=message):
            call()
