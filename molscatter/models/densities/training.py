"""Fitting the density operator to SCF densities, by their absolute error on a grid."""

from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from molscatter.density import Density
from molscatter.features.batch import Batch
from molscatter.features.rasterizing import BLUR, sample_terms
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

WIDTH = 8
HIDDEN = 64
BATCH = 4  # molecules
RATE = 6e-3
SETTINGS = {"width": WIDTH, "hidden": HIDDEN, "batch": BATCH, "rate": RATE, "algorithm_version": 2}
"""What a run is keyed by."""

SPACING = 0.1  # Å, of the grid on which the error is measured
SAMPLE_MOLECULES = 300  # to initialise the network from


class _Sampling(NamedTuple):
    """Which points of the grid are summed over."""

    stride: int
    margin: float
    """Å, beyond the nuclei."""


_TRAINING = _Sampling(stride=4, margin=2.4)
_TESTING = _Sampling(stride=2, margin=4.0)


def steps_for(molecules: int) -> int:
    """48 passes over the molecules, within limits."""
    return int(np.clip(12 * molecules, 200, 20_000))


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
    network = DensityNetwork(composition.elements, width=WIDTH, hidden=HIDDEN).to(best_device())
    model = DensityModel(
        network=network,
        atoms=atoms,
        composition=composition,
        method=method,
        geometries=tuple(sorted({molecule.geometry for molecule in molecules})),
    )

    def backward(rows: Rows) -> None:
        promolecules = [model.promolecule(molecules[row]) for row in rows]
        changes = model.changes(promolecules)
        shifts = random.random((len(rows), 3))

        def gradient_of(index: int) -> Tensor:
            change = changes[index].detach().requires_grad_()
            with flushing_denormals():
                scf, start = densities[rows[index]], promolecules[index]
                error = _error(
                    change, scf=scf, start=start, sampling=_TRAINING, shift=shifts[index]
                )
                return torch.autograd.grad(error / len(rows), change)[0]

        gradients = threads.map(gradient_of, range(len(rows)))
        with flushing_denormals():
            torch.autograd.backward(changes, gradients)

    with reproducible_threads(best_device()) as threads:
        network.initialise(Batch.of(molecules[:: len(molecules) // SAMPLE_MOLECULES + 1]), seed=0)
        descend(
            "training the operator",
            optimizer=SoapOptimizer(network.parameters()),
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
        guesses = torch.stack([change, torch.zeros_like(change)])
        errors = _error(
            guesses, scf=molecule.density, start=start, sampling=_TESTING, shift=random.random(3)
        )
        rows.append(errors.tolist())
    return np.array(rows)


def _error(
    change: Tensor, *, scf: Density, start: Density, sampling: _Sampling, shift: Floats
) -> Tensor:
    """A random `shift` of the grid, in steps, makes its sum an unbiased integral."""
    step = sampling.stride * SPACING
    offsets = []
    for nuclei, share in zip(scf.positions.T, shift, strict=True):
        first = nuclei.min() - sampling.margin + step * share
        points = np.arange(first, nuclei.max() + sampling.margin, step)
        offsets.append(change.new_tensor(points - nuclei[:, None]))
    wanted = change.new_tensor(scf.coefficients("total") - start.coefficients("total"))
    difference = sample_terms(change - wanted, offsets, BLUR * SPACING)
    return difference.abs().sum((-3, -2, -1)) * step**3 / scf.electrons()
