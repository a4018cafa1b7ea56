import numpy as np
import pytest
import torch
from scipy.special import eval_legendre

from molscatter.features.batch import Batch
from molscatter.features.fields import GridWavelets, moduli_of_gaussians, modulus
from molscatter.features.grid import Grid
from molscatter.features.surroundings import Surroundings, by_degree
from molscatter.features.wavelets import amplitude, evaluate_harmonics
from tests.samples import displaced

CENTRES = torch.tensor([[[-2.0, 1, 0.5], [2, -1, 0], [0, 0.3, -0.5]]], dtype=torch.float64)
WEIGHTS = torch.tensor([[[1.0, 6, 8]]], dtype=torch.float64)


@pytest.mark.parametrize("l", range(8))
def test_harmonics_obey_the_addition_theorem(l):
    vectors = torch.tensor([[0.3, -1.2, 0.8], [1.1, 0.4, -0.2]], dtype=torch.float64)
    first, second = evaluate_harmonics(vectors, l)[:, l * l :]
    lengths = vectors.norm(dim=1).prod().item()
    expected = lengths**l * eval_legendre(l, (vectors[0] @ vectors[1]).item() / lengths)
    assert (first @ second).item() == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("done", [0.0, 1.5])
def test_closed_form_equals_convolution_on_a_grid(done):
    source, target = Grid.around(CENTRES, 4.0, 0.1), Grid.around(CENTRES, 3.0, 0.8)
    (density,) = moduli_of_gaussians(CENTRES, WEIGHTS, 2.0, done, 0, source)
    wavelets = GridWavelets(source, target, 3.0, 4, done)
    for l, expected in enumerate(moduli_of_gaussians(CENTRES, WEIGHTS, 2.0, 3.0, 4, target)):
        error = modulus(wavelets.convolve(density, l)) - expected
        assert error.abs().max() < 1e-6 * expected.max()


def test_read_outs_are_the_engines_fields_at_the_nuclei():
    batch = Batch.of([displaced("CH4", 0)], torch.device("cpu"), torch.float64)
    around = Surroundings.of(batch, np.zeros(5, int), 1, [0.9], 3, cutoff=100.0)
    carbon = Grid(tuple(x.view(1, 1) for x in batch.positions[0]), ())
    others = batch.positions[None, 1:], torch.ones(1, 1, 4, dtype=torch.float64)
    expected = moduli_of_gaussians(*others, 0.0, 0.9, 3, carbon)
    for l, (fields, value) in enumerate(
        zip(by_degree(around.element_fields()), expected, strict=True)
    ):
        assert fields[0].norm().item() * amplitude(l) == pytest.approx(value.item(), rel=1e-8)
