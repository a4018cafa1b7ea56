"""How alike molecules are to a model: the kernel's sum over pairs of atoms, on its own features."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from molscatter.features.engine import compute_features
from molscatter.features.readouts import Readouts
from molscatter.models.arrays import Floats
from molscatter.models.atomwise.kernel.embedding import Atoms, FieldEmbedding
from molscatter.models.atomwise.kernel.space import INITIAL_VARIANCE, KERNEL, Landmarks
from molscatter.models.atomwise.kernel.sums import add_gram
from molscatter.models.model import Model
from molscatter.models.potential.kind import Potential
from molscatter.models.predictor import Predictor
from molscatter.models.solvers.threads import Threads, reproducible_threads
from molscatter.models.transfer.embedding import invariants_of
from molscatter.molecules.molecule import Molecule
from molscatter.scattering.devices import best_device
from molscatter.scattering.precision import full_precision

TOLERANCE = 1.5e-5  # the variance of the points that may be ignored, as in `Kernel`


@torch.no_grad()
@full_precision()
def similarity(model: Model, molecules: Sequence[Molecule]) -> Floats:
    """(molecules, molecules), for molecules that the model covers. It includes the baseline."""
    device = best_device()
    gram = torch.zeros(len(molecules), len(molecules), dtype=torch.float64, device=device)
    with reproducible_threads(device) as threads:
        atoms, gains = _points(model.predictor, molecules, threads)
        for points, owners, gain in zip(atoms.points, atoms.owners, gains, strict=True):
            if len(points):
                centred = Landmarks.of(points.to(device), TOLERANCE).points
                add_gram(gram, centred, owners.to(device), gain, threads)
    columns = model.composition.columns(molecules)
    return (gram.tril() + gram.tril(-1).T).cpu().numpy() + columns @ columns.T


def _points(
    predictor: Predictor, molecules: Sequence[Molecule], threads: Threads
) -> tuple[Atoms, list[float]]:
    """With each element's gain. A molecule that has a row of features counts as one atom."""
    descriptor = predictor.descriptor
    if isinstance(predictor.function, Potential):
        invariants, owners = invariants_of(predictor.function, molecules)
        return Atoms(_scaled([own.flatten(1) for own in invariants]), owners), [1.0] * len(owners)
    if predictor.kind is KERNEL:
        assert isinstance(descriptor, Readouts)
        fitted = descriptor, predictor.parameters, predictor.state, best_device(), torch.float32
        space = KERNEL.fitted_module(*fitted)
        shards = FieldEmbedding(space, threads, descriptor).shards(molecules)
        return Atoms.joined(shards), space.gains.tolist()
    features = compute_features(descriptor, molecules)
    features /= features.std(axis=0) + np.finfo(np.float32).tiny ** 0.5
    return Atoms(_scaled([torch.from_numpy(features)]), [torch.arange(len(molecules))]), [1.0]


def _scaled(points: Sequence[Tensor]) -> list[Tensor]:
    """To the spread at which `Kernel` starts."""
    variance = max(float(own.var(0).sum()) if len(own) > 1 else 0.0 for own in points)
    return [own * (INITIAL_VARIANCE / (variance or 1)) ** 0.5 for own in points]
