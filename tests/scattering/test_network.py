"""What Scattering1D and Scattering2D share: layers, padding, labels and their interfaces."""

import copy
from math import comb

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from molscatter.errors import MolscatterError
from molscatter.scattering import Scattering1D, Scattering2D, layers
from molscatter.scattering.devices import computing_on
from molscatter.scattering.filters import image_wavelets, image_window

BOTH = pytest.mark.parametrize(
    "scattering", [Scattering1D(3, 50, Q=2), Scattering2D(2, (8, 12), L=2)], ids=["1D", "2D"]
)


def noise(*shape, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0), dtype=dtype)


def with_gradient(scattering, signals):
    signals = signals.clone().requires_grad_()
    found = scattering(signals)
    (gradient,) = torch.autograd.grad(found, signals, noise(*found.shape).to(found))
    return found.detach().cpu().double(), gradient.cpu().double()


def assert_close(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours - theirs).norm() <= 1e-4 * theirs.norm()


def test_every_order_is_the_definition():
    """Without subsampling, and one path at a time."""
    scattering = Scattering2D(3, (16, 24), L=2, max_order=3, padding="periodic", oversampling=3)
    image = noise(16, 24, dtype=torch.float64).numpy()
    window = image_window(image.shape, 3)
    orders = [path.order for path in scattering.paths]
    assert np.bincount(orders).tolist() == [comb(3, order) * 2**order for order in range(4)]
    for path, found in zip(scattering.paths, scattering(image), strict=True):
        field = image
        for j, theta in zip(path.j, path.theta, strict=True):
            field = abs(np.fft.ifft2(np.fft.fft2(field) * image_wavelets(image.shape, j, 2)[theta]))
        expected = np.fft.ifft2(np.fft.fft2(field) * window / window[0, 0]).real
        np.testing.assert_allclose(found, expected, atol=1e-6)


@given(st.integers(4, 70), st.integers(4, 30), st.integers(1, 3), st.integers(1, 19))
def test_the_fused_loop_equals_torch_for_any_sizes(height, width, L, count):
    scattering, images = Scattering2D(2, (height, width), L=L), noise(count, height, width)
    assert_close(with_gradient(scattering, images), with_gradient(scattering, images.double()))


@given(st.integers(40, 3000), st.integers(1, 6), st.integers(1, 3), st.integers(1, 11))
def test_the_fused_loop_equals_torch_for_any_length(length, Q, max_order, count):
    scattering, signals = Scattering1D(5, length, Q=Q, max_order=max_order), noise(count, length)
    assert_close(with_gradient(scattering, signals), with_gradient(scattering, signals.double()))


@pytest.mark.parametrize("count", [1, 24])
def test_threads_change_nothing(count, monkeypatch):
    scattering, images = Scattering2D(2, (12, 12)), noise(count, 12, 12)
    expected = with_gradient(scattering, images)
    monkeypatch.setattr(layers, "WORTH_A_THREAD", 1)
    with computing_on(n_jobs=3):
        assert_close(with_gradient(scattering, images), expected)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@BOTH
def test_a_gpu_gives_the_same(scattering):
    signals = noise(5, *scattering.signal_shape)
    assert_close(with_gradient(scattering, signals.cuda()), with_gradient(scattering, signals))


@BOTH
def test_it_stays_on_the_inputs_device(scattering):
    signals = torch.empty(5, *scattering.signal_shape, device="meta", requires_grad=True)
    assert torch.autograd.grad(scattering(signals).sum(), signals)[0].is_meta


@BOTH
def test_first_and_second_derivatives(scattering):
    x = noise(*scattering.signal_shape, dtype=torch.float64).requires_grad_()
    assert torch.autograd.gradcheck(scattering, x, fast_mode=True)

    def penalty_gradient(x):
        (gradient,) = torch.autograd.grad(scattering(x).square().sum(), x, create_graph=True)
        return torch.autograd.grad(gradient.square().sum(), x)

    assert_close(penalty_gradient(x.float()), penalty_gradient(x))


@BOTH
def test_silence_has_a_finite_gradient_and_nan_stays_in_its_signal(scattering):
    signals = torch.zeros(8, *scattering.signal_shape)
    signals[0] = torch.nan
    found, gradient = with_gradient(scattering, signals)
    assert found[0].isnan().all()
    assert not found[1:].any()
    assert gradient[1:].isfinite().all()


