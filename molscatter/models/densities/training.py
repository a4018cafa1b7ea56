"""Fitting the density operator to SCF densities, by their absolute error on a grid."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from molscatter.density import Density
from molscatter.features.batch import Batch, best_device, flushing_denormals
from molscatter.features.rasterizing import BLUR, sample_terms
from molscatter.models.arrays import Floats
from molscatter.models.composition import Composition
from molscatter.models.densities.model import DensityModel
from molscatter.models.densities.network import DensityNetwork
from molscatter.models.optimizer import SoapOptimizer
from molscatter.molecules.molecule import Molecule
from molscatter.output.progress import progress_bar

SETTINGS = {"width": 8, "hidden": 64, "batch": 4, "rate": 6e-3, "algorithm_version": 1}
SPACING = 0.1  # Å, of the grid on which the error is measured
STRIDE = 4  # a step sees every fourth point along each axis, from a random start
MARGIN = 2.4  # Å


def steps_for(molecules: int) -> int:
    return int(np.clip(12 * molecules, 200, 20_000))


def fit_operator(molecules: Sequence[Molecule], method: str) -> DensityModel:
    """The molecules bring their SCF densities."""
    densities = [molecule.density for molecule in molecules if molecule.density]
    atoms = {z: row for d in densities for z, row in zip(d.numbers.tolist(), d.free, strict=True)}
    baseline, random = Composition.of(molecules), np.random.default_rng(0)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        sizes = int(SETTINGS["width"]), int(SETTINGS["hidden"])
        network = DensityNetwork(baseline.elements, *sizes).to(best_device())
    network.initialise(Batch.of(molecules[:: len(molecules) // 300 + 1]))
    origins = tuple(sorted({molecule.geometry for molecule in molecules}))
    model = DensityModel(network, atoms, baseline, method, origins)
    optimizer, steps = SoapOptimizer(network.parameters()), steps_for(len(molecules))
    with progress_bar("training the operator", steps) as advance:
        for step in range(steps):
            rows = random.integers(len(molecules), size=int(SETTINGS["batch"]))
            starts = [model.promolecule(molecules[row]) for row in rows]
            changes = model.changes(starts)
            with flushing_denormals():
                triples = zip(rows, starts, changes, strict=True)
                losses = [_error(densities[row], start, own, random) for row, start, own in triples]
                torch.stack(losses).mean().backward()
            optimizer.step(SETTINGS["rate"] * min((step + 1) / 50, 1 - step / steps), 0.01)
            advance(1)
    network.requires_grad_(False)
    return model


@torch.no_grad()
def errors_of(model: DensityModel, molecules: Sequence[Molecule]) -> Floats:
    """∫|Δρ| over the number of electrons, (molecules, 2): as learned, and of the promolecule."""
    random, rows = np.random.default_rng(0), []
    for molecule in molecules:
        assert molecule.density
        (change,) = model.changes([start := model.promolecule(molecule)])
        guesses = torch.stack([change, 0 * change])
        rows.append(_error(molecule.density, start, guesses, random, 2, 4.0).tolist())
    return np.array(rows)


def _error(
    scf: Density,
    start: Density,
    change: Tensor,
    random: np.random.Generator,
    stride: int = STRIDE,
    margin: float = MARGIN,
) -> Tensor:
    """A random start makes the sum over a sparse sample an unbiased estimate of the integral."""
    step = stride * SPACING
    offsets = [
        change.new_tensor(
            np.arange(x.min() - margin + step * random.random(), x.max() + margin, step)
            - x[:, None]
        )
        for x in scf.positions.T
    ]
    wanted = change.new_tensor(scf.coefficients("total") - start.coefficients("total"))
    difference = sample_terms(change - wanted, offsets, BLUR * SPACING)
    return difference.abs().sum((-3, -2, -1)) * step**3 / scf.electrons()
