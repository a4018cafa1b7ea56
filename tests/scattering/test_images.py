import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import fftconvolve

from molscatter import MolscatterError, MorletScattering2D
from molscatter.scattering.morlets import XI


def blobs(angle=0.0, size=64):
    """Three unlike Gaussians, which no rotation takes to their mirror image."""
    y, x = np.indices((size, size)) - size / 2
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    centres = np.array([[6, 0], [-5, 2], [-1, -7]]) @ turn
    return sum(
        (k + 1) * np.exp(-((x - a) ** 2 + (y - b) ** 2) / 8) for k, (a, b) in enumerate(centres)
    )


def test_images_agree_with_plain_convolutions():
    def moduli(image, scale):
        y, x = np.mgrid[-24:25, -24:25] / scale
        gaussian = np.exp(-(x**2 + y**2) / 2) / (2 * np.pi * scale**2)
        waves = [
            np.exp(1j * XI * (x * np.cos(a) + y * np.sin(a))) for a in np.arange(4) * np.pi / 4
        ]
        return [np.abs(fftconvolve(image, (w - np.exp(-(XI**2) / 2)) * gaussian)) for w in waves]

    first = moduli(image := blobs(), 2.0)
    second = [moduli(field, 4.0) for field in first]
    turned = [[second[k][(k + s * t) % 4] for k in range(4) for s in (1, -1)] for t in range(3)]
    groups = [[image], first, moduli(image, 4.0), *turned]
    expected = [[np.mean([np.sum(f**q) for f in group]) for q in (1, 2)] for group in groups]
    scattering = MorletScattering2D(1, image.shape, L=4)
    np.testing.assert_allclose(scattering(torch.tensor(image)), expected, rtol=3e-3)
    assert [path.turn for path in scattering.paths] == [0, 0, 0, 0, 1, 2]


@settings(max_examples=4)
@given(st.floats(0, 6.3))
def test_turning_or_mirroring_an_image_changes_nothing(angle):
    images = torch.tensor(np.array([blobs(), blobs(angle), blobs(angle)[::-1]]))
    upright, *others = MorletScattering2D(2, (64, 64))(images)
    for other in others:
        torch.testing.assert_close(other, upright, rtol=5e-3, atol=0)


def test_images_have_finite_gradients_at_zero_and_a_checked_shape():
    scattering, zero = MorletScattering2D(1, (9, 12)), torch.zeros(2, 9, 12, requires_grad=True)
    scattering(zero).sum().backward()
    assert zero.grad.isfinite().all()
    with pytest.raises(MolscatterError, match=r"end in the shape \(9, 12\)"):
        scattering(torch.zeros(12, 9))
