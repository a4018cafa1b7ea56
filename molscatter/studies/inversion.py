"""Recovering a geometry, or a density, from its coefficients by gradient descent."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from molscatter.features.batch import Batch
from molscatter.features.descriptor import Descriptor
from molscatter.models.arrays import Floats
from molscatter.molecules.geometry import Structure
from molscatter.scattering.devices import best_device
from molscatter.scattering.synthesis import descend, synthesize
from molscatter.scattering.volumes import HarmonicScattering3D

# Relative mismatches of the coefficients:
PROMISING = 1e-2  # after the first steps, below this it is worth the last ones
REACHED = 1e-4
MATCHED = 1e-7  # a descent stops about here

FIRST_STEPS, LAST_STEPS = 50, 3000
BANDS = (3, 1.9, 0)  # each descent matches the scales from this many times the finest
SHAKE = 0.25  # Å
FAINT = 1e-3  # of the largest group; fainter ones would make the landscape rugged


class Recovered(NamedTuple):
    values: Floats
    """Positions, or a volume."""
    mismatch: float
    """Of the coefficients, as a root mean square relative to their sizes."""


def recover_geometry(
    descriptor: Descriptor, original: Structure, start: Floats, attempts: int, seed: int = 0
) -> Recovered:
    """Move atoms from `start`, (atoms, 3) in Å, until they have the original's coefficients.

    The descent sees the original's elements and coefficients, and never its positions.
    Coarse scales have fewer local minima, so they are matched first. While the coefficients are not
    reached, further attempts shake the start, or the best geometry so far, and descend again.
    """
    numbers = np.asarray(original.numbers, np.int64)
    random = np.random.default_rng(seed)

    def features(positions: Tensor) -> Tensor:
        batch = Batch(
            numbers=numbers,
            positions=positions,
            sizes=[len(numbers)],
            device=best_device(),
            dtype=torch.float64,
        )
        return descriptor.compute(batch)[0].cpu()

    wanted = features(torch.tensor(original.positions))
    labels = descriptor.labels()
    sizes = _group_sizes(wanted, labels)
    scales = np.minimum(labels["scale"], np.where(labels["scale2"] > 0, labels["scale2"], np.inf))
    finest = scales.min(initial=scales.max(), where=scales > 0)
    bands = [scales >= factor * finest for factor in BANDS]
    bands = [band for band in bands if band.any()]

    def match(start: Floats, band: NDArray[np.bool_], steps: int) -> Recovered:
        weights = torch.from_numpy(band / band.sum()) / sizes.square()

        def loss(positions: Tensor) -> Tensor:
            return (features(positions) - wanted).square() @ weights

        positions = descend(lambda x: loss(x) + MATCHED**2, torch.tensor(start), steps=steps)
        return Recovered(positions.numpy(), loss(positions).sqrt().item())

    best = Recovered(start, np.inf)
    for attempt in range(attempts):
        origin = best.values if attempt % 3 == 2 else start
        shake = SHAKE if attempt > 1 else 0.0  # the first two differ only in their first band
        found = Recovered(origin + random.normal(0, shake, start.shape), np.inf)
        for band in bands[attempt % 2 :] or bands:
            found = match(found.values, band, steps=FIRST_STEPS)
        if found.mismatch < PROMISING:
            found = match(found.values, bands[-1], steps=LAST_STEPS)
        best = min(best, found, key=lambda r: r.mismatch)
        if best.mismatch < REACHED:
            break
    return best


def recover_volume(original: NDArray[np.float32], steps: int = 100, seed: int = 0) -> Recovered:
    """A volume without negative values that has the original's coefficients, from a noisy blob."""
    scattering = HarmonicScattering3D(
        J=2, shape=original.shape, sigma_0=1.0, integral_powers=(1, 2, 3)
    ).to(best_device())
    wanted = scattering(torch.from_numpy(original).to(best_device()))
    offsets = np.indices(original.shape).T - np.array(original.shape) / 2
    blob = np.exp(-np.square(offsets / original.shape * 7).sum(-1).T / 2)
    blob *= np.random.default_rng(seed).uniform(0.5, 1.5, blob.shape)
    blob *= original.sum() / blob.sum()
    found = synthesize(scattering, wanted, start=blob, nonnegative=True, steps=steps)
    return Recovered(found.signal.double().cpu().numpy(), found.mismatch)


def _group_sizes(values: Tensor, labels: dict[str, np.ndarray]) -> Tensor:
    """The root mean square of the features that differ from each only in their channel."""
    keys = np.column_stack([labels[name] for name in ("order", "scale", "scale2", "l", "q")])
    groups = torch.from_numpy(np.unique(keys, axis=0, return_inverse=True)[1].ravel())
    sizes = (groups.bincount(values.square()) / groups.bincount()).sqrt()
    return sizes[groups].clamp(min=FAINT * sizes.max())
