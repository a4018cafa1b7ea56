"""Scattering1D and Scattering2D give Kymatio's results."""

import numpy as np
import pytest
import torch

from molscatter.scattering import Scattering1D, Scattering2D

Kymatio1D = pytest.importorskip("kymatio.scattering1d.frontend.torch_frontend").ScatteringTorch1D
Kymatio2D = pytest.importorskip("kymatio.scattering2d.frontend.torch_frontend").ScatteringTorch2D

pytestmark = pytest.mark.filterwarnings("ignore:Signal support is too small")


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def series(length):
    """Noise, a chirp, two beating tones, clicks and a random walk."""
    t = torch.arange(length)
    beats = (0.9 * t).sin() + (0.93 * t).sin()
    clicks = (t % 301 == 7).float()
    chirp = (1.2 * t**2 / length).sin()
    return torch.stack([noise(length), chirp, beats, clicks, noise(length).cumsum(0)])


def corrected(kymatio, signals):
    """Kymatio 0.3 loses a factor of two wherever a filter meets a signal at half its rate."""
    kymatio.out_type = "list"
    rows = []
    for path in kymatio(signals):
        octaves = np.minimum(path["j"], kymatio.log2_T) if kymatio.average else path["j"][:-1]
        halvings = sum(max(j - kymatio.oversampling, 0) for j in octaves)
        rows.append(path["coef"] * 2.0**halvings)
    return rows


def distance(ours, theirs):
    """For each signal, relative to its coefficients' norm."""
    assert ours.shape == theirs.shape
    return (ours - theirs).flatten(1).norm(dim=1) / theirs.flatten(1).norm(dim=1)


@pytest.mark.parametrize(
    "arguments",
    [
        {"J": 6, "shape": 2048, "Q": 8},
        {"J": 4, "shape": (2311,), "Q": 16},
        {"J": 8, "shape": 1000, "Q": (4, 2)},
        {"J": 7, "shape": 1500, "Q": 1, "T": 20},
        {"J": 3, "shape": 700, "Q": 3, "T": 700},
        {"J": 5, "shape": 1024, "Q": 6, "oversampling": 2},
        {"J": 6, "shape": 64, "Q": 2, "max_order": 1},
    ],
    ids=str,
)
def test_series_agree(arguments):
    ours, theirs = Scattering1D(**arguments), Kymatio1D(**arguments)
    signals = series(ours.signal_shape[0])
    expected = torch.stack(corrected(theirs, signals), dim=1)
    assert distance(ours(signals), expected).max() < 1e-3
    assert ours.output_size(detail=True) == theirs.output_size(detail=True)
    assert ours.meta()["key"] == theirs.meta()["key"]
    for name in ("order", "xi", "sigma", "j", "n"):
        np.testing.assert_allclose(ours.meta()[name], theirs.meta()[name])


def test_moduli_that_are_not_averaged_agree():
    arguments = {"J": 5, "shape": 777, "Q": 4, "T": 0, "out_type": "dict"}
    signals, theirs = series(777), Kymatio1D(**arguments)
    found = Scattering1D(**arguments)(signals)
    assert list(found) == list(theirs(signals))
    expected = torch.cat(corrected(theirs, signals), dim=1)
    assert distance(torch.cat(list(found.values()), dim=1), expected).max() < 1e-3


@pytest.mark.parametrize(
    "arguments",
    [
        {"J": 2, "shape": (32, 32)},
        {"J": 3, "shape": (28, 37), "L": 5},
        {"J": 4, "shape": (16, 16), "L": 2},
        {"J": 1, "shape": (9, 30), "L": 12},
        {"J": 2, "shape": (20, 45), "L": 4, "max_order": 1},
    ],
    ids=str,
)
def test_images_and_their_gradients_agree(arguments):
    images = noise(3, *arguments["shape"]).requires_grad_()
    ours, theirs = Scattering2D(**arguments)(images), Kymatio2D(**arguments)(images)
    assert distance(ours, theirs).max() < 1e-3
    weights = noise(*ours.shape)
    gradients = [torch.autograd.grad(each, images, weights)[0] for each in (ours, theirs)]
    assert distance(*gradients).max() < 1e-3


def test_padded_images_and_lists_agree():
    arguments = {"J": 2, "shape": (12, 16), "L": 3, "pre_pad": True, "out_type": "list"}
    images = noise(2, 3, 20, 24)
    found, expected = Scattering2D(**arguments)(images), Kymatio2D(**arguments)(images)
    for ours, theirs in zip(found, expected, strict=True):
        assert distance(ours["coef"], theirs["coef"]).max() < 1e-3
        assert all(ours[name] == theirs[name] for name in ("j", "n", "theta"))
