"""How far features move when a molecule is deformed, against the size of the deformation."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from molscatter.features.descriptor import Descriptor
from molscatter.features.engine import compute_features
from molscatter.features.grid import principal_axes
from molscatter.features.planar import Planar
from molscatter.models.arrays import Floats
from molscatter.molecule import Molecule, naming

SIZES = (1e-1, 3e-2, 1e-2, 3e-3, 1e-3)
WAVELENGTH = 12.0  # Å


def deformation(positions: Floats, random: np.random.Generator) -> Floats:
    """A smooth displacement τ of each atom, with ‖∇τ‖ ≤ 1: a strain, and a long wave."""
    strain, (along, towards) = random.normal(size=(3, 3)), random.normal(size=(2, 3))
    strain = (strain + strain.T) / np.linalg.norm(strain + strain.T, 2)
    centred, k = positions - positions.mean(0), 2 * np.pi / WAVELENGTH
    phases = k * centred @ along / np.linalg.norm(along) + random.uniform(0, 2 * np.pi)
    return (
        centred @ strain + np.outer(np.sin(phases), towards) / (k * np.linalg.norm(towards))
    ) / 2


def ratios(
    descriptor: Descriptor, molecules: Sequence[Molecule], seed: int = 0
) -> dict[str, Floats]:
    """‖Φ(x + ετ) − Φ(x)‖ / (ε ‖Φ(x)‖) as (`SIZES`, molecules), for all features and the finest.

    Norms of any power q are first brought to q = 1, so that each grows as the density does.
    """
    numbers = [molecule.numbers for molecule in molecules]
    descriptor = descriptor.for_data(np.concatenate(numbers), max(map(len, numbers)))
    random, labels = np.random.default_rng(seed), descriptor.labels()
    moves = [deformation(molecule.positions, random) for molecule in molecules]
    if isinstance(descriptor, Planar):  # within each molecule's plane
        planes = [principal_axes(torch.tensor(m.positions))[:, :2].numpy() for m in molecules]
        moves = [move @ plane @ plane.T for move, plane in zip(moves, planes, strict=True)]
    copies = [
        replace(molecule, positions=molecule.positions + size * move)
        for size in (0, *SIZES)
        for molecule, move in zip(molecules, moves, strict=True)
    ]
    for molecule in copies:
        with naming(molecule):
            descriptor.check(molecule)
    values = (
        compute_features(descriptor, copies).astype(float).reshape(len(SIZES) + 1, len(moves), -1)
    )
    if not descriptor.elements:  # read-outs and SOAP are products of signed fields, not norms
        values = np.abs(values) ** (1 / labels["q"])
    bands = {"all": np.full(values.shape[2], True), "finest": _finest(labels["scale"])}
    found = {}
    for name, band in bands.items():
        if band.any():
            before, *after = values[..., band]
            changes = np.linalg.norm(after - before, axis=2) / np.linalg.norm(before, axis=1)
            found[name] = changes / np.array(SIZES)[:, None]
    return found


def _finest(scales: Floats) -> np.ndarray:
    """The features of the finest octave."""
    return (scales > 0) & (scales < 1.9 * scales.min(initial=np.inf, where=scales > 0))
