"""`synthesize` on real sounds, a photograph and sparse shapes.

python benchmarks/signals_synthesis.py DATA [sounds] [image] [shapes] [--pictures FOLDER]

DATA has sounds/water.wav, fire.wav and crowd.wav. `--pictures` draws the guide's figures.
"""

import argparse
from itertools import pairwise
from pathlib import Path

import numpy as np
from matplotlib.cbook import get_sample_data
from matplotlib.figure import Figure
from PIL import Image
from scipy.io import wavfile
from scipy.signal import butter, sosfiltfilt, spectrogram
from scipy.stats import kurtosis

from molscatter.scattering import Scattering1D, Scattering2D, synthesize

SAMPLES = 2**16  # three seconds


def subband_kurtosis(sound, rate):
    """In half octaves from 100 Hz, by Butterworth filters, which the synthesis never sees."""
    edges = 100 * 2 ** np.arange(0, 7, 0.5)
    bands = [butter(4, band, "bandpass", fs=rate, output="sos") for band in pairwise(edges)]
    return np.array([kurtosis(sosfiltfilt(band, sound), fisher=False) for band in bands])


def gaussian_like(sound):
    """The same spectrum, with random phases."""
    spectrum = np.fft.rfft(sound)
    phases = np.exp(2j * np.pi * np.random.default_rng(0).random(len(spectrum)))
    return np.fft.irfft(spectrum * phases, len(sound))


def decibels(sound):
    """(frequencies, times), smoothed over four bins so that bursts stand out from the noise."""
    power = spectrogram(sound, window="hann", nperseg=256, noverlap=64)[2]
    return 10 * np.log10(power[1:].reshape(32, 4, -1).mean(axis=1))


def sounds(data):
    scattering = Scattering1D(J=12, shape=SAMPLES, Q=2, padding="periodic")
    figure = Figure(figsize=(9, 4.5), layout="constrained")
    rows = figure.subplots(3, 3, sharex=True, sharey="row")
    for name, row in zip(("water", "fire", "crowd"), rows, strict=True):
        rate, samples = wavfile.read(data / "sounds" / f"{name}.wav")
        sound = samples[:SAMPLES] / np.float32(2**15)
        moments = scattering.moments(sound)
        new = synthesize(scattering.moments, moments, steps=1800, tolerance=5e-4).signal
        errors = np.abs(scattering.moments(new) / moments - 1)[1:]  # path 0 is the mean, about 0
        versions = {"original": sound, "Gaussian": gaussian_like(sound), "synthesized": new}
        logs = {key: np.log(subband_kurtosis(x, rate)) for key, x in versions.items()}
        print(
            f"{name}: {len(errors)} moments, off by {np.sqrt(np.mean(errors**2)):.2%} (rms), "
            f"{errors.max():.2%} (worst); correlation {np.corrcoef(new, sound)[0, 1]:.2f}"
        )
        for axes, (key, x) in zip(row, versions.items(), strict=True):
            distance = np.abs(logs[key] - logs["original"]).mean()
            print(f"  {key}: kurtosis {np.exp(logs[key].mean()):.1f}, log distance {distance:.2f}")
            axes.imshow(
                decibels(x) - decibels(sound).mean(axis=1, keepdims=True),
                extent=(0, SAMPLES / rate, 0, rate / 2000),
                origin="lower",
                aspect="auto",
                cmap="gray_r",
                vmin=-3,
                vmax=15,
            )
            axes.set_title(f"{name}, {key}", fontsize=10)
    figure.supxlabel("seconds")
    figure.supylabel("kHz")
    return figure


def image(data):
    """The US Navy's portrait of Grace Hopper, in the public domain, which Matplotlib ships."""
    with get_sample_data("grace_hopper.jpg") as file:
        portrait = Image.open(file).convert("L").crop((0, 0, 512, 512)).resize((128, 128))
    original = np.asarray(portrait) / np.float32(255)
    panels = {"original": original}
    for J in (2, 3, 4):
        scattering = Scattering2D(J=J, shape=original.shape)
        found = synthesize(scattering, scattering(original)).signal
        psnr = -10 * np.log10(np.mean((found - original) ** 2))
        print(f"portrait, J = {J}: PSNR {psnr:.1f} dB")
        panels[f"J = {J}: {psnr:.0f} dB"] = found
    return gallery(panels)


def shapes(data):
    row, column = np.indices((32, 32)) - 10
    inside = (row >= 0) & (column >= 0)
    drawn = {
        "triangle": inside & (row + column <= 10),
        "corner": inside & (row < 10) & (column < 8) & ((row >= 7) | (column < 3)),
        "ring": np.abs(np.hypot(row - 6, column - 6) - 6) < 0.7,
    }
    scattering = Scattering2D(J=4, shape=(32, 32), padding="periodic", oversampling=2)
    panels = {}
    for name, mask in drawn.items():
        original = mask.astype(np.float32)
        moments = scattering.moments(original)
        found = synthesize(scattering.moments, moments, nonnegative=True, attempts=10).signal
        moved = [
            np.roll(x, shift, (0, 1))
            for x in (found, np.flip(found))
            for shift in np.ndindex(32, 32)
        ]
        nearest = min(moved, key=lambda x: np.linalg.norm(x - original))
        error = np.linalg.norm(nearest - original) / np.linalg.norm(original)
        print(f"{name}: from {len(moments)} moments, off by {error:.1%} after a shift or half turn")
        panels |= {name: original, f"{name}, recovered": nearest}
    return gallery(panels)


def gallery(panels):
    figure = Figure(figsize=(9, 9 / len(panels) + 0.35), layout="constrained")
    for axes, (title, values) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        axes.imshow(values, cmap="gray", vmin=0, vmax=1)
        axes.set_title(title, fontsize=10)
        axes.set_axis_off()
    return figure


def main():
    studies = {"sounds": sounds, "image": image, "shapes": shapes}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("studies", nargs="*", help=", ".join(studies))
    parser.add_argument("--pictures", type=Path)
    arguments = parser.parse_args()
    for name in arguments.studies or studies:
        figure = studies[name](arguments.data)
        if arguments.pictures:
            figure.savefig(arguments.pictures / f"signals-{name}.png", dpi=90)


if __name__ == "__main__":
    main()
