"""Texture classification on UIUC and KTH-TIPS, with and without invariance to rotation and scale.

python benchmarks/textures.py DATA [uiuc] [kth_tips]

DATA holds uiuc.npz and kth_tips.npz, with images `x` and classes `y`. The transforms' settings were
chosen by cross-validation within the first split's training images. In each split, the classifier
picks its dimension from that split's training images.
"""

import sys
import time
from pathlib import Path

import numpy as np

from molscatter.scattering import AffineClassifier, RotoTranslationScattering2D, Scattering2D

TRAINING_IMAGES = {"uiuc": 20, "kth_tips": 40}  # of each class
SPLITS = 10
J = 4
DILATIONS = 2


def accuracy(coefficients, labels, training):
    """It trains on each dilation of (images, dilations, paths), and tests on their mean."""
    features = np.log(coefficients[..., 1:])  # order 0 is only the brightness
    features /= features[training].std(axis=(0, 1))
    copies = features.shape[1]
    classifier = AffineClassifier().fit(
        features[training].reshape(len(training) * copies, -1),
        np.repeat(labels[training], copies),
        groups=np.repeat(np.arange(len(training)), copies),
    )
    test = np.setdiff1d(np.arange(len(labels)), training)
    return 100 * classifier.score(features[test].mean(axis=1), labels[test])


def draw(labels, count, seed):
    random = np.random.default_rng(seed)
    members = (np.flatnonzero(labels == label) for label in np.unique(labels))
    return np.concatenate([random.permutation(each)[:count] for each in members])


def measure(folder, name):
    data = np.load(folder / f"{name}.npz")
    images, labels = data["x"], data["y"]
    shape = images.shape[1:]
    start = time.process_time()
    dilated = RotoTranslationScattering2D(J, shape, dilations=DILATIONS).dilated(images)
    seconds = (time.process_time() - start) / len(images)
    print(f"{name}: {len(images)} images, roto-translation in {1e3 * seconds:.0f} CPU-ms each")
    variants = {
        "translation alone": Scattering2D(J, shape).moments(images)[:, None],
        "with rotation": dilated[:, :1],
        "with rotation and scale": dilated,
    }
    splits = [draw(labels, TRAINING_IMAGES[name], seed) for seed in range(SPLITS)]
    for variant, coefficients in variants.items():
        right = [accuracy(coefficients, labels, training) for training in splits]
        print(
            f"  {variant}: {np.mean(right):.1f} ± {np.std(right, ddof=1):.1f}% right "
            f"(first split {right[0]:.1f}%)",
            flush=True,
        )


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    for name in sys.argv[2:] or TRAINING_IMAGES:
        measure(Path(sys.argv[1]), name)
