import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from molscatter.errors import MolscatterError
from molscatter.scattering import AffineClassifier, RotoTranslationScattering2D
from molscatter.scattering.filters import image_wavelets, image_window, signal_wavelet


def noise(*shape, seed=0):
    return torch.from_numpy(np.random.default_rng(seed).normal(size=shape))


def blobs(size, angle=0.0, zoom=1.0):
    """A few oriented wave packets, drawn exactly at any angle and magnification."""
    rows, columns = (np.indices((size, size)) - size / 2) / zoom
    place = (rows + 1j * columns) * np.exp(1j * angle)
    image = np.zeros((size, size))
    for centre, wave in [(3 + 2j, 0.9), (-4j, 0.5 + 0.5j), (-3 + 1j, 0.3 - 1.1j)]:
        image += np.exp(-(abs(place - centre) ** 2) / 18) * np.cos((place * wave).real)
    return torch.from_numpy(image)


def by_definition(image, path, L):
    """One coefficient of a periodic image, with every angle of the circle and no subsampling."""

    def convolved(field, spectrum):
        return np.fft.ifft2(np.fft.fft2(field) * spectrum)

    def wavelet(j, theta):
        spatial = np.fft.ifft2(image_wavelets(image.shape, j, L)[theta % L])
        return np.fft.fft2(spatial.conj() if theta % (2 * L) >= L else spatial)

    if path.order == 0:
        return image.mean()
    first = [abs(convolved(image, wavelet(path.j[0], theta))) for theta in range(2 * L)]
    if path.order == 1:
        return np.mean(first)
    if path.turn is None:
        filters = [image_window(image.shape, path.j[1] + 1)] * (2 * L)
    else:
        filters = [wavelet(path.j[1], theta + path.turn) for theta in range(2 * L)]
    second = convolved(np.array(first), np.array(filters))
    if path.k is None:
        return abs(second.mean(axis=0)).mean()
    along = signal_wavelet(2 * L, 3 / 8 / 2**path.k, 1 / (1.6 * np.pi * 2**path.k))
    return abs(np.fft.ifft(np.fft.fft(second, axis=0) * along[:, None, None], axis=0)).mean()


@pytest.mark.parametrize("L", [3, 4])
def test_each_labelled_coefficient_follows_the_definition(L):
    image = noise(12, 10)
    scattering = RotoTranslationScattering2D(2, (12, 10), L, padding="periodic", oversampling=2)
    expected = [by_definition(image.numpy(), path, L) for path in scattering.paths]
    np.testing.assert_allclose(scattering(image), expected, rtol=1e-4)
    np.testing.assert_allclose(scattering(image.float()), expected, rtol=1e-4)


def test_subsampling_changes_the_coefficients_little():
    image = noise(96, 96).float()
    quick, exact = (
        RotoTranslationScattering2D(3, (96, 96), oversampling=octaves)(image) for octaves in (0, 2)
    )
    np.testing.assert_allclose(quick, exact, rtol=0.03)


@pytest.mark.parametrize("padding", ["reflect", "symmetric", "zero"])
def test_a_quarter_turn_changes_nothing(padding):
    image = noise(14, 20)
    upright = RotoTranslationScattering2D(
        2, (14, 20), L=4, dilations=2, padding=padding, oversampling=1
    )
    turned = clone(upright).set_params(shape=(20, 14))
    np.testing.assert_allclose(turned(image.rot90()), upright(image), rtol=1e-5)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(rows=st.integers(0, 15), columns=st.integers(0, 15), turns=st.integers(0, 3))
def test_motions_of_a_periodic_image_change_nothing(rows, columns, turns):
    scattering = RotoTranslationScattering2D(2, (16, 16), 4, padding="periodic", oversampling=1)
    image = noise(16, 16)
    moved = image.roll((rows, columns), dims=(0, 1)).rot90(turns)
    np.testing.assert_allclose(scattering(moved), scattering(image), rtol=1e-5)


@pytest.mark.parametrize("angle", [0.2, 1.0, 2.5])
def test_any_rotation_changes_little(angle):
    scattering = RotoTranslationScattering2D(3, (48, 48), padding="periodic")
    upright, turned = scattering(blobs(48, zoom=1.5)), scattering(blobs(48, angle, zoom=1.5))
    assert (turned - upright)[1:].norm() < 0.02 * upright[1:].norm()


