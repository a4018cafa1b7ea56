"""Morlet wavelets and Gaussian windows for signals and images, as real spectra on a periodic grid.

The spectra are in float64, in the order of `numpy.fft.fftn`. The widths and frequencies are those
of Bruna and Mallat (2013) for images, and of Andén and Mallat (2014) for signals, as Kymatio has
them.
"""

from collections.abc import Sequence
from math import ceil, cos, log, pi, prod, sin, sqrt

import numpy as np
from numpy.typing import NDArray

type Spectra = NDArray[np.float64]

IMAGE_WIDTH = 0.8  # of the finest wavelet, in pixels
IMAGE_FREQUENCY = 3 * pi / 4  # of the finest wavelet, in radians per pixel
SIGNAL_BANDWIDTH = 0.1  # of a window one sample long, in cycles per sample
REACH = 7  # in standard deviations; a Gaussian is 2e-11 there


def orientation(theta: int, L: int) -> float:
    """The direction of wavelet `theta`'s wave, in radians from the first axis to the second."""
    return (int(L / 2 - 1) - theta) * pi / L


def image_wavelets(shape: Sequence[int], j: float, L: int) -> Spectra:
    """The L Morlet wavelets of scale 2^j, (L, *shape). Each sums to zero."""
    wavelets = []
    for theta in range(L):
        envelope, along = _envelope(IMAGE_WIDTH * 2**j, orientation(theta, L), slant=4 / L)
        wave = np.exp(1j * IMAGE_FREQUENCY / 2**j * along)
        mean = np.average(wave, weights=envelope)
        wavelets.append(_wrapped_spectrum(envelope * (wave - mean), shape))
    return np.stack(wavelets)


def image_window(shape: Sequence[int], J: float) -> Spectra:
    """The Gaussian that averages over 2^J pixels."""
    return _wrapped_spectrum(_envelope(IMAGE_WIDTH * 2 ** (J - 1), angle=0, slant=1)[0], shape)


def signal_bands(J: int, Q: int) -> list[tuple[float, float]]:
    """Each wavelet's frequency and bandwidth in cycles per sample, from the highest down.

    There are Q to an octave, and neighbours cross at half power. Where that would make them longer
    than 2^J samples, Q − 1 more of that length share the remaining frequencies evenly.
    """
    ratio, narrowest = 2 ** (1 / Q), SIGNAL_BANDWIDTH / 2**J
    frequency = max(1 / (1 + ratio**3), 0.35)
    bandwidth = frequency * (ratio - 1) / (ratio + 1) / sqrt(log(2))
    bands = []
    while bandwidth > narrowest:
        bands.append((frequency, bandwidth))
        frequency, bandwidth = frequency / ratio, bandwidth / ratio
    lowest = bands[-1][0] if bands else bandwidth
    return bands + [(lowest * (1 - q / Q), narrowest) for q in range(1, Q)]


def signal_wavelet(size: int, frequency: float, bandwidth: float) -> Spectra:
    """The Morlet wavelet of one of `signal_bands`. It sums to zero, and its modulus to one."""
    wave, envelope = _bump(size, frequency, bandwidth), _bump(size, 0, bandwidth)
    wavelet = wave - envelope * (wave[0] / envelope[0])
    return wavelet / np.abs(np.fft.ifft(wavelet)).sum()


def signal_window(size: int, T: float) -> Spectra:
    """The Gaussian that averages over T samples. It sums to one."""
    window = _bump(size, 0, SIGNAL_BANDWIDTH / T)
    return window / window[0]


def tightened(wavelets: Spectra, window: Spectra) -> Spectra:
    """The wavelets, (count, *grid), rescaled at each frequency to keep a real signal's norm.

    Then |φ(ω)|² + ½ Σ (|ψ(ω)|² + |ψ(−ω)|²) = 1, the Littlewood-Paley condition.
    """
    power = np.square(wavelets).sum(axis=0)
    power = (power + np.roll(np.flip(power), 1, axis=tuple(range(power.ndim)))) / 2
    missing = np.clip(1 - np.square(window), 0, None)
    return wavelets * np.sqrt(np.divide(missing, power, out=np.zeros_like(power), where=power > 0))


def cropped(spectra: Spectra, grid: Sequence[int]) -> Spectra:
    """The filters for a subsampled signal: their lowest frequencies, (..., *grid)."""
    for axis, size in enumerate(grid, start=-len(grid)):
        spectra = spectra.take(np.fft.ifftshift(np.arange(size) - size // 2), axis=axis)
    return spectra


def _envelope(width: float, angle: float, slant: float) -> tuple[Spectra, Spectra]:
    """A Gaussian of unit integral on a square around zero, and each pixel's place along `angle`."""
    radius = ceil(REACH * width / min(slant, 1))
    rows, columns = np.ogrid[-radius : radius + 1, -radius : radius + 1]
    along = rows * cos(angle) + columns * sin(angle)
    across = (columns * cos(angle) - rows * sin(angle)) * slant
    gaussian = np.exp(-(along**2 + across**2) / (2 * width**2))
    return gaussian * slant / (2 * pi * width**2), along


def _wrapped_spectrum(square: np.ndarray, shape: Sequence[int]) -> Spectra:
    offsets = np.arange(len(square)) - len(square) // 2
    places = np.ravel_multi_index(np.ix_(offsets, offsets), tuple(shape), mode="wrap").ravel()
    # The real part is even and the imaginary part odd, so one real array holds both.
    wrapped = np.bincount(places, (square.real + square.imag).ravel(), minlength=prod(shape))
    spectrum = np.fft.fft2(wrapped.reshape(shape))
    return spectrum.real - spectrum.imag


def _bump(size: int, centre: float, width: float) -> Spectra:
    """A Gaussian in frequency, with period one."""
    reach = 2 * REACH * width  # `tightened` divides by the far tails
    bins = np.arange(int((centre - reach) * size) - 1, int((centre + reach) * size) + 2)
    values = np.exp(-np.square((bins / size - centre) / width) / 2)
    return np.bincount(bins % size, values, minlength=size).astype(np.float64)
