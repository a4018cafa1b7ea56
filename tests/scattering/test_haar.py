import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter1d
from sklearn.base import clone
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from molscatter.errors import MolscatterError
from molscatter.scattering import HaarScattering


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def smooth(count, nodes):
    return gaussian_filter1d(noise(count, nodes), 2, mode="wrap")


def test_each_labelled_coefficient_follows_the_definition():
    signals = noise(30, 21)
    haar = HaarScattering(3, 21, trees=2).fit(signals)
    found = haar(torch.from_numpy(signals))
    for row, path in enumerate(haar.paths):
        values = np.pad(signals, [(0, 0), (0, 1)])[:, haar.groups_]
        for layer in range(3):
            a, b = values[..., 0::2], values[..., 1::2]
            values = (abs(a - b) if layer in path.j else a + b) / 2**0.5
        np.testing.assert_allclose(found[:, row], values[..., 0] / 2**0.5, atol=1e-12)
    assert [path.order for path in haar.paths] == [0, 1, 1, 1, 2, 2, 2]


@settings(max_examples=20, deadline=None, derandomize=True)
@given(J=st.integers(1, 4), nodes=st.integers(9, 40), channels=st.integers(1, 3))
def test_it_keeps_the_norm_and_contracts(J, nodes, channels):
    x, y = noise(2, 10, nodes * channels)
    haar = HaarScattering(J, nodes, max_order=J, channels=channels, trees=3).fit(x)
    norms = np.linalg.norm(haar.transform(y), axis=1)
    np.testing.assert_allclose(norms, np.linalg.norm(y, axis=1))
    distances = np.linalg.norm(haar.transform(x) - haar.transform(y), axis=1)
    assert (distances <= np.linalg.norm(x - y, axis=1)).all()


def test_it_finds_the_neighbours_on_a_scrambled_ring():
    places = np.random.default_rng(1).permutation(32)
    haar = HaarScattering(3, 32, trees=3).fit(smooth(500, 32)[:, places])
    for size in (2, 4, 8):
        for group in places[haar.groups_.reshape(-1, size)]:
            assert len(set(group) & set((group + 1) % 32)) == size - 1


def test_the_order_of_the_nodes_does_not_matter():
    signals = smooth(200, 24)
    scrambled = signals[:, np.random.default_rng(1).permutation(24)]
    plain, other = (HaarScattering(2, 24, trees=2).fit_transform(x) for x in (signals, scrambled))
    np.testing.assert_allclose(np.sort(plain), np.sort(other), atol=1e-12)


def test_channels_share_the_pairs():
    signals = noise(20, 12, 3)
    colour = HaarScattering(2, 12, channels=3).fit(signals)
    grey = HaarScattering(2, 12)
    grey.load_state_dict(colour.state_dict())
    torch.testing.assert_close(colour(signals)[..., 1], grey(signals[..., 1]))


def test_trees_differ_and_the_seed_repeats_them():
    signals = noise(40, 16)
    haar = HaarScattering(2, 16, trees=2).fit(signals)
    assert not torch.equal(haar.groups_[0], haar.groups_[1])
    assert torch.equal(clone(haar).fit(signals).groups_, haar.groups_)


def test_gradients_are_right():
    haar = HaarScattering(2, 7, trees=2).fit(noise(20, 7))
    assert torch.autograd.gradcheck(haar, torch.from_numpy(noise(2, 7)).requires_grad_())


def test_a_linear_classifier_can_then_tell_rough_from_smooth():
    labels = np.arange(200) % 2
    signals = smooth(200, 32) + 0.2 * labels[:, None] * noise(200, 32, seed=1)
    pipeline = make_pipeline(HaarScattering(3, 32, trees=2), RidgeClassifier())
    assert cross_val_score(pipeline, signals, labels, cv=2).mean() > 0.95
    assert cross_val_score(RidgeClassifier(), signals, labels, cv=2).mean() < 0.65


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: HaarScattering(4, 8), "J up to 3"),
        (lambda: HaarScattering(2, 10**6), "at most"),
        (lambda: HaarScattering(2, 8, trees=0), "trees"),
        (lambda: HaarScattering(2, 8).transform(noise(3, 8)), "call `fit` first"),
        (lambda: HaarScattering(2, 8).fit(noise(0, 8)), "no signals"),
        (lambda: HaarScattering(2, 8).fit(noise(3, 9)), "shape"),
        (lambda: HaarScattering(2, 8).fit(np.full((3, 8), np.nan)), "NaN"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(MolscatterError, match=message):
        call()
