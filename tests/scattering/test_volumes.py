import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from molscatter import HarmonicScattering3D, MolscatterError
from molscatter.features.reference.kymatio_engine import kymatio_class


def smooth(shape, seed=0, width=2.0):
    noise = np.random.default_rng(seed).normal(size=shape)
    return torch.tensor(gaussian_filter(noise, width, mode="wrap", axes=(-3, -2, -1))).float()


@pytest.mark.parametrize(
    "options",
    [
        {"J": 2, "sigma_0": 2.0},
        {"J": 1},
        {"J": 1, "L": 4, "sigma_0": 1.5, "max_order": 1, "integral_powers": [0.7, 3]},
        {"J": 1, "sigma_0": 1.5, "rotation_covariant": False},
    ],
)
def test_it_agrees_with_kymatio(options):
    volumes = smooth((2, 1, 32, 28, 24))
    ours, theirs = (
        kind(shape=(32, 28, 24), **options)(volumes)
        for kind in (HarmonicScattering3D, kymatio_class())
    )
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=0)


def test_an_odd_box_gives_what_an_even_one_does():
    def blob(shape):
        x, y, z = np.meshgrid(*(np.arange(n) - 22.3 for n in shape), indexing="ij")
        return torch.tensor(np.exp(-(x**2 / 9 + y**2 / 5 + z**2 / 7 + x * z / 12)))

    odd, even = (
        HarmonicScattering3D(1, shape, sigma_0=1.5, integral_powers=[1, 2])(blob(shape))
        for shape in [(45, 47, 49), (48, 48, 46)]
    )
    torch.testing.assert_close(odd, even, rtol=1e-5, atol=0)


@settings(max_examples=8)
@given(st.integers(9, 14), st.permutations([0, 1, 2]), st.integers(0, 99))
def test_shifts_and_the_cubes_symmetries_change_nothing(size, axes, seed):
    volume, scattering = smooth((size,) * 3, seed), HarmonicScattering3D(1, (size,) * 3, sigma_0=2)
    moved = volume.permute(axes).flip(seed % 3).roll(seed, 1)
    torch.testing.assert_close(scattering(moved), scattering(volume), rtol=1e-3, atol=1e-6)


def test_gradients_are_right_and_finite_at_zero():
    scattering = HarmonicScattering3D(1, (5, 4, 6), L=2)
    volume = smooth((5, 4, 6), width=0.5).double().requires_grad_()
    assert torch.autograd.gradcheck(scattering, volume, fast_mode=True)
    zero = torch.zeros(5, 4, 6, requires_grad=True)
    scattering(zero).sum().backward()
    assert zero.grad.isfinite().all()


def test_any_layout_works_and_inference_mode_spoils_no_later_gradient():
    volumes = smooth((7, 7, 7, 3)).double().movedim(3, 0)
    scattering = HarmonicScattering3D(1, (7, 7, 7), L=1)
    with torch.inference_mode():
        expected = scattering(volumes.contiguous())
    (found := scattering(volumes.requires_grad_())).sum().backward()
    torch.testing.assert_close(found, expected)


def test_a_wrong_shape_is_named():
    assert HarmonicScattering3D(1, (4, 4, 4))(torch.zeros(0, 4, 4, 4)).shape == (0, 3, 4, 3)
    with pytest.raises(MolscatterError, match=r"end in the shape \(4, 4, 4\)"):
        HarmonicScattering3D(1, (4, 4, 4))(torch.zeros(4, 4, 5))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_gpu_agrees_with_cpu():
    volumes, scattering = smooth((3, 21, 24, 20)), HarmonicScattering3D(2, (21, 24, 20))
    on_gpu = scattering.cuda()(volumes.cuda())
    torch.testing.assert_close(on_gpu.cpu(), scattering(volumes), rtol=1e-4, atol=0)
