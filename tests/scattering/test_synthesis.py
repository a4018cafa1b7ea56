import numpy as np
import pytest
import torch
from matplotlib.cbook import get_sample_data
from PIL import Image
from scipy.signal import lfilter
from scipy.stats import kurtosis

from molscatter.errors import MolscatterError
from molscatter.scattering import (
    HaarScattering,
    HarmonicScattering3D,
    MorletScattering2D,
    RotoTranslationScattering2D,
    Scattering1D,
    Scattering2D,
    synthesize,
)


def test_a_photograph_comes_back_from_its_coefficients():
    with get_sample_data("grace_hopper.jpg") as file:
        portrait = Image.open(file).convert("L").crop((200, 160, 328, 288)).resize((32, 32))
    image = np.asarray(portrait) / np.float32(255)
    scattering = Scattering2D(J=2, shape=image.shape)
    found = synthesize(scattering, scattering(image), attempts=1).signal
    assert -10 * np.log10(np.mean((found - image) ** 2)) > 30


def test_a_shape_comes_back_from_its_moments_up_to_a_shift_or_half_turn():
    shape = torch.zeros(16, 16)
    shape[4:10, 5:7] = shape[8:10, 5:10] = 1
    moments = Scattering2D(J=3, shape=(16, 16), padding="periodic", oversampling=2).moments
    found = synthesize(moments, moments(shape), nonnegative=True, steps=300, attempts=10).signal
    moved = [
        x.roll(shift, (0, 1)) for x in (found, found.flip(0, 1)) for shift in np.ndindex(16, 16)
    ]
    assert min((x - shape).norm() for x in moved) < 0.05 * shape.norm()


def test_a_new_crackle_has_the_same_moments_and_is_no_gaussian():
    random = np.random.default_rng(0)
    clicks = random.normal(size=4096) * np.where(random.random(4096) < 0.01, 1, 0.01)
    crackle = lfilter([1], [1, -0.9], clicks).astype(np.float32)
    moments = Scattering1D(J=7, shape=4096, Q=2, padding="periodic").moments
    new = synthesize(moments, moments(crackle), tolerance=1e-3, seed=1).signal
    np.testing.assert_allclose(moments(new), moments(crackle), rtol=0.01)
    assert abs(np.corrcoef(new, crackle)[0, 1]) < 0.2
    assert kurtosis(np.diff(new)) > 3  # a Gaussian signal has 0


@pytest.mark.parametrize(
    "transform", [MorletScattering2D(1, (12, 12), L=4), HarmonicScattering3D(1, (6, 6, 6), L=1)]
)
def test_it_serves_the_other_transforms_and_repeats_itself(transform):
    signal = torch.rand(transform.shape, generator=torch.Generator().manual_seed(0)) ** 4
    state = torch.get_rng_state()
    with torch.no_grad():
        first, again, other = (
            synthesize(transform, transform(signal), nonnegative=True, tolerance=3e-3, seed=seed)
            for seed in (0, 0, 1)
        )
    assert first.mismatch <= 3e-3
    torch.testing.assert_close(transform(first.signal), transform(signal), rtol=0.02, atol=0)
    assert torch.equal(first.signal, again.signal)
    assert not torch.equal(first.signal, other.signal)
    assert torch.equal(state, torch.get_rng_state())


def test_it_serves_roto_translation_and_learned_pairs():
    images = np.random.default_rng(0).random((20, 8, 8), dtype=np.float32)
    rigid = RotoTranslationScattering2D(J=2, shape=(8, 8), L=2)
    haar = HaarScattering(J=2, nodes=64, trees=1).fit(images.reshape(20, 64))
    for transform, signal in [(rigid, images[0]), (haar, images[0].ravel())]:
        wanted = transform(signal)
        found = synthesize(transform, wanted, steps=200, attempts=1).signal
        assert np.linalg.norm(transform(found) - wanted) < 0.02 * np.linalg.norm(wanted)


def test_silence_and_mistakes():
    scattering = Scattering1D(J=2, shape=16)
    silence = scattering(np.zeros(16))
    assert not synthesize(scattering, silence).signal.any()
    with pytest.raises(MolscatterError, match="needs its `moments`"):
        synthesize(scattering, silence[:, 0])
    with pytest.raises(MolscatterError, match="NaN or infinity in the coefficients"):
        synthesize(scattering, silence + np.nan)
    with pytest.raises(MolscatterError, match="give a `start`"):
        synthesize(lambda x: scattering(x), silence)
