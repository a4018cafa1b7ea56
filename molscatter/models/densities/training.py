"""Fitting the density operator to SCF densities, by their absolute error at random points."""

from collections.abc import Sequence
from itertools import count
from math import pi

import numpy as np
import torch
from torch import Tensor

from molscatter.density import TERMS, Density
from molscatter.features.rasterizing import values_at
from molscatter.models.arrays import Floats, Rows
from molscatter.models.composition import Composition
from molscatter.models.densities.model import DensityModel
from molscatter.models.densities.network import DensityNetwork
from molscatter.models.solvers.descent import Schedule, descend
from molscatter.models.solvers.optimizer import SoapOptimizer
from molscatter.models.solvers.threads import reproducible_threads
from molscatter.molecules.molecule import Molecule
from molscatter.scattering.devices import best_device
from molscatter.scattering.precision import flushing_denormals, full_precision

NETWORK = {"orders": 3, "width": 32, "hidden": 64}
BATCH = 6  # molecules
RATE = 8e-3
DECAY = 0.1  # of the weights
SETTINGS = NETWORK | {"batch": BATCH, "rate": RATE, "algorithm_version": 3}
"""What a run is keyed by."""

TRAINING_POINTS = 40  # for each atom
TESTING_POINTS = 1000
POINTS_AT_ONCE = 2000
REACH = 0.3  # Å. Points thin out by e in this distance from a nucleus, about as the error does


def steps_for(molecules: int) -> int:
    """90 passes over the molecules, within limits."""
    return int(np.clip(15 * molecules, 200, 15_000))


@full_precision()
def fit_operator(molecules: Sequence[Molecule], method: str) -> DensityModel:
    """Train the operator on molecules that bring their SCF densities, from the source `method`."""
    densities = [molecule.density for molecule in molecules if molecule.density]
    atoms = {
        number: coefficients
        for density in densities
        for number, coefficients in zip(density.numbers.tolist(), density.free, strict=True)
    }
    composition, random = Composition.of(molecules), np.random.default_rng(0)
    network = DensityNetwork(composition.elements, **NETWORK).to(best_device())
    model = DensityModel(
        network=network,
        atoms=atoms,
        composition=composition,
        method=method,
        geometries=tuple(sorted({molecule.geometry for molecule in molecules})),
    )

    starts = [model.promolecule(molecule) for molecule in molecules]

    def backward(rows: Rows) -> None:
        changes = model.changes([starts[row] for row in rows])
        points = [_points(densities[row], TRAINING_POINTS, random) for row in rows]

        def gradient_of(index: int) -> Tensor:
            change, row = changes[index].detach().requires_grad_(), rows[index]
            with flushing_denormals():
                error = _error(change, scf=densities[row], start=starts[row], points=points[index])
                return torch.autograd.grad(error / len(rows), change)[0]

        gradients = threads.map(gradient_of, range(len(rows)))
        with flushing_denormals():
            torch.autograd.backward(changes, gradients)

    with reproducible_threads(best_device()) as threads:
        network.initialise(_usual(densities, composition.elements), seed=0)
        descend(
            "training the operator",
            optimizer=SoapOptimizer(network.parameters(), weight_decay=DECAY),
            schedule=Schedule(steps=steps_for(len(molecules)), rate=RATE, warmup=50),
            batches=(random.integers(len(molecules), size=BATCH) for _ in count()),
            backward=backward,
        )
    network.requires_grad_(False)
    return model


@full_precision()
@torch.no_grad()
def errors_of(model: DensityModel, molecules: Sequence[Molecule]) -> Floats:
    """∫|Δρ| over the number of electrons, (molecules, 2): as learned, and of the promolecule."""
    random, rows = np.random.default_rng(0), []
    for molecule in molecules:
        assert molecule.density
        start = model.promolecule(molecule)
        (change,) = model.changes([start])
        points = _points(start, TESTING_POINTS, random)
        errors = (
            _error(guess, scf=molecule.density, start=start, points=points)
            for guess in (change, torch.zeros_like(change))
        )
        rows.append([error.item() for error in errors])
    return np.array(rows)


def _usual(densities: Sequence[Density], elements: tuple[int, ...]) -> Tensor:
    """Each element's mean spherical deformation, for each of its electrons."""
    numbers = np.concatenate([density.numbers for density in densities])
    terms = np.concatenate([density.bonding[:, 0] for density in densities]) * (TERMS[:, 1] == 0)
    return torch.from_numpy(np.array([terms[numbers == z].mean(0) / z for z in elements]))


def _points(density: Density, each: int, random: np.random.Generator) -> Floats:
    """So many for each nucleus, (points, 3), with a chance that falls as exp(−r / REACH)."""
    directions = random.normal(size=(len(density.numbers), each, 3))
    radii = random.gamma(3, REACH, size=(*directions.shape[:2], 1))
    offsets = directions * radii / np.linalg.norm(directions, axis=2, keepdims=True)
    return (density.positions[:, None] + offsets).reshape(-1, 3)


def _error(change: Tensor, *, scf: Density, start: Density, points: Floats) -> Tensor:
    """Each point counts as the inverse of its chance, which makes the sum an unbiased integral."""
    wanted = change.new_tensor(scf.coefficients("total") - start.coefficients("total"))
    total = change.new_zeros(())
    for block in np.array_split(points, len(points) // POINTS_AT_ONCE + 1):
        offsets = change.new_tensor(block - scf.positions[:, None])
        chances = (offsets.norm(dim=2) / -REACH).exp().mean(0) / (8 * pi * REACH**3)
        total = total + (values_at(change - wanted, offsets).abs() / chances).sum()
    return total / (len(points) * scf.electrons())
