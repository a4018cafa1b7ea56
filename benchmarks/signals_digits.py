"""Written digits (MNIST) and spoken ones (FSDD), classified from their scattering coefficients.

python benchmarks/signals_digits.py DATA [300] [5000] [50000] [spoken] [--slanted]

DATA has mnist.npz and fsdd.npz. MNIST's features were chosen on the last 10,000 training images,
which no model here is fitted to, and the warps were not tuned. The affine spaces' dimension and the
spoken digits' penalty come from cross-validation inside each fit. 50,000 images need about 8 GB.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from scipy.ndimage import affine_transform
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.svm import SVC

from molscatter.scattering import AffineClassifier, Scattering1D, Scattering2D

POOL = 50_000
DRAWS = {300: 5, 5000: 1, 50_000: 1}
COMPONENTS, PART, HARDEST = 400, 12_500, 2000
TURN = np.array([[np.cos(0.2), np.sin(0.2)], [-np.sin(0.2), np.cos(0.2)]])
WARPS = [TURN, TURN.T, *map(np.diag, ([1, 1.2], [1, 1 / 1.2], [1.12, 1], [1 / 1.12, 1]))]
CLIP, THIRDS = 8192, 3


def upright(image):
    """Centred and sheared, so that its rows and columns are uncorrelated."""
    places = np.indices(image.shape).reshape(2, -1)
    centre = np.average(places, axis=1, weights=image.ravel())
    moments = np.cov(places, aweights=image.ravel())
    shear = np.array([[1, 0], [moments[0, 1] / moments[0, 0], 1]])
    middle = (np.array(image.shape) - 1) / 2
    return affine_transform(image, shear, offset=centre - shear @ middle)


def warped(images, matrix):
    """Under a linear map about the middle."""
    middle = (np.array(images.shape[1:]) - 1) / 2
    return np.stack([affine_transform(x, matrix, offset=middle - matrix @ middle) for x in images])


def coefficients(images):
    """Square roots, (images, paths, positions)."""
    found = Scattering2D(J=3, shape=(28, 28), padding="zero", centred=True)(images)
    return np.sqrt(found.clip(min=0, out=found), out=found).reshape(*found.shape[:2], -1)


def normalized_features(train):
    """A function of images. It divides each path by its largest norm over these."""
    largest = np.linalg.norm(coefficients(train), axis=2).max(axis=0)[:, None]
    return lambda images: normalize((coefficients(images) / largest).reshape(len(images), -1))


def nearest_affine_space(images, labels):
    features = normalized_features(images)
    classifier = AffineClassifier().fit(features(images), labels)
    return lambda images: classifier.predict(features(images))


def gaussian_kernel(first, second):
    distances = torch.cdist(torch.from_numpy(first), torch.from_numpy(second))
    return distances.square_().mul_(-0.5).exp_().numpy()


def support_vector_machine(images, labels):
    """Refitted with warped copies of the hardest digits (DeCoste and Schölkopf 2002)."""
    normalized = normalized_features(images[:PART])
    pca = PCA(COMPONENTS, iterated_power=2, random_state=0).fit(normalized(images[:PART]))
    # Halfway to whitening, which validated better than none or three quarters of it.
    scales = pca.explained_variance_**0.25 * np.sqrt(np.sqrt(pca.explained_variance_).sum())

    def features(images):
        parts = np.split(images, range(PART, len(images), PART))
        return np.concatenate([pca.transform(normalized(part)) / scales for part in parts])

    def fit(rows, labels):
        return SVC(C=10, kernel=gaussian_kernel).fit(rows, labels)

    # The whole kernel matrix would take 20 GB, so each part first keeps its support vectors.
    rows, parts = features(images), np.arange(len(images)).reshape(-1, PART)
    kept = np.concatenate([part[fit(rows[part], labels[part]).support_] for part in parts])
    svm = fit(rows[kept], labels[kept])
    kept = kept[svm.support_]
    hardest = kept[np.argsort(-np.abs(svm.dual_coef_).sum(axis=0))[:HARDEST]]
    copies = [features(warped(images[hardest], matrix)) for matrix in WARPS]
    svm = fit(np.vstack([rows[kept], *copies]), labels[np.r_[kept, np.tile(hardest, len(WARPS))]])
    return lambda images: svm.predict(features(images))


def written(data, sizes, slanted):
    mnist = dict(np.load(data / "mnist.npz"))

    def prepared(images):
        images = images / np.float32(255)
        return images if slanted else np.stack([upright(image) for image in images])

    test = prepared(mnist["x_test"])
    for size in sizes:
        train = nearest_affine_space if size < POOL else support_vector_machine
        errors = []
        for seed in range(DRAWS[size]):
            rows = np.random.default_rng(seed).permutation(POOL)[:size]
            predict = train(prepared(mnist["x_train"][rows]), mnist["y_train"][rows])
            errors.append(np.mean(predict(test) != mnist["y_test"]))
        draws = ", ".join(f"{error:.2%}" for error in errors)
        print(f"MNIST from {size}: {np.mean(errors):.2%} error ({draws})")


def spoken(data):
    fsdd = dict(np.load(data / "fsdd.npz"))
    clips = [clip[:CLIP] for clip in np.split(fsdd["samples"], fsdd["offsets"][1:-1])]
    sounds = np.stack([np.pad(clip / clip.std(), (0, CLIP - len(clip))) for clip in clips])
    scattering = Scattering1D(J=8, shape=CLIP, Q=12, padding="zero")
    logarithms = np.log(scattering(sounds.astype(np.float32))[:, 1:].clip(min=0) + 1e-4)
    rows = []
    for clip, values in zip(clips, logarithms, strict=True):
        parts = np.array_split(values[:, : -(-len(clip) // 2**scattering.J)], THIRDS, axis=1)
        rows.append(np.concatenate([part.mean(axis=1) for part in parts]))
    features, digits, is_test = np.array(rows), fsdd["digit"], fsdd["is_test"]
    classifier = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    search = GridSearchCV(classifier, {"logisticregression__C": [0.01, 0.1, 1]}, cv=3)
    search.fit(features[~is_test], digits[~is_test])
    errors = search.predict(features[is_test]) != digits[is_test]
    print(f"spoken digits: {errors.mean():.2%} error ({errors.sum()} of {len(errors)})")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("tasks", nargs="*", default=[*map(str, DRAWS), "spoken"])
    parser.add_argument("--slanted", action="store_true", help="leave the written digits' slant")
    arguments = parser.parse_args()
    sizes = [int(task) for task in arguments.tasks if task != "spoken"]
    if sizes:
        written(arguments.data, sizes, slanted=arguments.slanted)
    if "spoken" in arguments.tasks:
        spoken(arguments.data)


if __name__ == "__main__":
    main()