def test_tables_built_in_inference_mode_serve_gradients():
    scattering, image = Scattering2D(2, (11, 13), L=3), noise(11, 13)
    with torch.inference_mode():
        expected = scattering(image)
    assert_close(with_gradient(scattering, image)[:1], [expected])


@pytest.mark.parametrize(
    ("padding", "mode"),
    [
        ("reflect", "reflect"),
        ("symmetric", "symmetric"),
        ("zero", "constant"),
        ("periodic", "wrap"),
    ],
)
def test_padding_is_that_of_numpy(padding, mode):
    image = noise(10, 14).numpy()
    expected = Scattering2D(2, (10, 14), pre_pad=True)(np.pad(image, 3, mode=mode))
    np.testing.assert_allclose(Scattering2D(2, (10, 14), padding=padding)(image), expected)
    signal = noise(501).numpy()
    longer = Scattering1D(3, 501 + 512, Q=2)(np.pad(signal, 256, mode=mode))
    found = Scattering1D(3, 501, Q=2, padding=padding)(signal)
    np.testing.assert_allclose(found, longer[:, 32:-32], atol=1e-4)


@pytest.mark.parametrize(("size", "padding"), [(28, "zero"), (33, "reflect"), (32, "periodic")])
def test_centred_positions_surround_the_middle(size, padding):
    image = torch.zeros(size, size)
    image[size // 2, size // 2] = 1
    found = Scattering2D(3, (size, size), max_order=0, padding=padding, centred=True)(image)[0]
    assert len(found) == -(-size // 8)
    torch.testing.assert_close(found, found.flip(0, 1))


@BOTH
def test_batches_arrays_and_labelled_results(scattering):
    signals = noise(2, 3, *scattering.signal_shape)
    found = scattering(signals)
    torch.testing.assert_close(found[1, 2], scattering(signals[1, 2]))
    torch.testing.assert_close(scattering.moments(signals), found.flatten(3).mean(dim=3))
    assert scattering(signals[:0]).shape == (0, *found.shape[1:])
    np.testing.assert_allclose(scattering(signals.numpy()[::-1])[::-1], found, atol=1e-6)
    labelled = copy.deepcopy(scattering)
    labelled.out_type = "dict"
    assert list(labelled(signals)) == [path.n for path in scattering.paths]
    torch.testing.assert_close(torch.stack(list(labelled(signals).values()), dim=2), found)


def test_a_grid_search_tunes_it_in_a_pipeline():
    rough = noise(40, 8, 8).numpy()
    images, classes = np.concatenate([rough[:20], 3 * rough[20:]]), np.repeat([0, 1], 20)
    pipeline = make_pipeline(Scattering2D(2, (8, 8), L=2), RidgeClassifier())
    search = GridSearchCV(pipeline, {"scattering2d__max_order": [0, 1]}, cv=2)
    assert search.fit(images.reshape(40, 64), classes).best_estimator_[0].max_order == 1
    assert search.score(images, classes) == 1
    assert clone(pipeline[0]).fit_transform(images).shape == (40, 9 * 4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Scattering2D(4, (8, 64)), "lower J"),
        (lambda: Scattering2D(2, 32), "a height and a width"),
        (lambda: Scattering2D(2.5, (8, 8)), "J must be an integer"),
        (lambda: Scattering2D(2, (8, 8), padding="mirror"), "unknown padding"),
        (lambda: Scattering2D(3, (8, 8), L=40, max_order=9, tight=True), "lower max_order"),
        (lambda: Scattering2D(2, (8, 8))(torch.zeros(8, 9)), r"shape \(8, 8\)"),
        (lambda: Scattering2D(2, (8, 8)).set_params(Q=1), "no parameter 'Q'"),
        (lambda: Scattering1D(40, 100), "lower J"),
        (lambda: Scattering1D(3, 100, Q=0), "Q must be"),
        (lambda: Scattering1D(3, 100, T=101), "T must be"),
        (lambda: Scattering1D(3, 100, T=0)(torch.zeros(100)), "'list' or 'dict'"),
        (lambda: Scattering1D(1, 4).transform([[0] * 4, [np.nan] * 4]), "signal 1 contains NaN"),
    ],
)
def test_mistakes_are_explained(call, message):
    with pytest.raises(MolscatterError, match=message):
        call()
