"""Classification of images whose pixels are scrambled, by Haar scattering with learned pairs.

python benchmarks/scrambled.py DATA [mnist] [cifar10_subset]

DATA holds mnist.npz and cifar10_subset.npz, with `x_train`, `y_train`, `x_test` and `y_test`. The
settings were chosen on held-out training images. There, principal components did as well as the
features that orthogonal least squares selects, which Chen, Cheng and Mallat (2014) use.
"""

import sys
import time
from pathlib import Path

import numpy as np
from sklearn.decomposition import PCA
from sklearn.svm import SVC

from molscatter.scattering import HaarScattering

TRANSFORMS = {
    "mnist": HaarScattering(J=6, nodes=784, max_order=4, trees=20, examples=1000),
    "cifar10_subset": HaarScattering(J=6, nodes=1024, max_order=2, channels=3, examples=200),
}
POWERS = {"mnist": 1, "cifar10_subset": 0.5}  # of the coefficients
COMPONENTS = 300
IMAGES_AT_ONCE = 10_000  # the principal components come from the first so many
YCBCR = np.array(
    [[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]], np.float32
)


def scrambled(images):
    """(images, pixels), or (images, pixels, 3) in YCbCr, all in the same random order."""
    pixels = images.reshape(len(images), -1, *images.shape[3:]).astype(np.float32)
    pixels = pixels[:, np.random.default_rng(0).permutation(pixels.shape[1])]
    return pixels @ YCBCR.T if pixels.ndim == 3 else pixels


def features(name, signals):
    coefficients = TRANSFORMS[name].transform(signals)
    return np.copysign(np.abs(coefficients) ** POWERS[name], coefficients)


def reduced(name, pca, signals):
    """The principal components, half whitened."""
    parts = np.split(signals, range(IMAGES_AT_ONCE, len(signals), IMAGES_AT_ONCE))
    components = np.concatenate([pca.transform(features(name, part)) for part in parts])
    return components / pca.explained_variance_**0.25


def measure(folder, name):
    data = np.load(folder / f"{name}.npz")
    training, test = scrambled(data["x_train"]), scrambled(data["x_test"])
    start = time.process_time()
    TRANSFORMS[name].fit(training)
    paired = time.process_time()
    pca = PCA(COMPONENTS, svd_solver="randomized", iterated_power=2, random_state=0)
    pca.fit(features(name, training[:IMAGES_AT_ONCE]))
    svm = SVC(C=4, cache_size=1000).fit(reduced(name, pca, training), data["y_train"])
    error = 1 - svm.score(reduced(name, pca, test), data["y_test"])
    print(
        f"{name}: {100 * error:.2f}% of {len(test)} wrong, from {len(training)} images; "
        f"{paired - start:.0f} CPU-s to learn the pairs, {time.process_time() - start:.0f} in all",
        flush=True,
    )


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    for name in sys.argv[2:] or TRANSFORMS:
        measure(Path(sys.argv[1]), name)
