"""Mallat's theorem: scattering contracts, keeps the norm, and is stable to deformations."""

from math import pi

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from molscatter.scattering import Scattering1D, Scattering2D

TIGHT = [
    Scattering1D(J=4, shape=256, Q=4, max_order=4, tight=True),
    Scattering2D(J=2, shape=(16, 16), L=2, max_order=6, tight=True),
]


def signals(shape, seed):
    """White noise, a few spikes, a wave and a step, all without a mean."""
    random, axes = np.random.default_rng(seed), tuple(range(1, len(shape) + 1))
    spikes = np.zeros(shape)
    spikes.flat[random.choice(spikes.size, 3)] = random.normal(size=3)
    phase = np.tensordot(random.integers(1, shape[0] // 2, len(shape)), np.indices(shape), 1)
    step = np.indices(shape).sum(axis=0) < random.integers(2, shape[0])
    found = np.stack([random.normal(size=shape), spikes, np.cos(2 * pi * phase / shape[0]), step])
    return torch.tensor(found - found.mean(axis=axes, keepdims=True), dtype=torch.float32)


def norms(values):
    return values.flatten(1).norm(dim=1)


@pytest.mark.parametrize("scattering", TIGHT, ids=["1D", "2D"])
@given(seed=st.integers(0, 999))
def test_tight_filters_keep_the_norm(scattering, seed):
    x = signals(scattering.signal_shape, seed)
    ratios = norms(scattering(x)) / norms(x)
    assert ratios.min() > 0.98
    assert ratios.max() < 1.001


@pytest.mark.parametrize("scattering", TIGHT, ids=["1D", "2D"])
@given(seed=st.integers(0, 999), size=st.sampled_from([0.01, 1, 100]))
def test_it_contracts(scattering, seed, size):
    x = signals(scattering.signal_shape, seed)
    y = x + size * signals(scattering.signal_shape, seed + 1).roll(seed, dims=0)
    assert (norms(scattering(x) - scattering(y)) <= 1.001 * norms(x - y)).all()


def test_the_default_filters_contract_too():
    for scattering in (Scattering1D(4, 256, Q=4), Scattering2D(2, (16, 16))):
        x, y = (signals(scattering.signal_shape, seed) for seed in (0, 1))
        spacing = 2 ** (scattering.J * (x.ndim - 1))
        assert (norms(scattering(x) - scattering(y)) * spacing**0.5 < norms(x - y)).all()


def deformed(shape, slope):
    """A patch of fast waves under the warp u − τ(u), whose largest gradient is `slope`."""
    u = np.indices(shape) - shape[0] / 2
    u = u - slope * shape[0] / (2 * pi) * np.sin(2 * pi * u / shape[0])
    envelope = np.exp(-np.square(u / shape[0] * 7).sum(axis=0) / 2)
    return torch.tensor(envelope * (np.cos(1.7 * u[0]) + np.cos(0.7 * u.sum(axis=0))))[None]


@pytest.mark.parametrize(
    "scattering",
    [Scattering1D(J=8, shape=1024, tight=True), Scattering2D(5, (128, 128), L=2, tight=True)],
    ids=["1D", "2D"],
)
def test_it_moves_in_proportion_to_a_small_deformation(scattering):
    x = deformed(scattering.signal_shape, 0).float()
    slopes = torch.tensor([0.005, 0.01, 0.02, 0.04])
    moved = torch.cat([deformed(scattering.signal_shape, s.item()) for s in slopes]).float()
    rates = norms(scattering(moved) - scattering(x)) / norms(x) / slopes
    assert rates.max() < 3
    assert rates.max() / rates.min() < 1.1
    # The Fourier modulus ignores translations too, but has no such bound.
    axes = tuple(range(1, x.ndim))
    spectra = [torch.fft.fftn(each, dim=axes, norm="ortho").abs() for each in (moved, x)]
    assert (norms(spectra[0] - spectra[1]) / norms(x) / slopes > 5 * rates).all()


def test_a_wider_average_ignores_more_of_a_translation():
    x = deformed((1024,), 0)
    changes = []
    for J in (3, 5, 7, 9):
        scattering = Scattering1D(J=J, shape=1024, tight=True)
        changes.append(norms(scattering(x.roll(5, dims=1)) - scattering(x)).item())
    assert changes == sorted(changes, reverse=True)
    assert changes[-1] < changes[0] / 10