def test_it_tells_whether_orientations_occur_together():
    """Two gratings that cross, or lie apart: each orientation alone looks the same in both."""
    rows, columns = np.indices((96, 96))
    patch = gaussian_filter(1.0 * ((abs(rows - 24) < 16) & (abs(columns - 24) < 16)), 3)
    across, down = patch * np.cos(1.2 * rows), patch * np.cos(1.2 * columns)
    scattering = RotoTranslationScattering2D(2, (96, 96), padding="periodic")
    crossed = scattering(across + down)
    apart = scattering(across + np.roll(down, (48, 48), axis=(0, 1)))
    first = scattering.paths.index((1, (1,), None, None))
    joint = scattering.paths.index((2, (1, 1), None, 2))
    assert crossed[first] == pytest.approx(apart[first], rel=0.05)
    assert crossed[joint] < 0.7 * apart[joint]


def test_a_dilation_of_the_image_shifts_the_dilations():
    small = RotoTranslationScattering2D(2, (48, 48), dilations=4, padding="periodic")
    large = clone(small).set_params(shape=(68, 68))  # √2 times the size, within 0.2%
    original = small.dilated(blobs(48, zoom=1.5))[1:3, 1:]
    enlarged = large.dilated(blobs(68, zoom=1.5 * 2**0.5))[:, 1:]
    assert (enlarged[2:] - original).norm() < 0.02 * original.norm()
    assert (enlarged[1:3] - original).norm() > 0.2 * original.norm()


def test_the_mean_over_dilations_resists_a_change_of_scale():
    def change(dilations):
        small = RotoTranslationScattering2D(1, (48, 48), dilations=dilations, padding="periodic")
        large = clone(small).set_params(shape=(68, 68))
        ratios = large(blobs(68, zoom=2**0.5)) / small(blobs(48))
        return ratios[1:].log().abs().mean()

    assert change(dilations=6) < 0.6 * change(dilations=1)


def test_the_mean_over_dilations_is_geometric():
    scattering = RotoTranslationScattering2D(1, (12, 12), L=4, dilations=3)
    image = noise(12, 12)
    torch.testing.assert_close(scattering(image) ** 3, scattering.dilated(image).prod(dim=0))


def test_it_is_homogeneous_and_only_order_0_sees_the_mean():
    scattering = RotoTranslationScattering2D(2, (20, 16), L=4, dilations=2)
    image = noise(20, 16)
    changed = scattering(3 * image - 5)
    assert changed[0] == pytest.approx(3 * image.mean() - 5)
    np.testing.assert_allclose(changed[1:], 3 * scattering(image)[1:], rtol=1e-6)


def test_gradients_are_right_and_finite_on_a_blank_image():
    scattering = RotoTranslationScattering2D(1, (6, 5), L=2, dilations=2)
    assert torch.autograd.gradcheck(scattering, noise(6, 5).requires_grad_(), fast_mode=True)
    blank = torch.zeros(6, 5, requires_grad=True)
    scattering(blank).sum().backward()
    assert blank.grad.isfinite().all()


def test_batches_and_lower_orders_give_the_same_coefficients():
    scattering = RotoTranslationScattering2D(2, (12, 12), L=4)
    images = noise(2, 3, 12, 12)
    found = scattering(images)
    torch.testing.assert_close(found[1, 2], scattering(images[1, 2]))
    torch.testing.assert_close(found[..., :3], clone(scattering).set_params(max_order=1)(images))
    assert scattering(images[:0]).shape == (0, 3, len(scattering.paths))


def test_a_pipeline_recognizes_textures_at_an_angle_that_it_never_saw():
    widths = [(2, 0.5), (1, 1), (2, 1)]
    labels = np.tile(range(3), 8)
    images = [gaussian_filter(noise(32, 32, seed=n), widths[k]) for n, k in enumerate(labels)]
    pipeline = make_pipeline(
        RotoTranslationScattering2D(2, (32, 32), L=4),
        FunctionTransformer(lambda rows: np.log(rows[:, 1:])),
        AffineClassifier(),
    )
    pipeline.fit(images[:15], labels[:15])
    assert pipeline.score(np.rot90(images[15:], axes=(1, 2)), labels[15:]) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"J": 0}, "J"),
        ({"J": 5}, "lower J from 5"),
        ({"dilations": 6}, "dilations from 6"),
        ({"L": 1}, "L"),
        ({"max_order": 3}, "max_order"),
        ({"shape": (16,)}, "height and a width"),
        ({"padding": "mirror"}, "unknown padding"),
    ],
)
def test_wrong_arguments_are_named(arguments, message):
    with pytest.raises(MolscatterError, match=message):
        RotoTranslationScattering2D(**{"J": 2, "shape": (16, 16)} | arguments)
