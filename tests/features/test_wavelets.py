import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import eval_legendre

from molscatter.features.batch import Batch
from molscatter.features.fields import moduli_of_gaussians
from molscatter.features.neighbours import NeighbourList
from molscatter.features.readouts import MANY_ATOMS, Readouts
from molscatter.scattering import convolution
from molscatter.scattering.grid import Grid, box_of
from molscatter.scattering.reductions import (
    by_degree,
    manhattan,
    modulus_of_products,
    power_sums,
)
from molscatter.scattering.wavelets import amplitude, evaluate_harmonics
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


def test_closed_form_equals_convolution_on_a_grid():
    box, scales = box_of(CENTRES, 0.5), [3.0, 5.0]
    source, *targets = (Grid.around(box, *form, CENTRES) for form in [(4, 0.1), (3, 0.8), (4, 0.8)])
    (modes,) = moduli_of_gaussians(CENTRES, WEIGHTS, 2.0, 0.0, 0, source.nodes)
    banks = convolution.Wavelets.chain(source, targets, scales, 4)
    for wavelets, target, scale in zip(banks, targets, scales, strict=True):
        modes = wavelets.reduce(modes)
        for l, exact in enumerate(moduli_of_gaussians(CENTRES, WEIGHTS, 2, scale, 4, target.nodes)):
            error = wavelets.modulus(modes, l) - exact
            assert error.abs().max() < convolution.TOLERANCE * exact.max()


@given(st.integers(1, 9), st.lists(st.integers(1, 7), min_size=1, max_size=4), st.integers(1, 5000))
def test_the_fused_loops_equal_torchs(rows, sizes, columns):
    torch.manual_seed(columns)
    left, right = torch.randn(2, rows, sum(sizes)).relu(), torch.rand(2, sum(sizes), columns)
    fused, plain = (modulus_of_products(left.to(t), right.to(t), sizes) for t in (left, CENTRES))
    torch.testing.assert_close(fused, plain.float())
    sums = [power_sums(values, right[:, 0].to(values), [3, 0.5, 1, 2]) for values in (fused, plain)]
    many = left[0].repeat(64, 1)
    torch.testing.assert_close(manhattan(many, right[0].T), torch.cdist(many, right[0].T, p=1))
    torch.testing.assert_close(sums[0], sums[1].float(), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("L", [0, 3, 4])
def test_the_fused_read_outs_equal_torchs(L):
    structures = [
        displaced(name, seed) for seed in range(30) for name in ("CH3CH2OH", "N", "HCN")
    ] * 2
    readouts, cpu = Readouts((1, 6, 7, 8), L=L), torch.device("cpu")
    fused, plain = (
        readouts.compute(Batch.of(structures, cpu, t)) for t in (torch.float32, torch.float64)
    )
    assert sum(map(len, structures)) > MANY_ATOMS
    torch.testing.assert_close(fused.double(), plain, rtol=1e-4, atol=1e-5)


def test_read_outs_are_the_engines_fields_at_the_nuclei():
    batch = Batch.of([displaced("CH4", 0)], torch.device("cpu"), torch.float64)
    around = NeighbourList.of(batch, np.zeros(5, int), 1, [0.9], 3, cutoff=100.0)
    carbon = [x.view(1, 1) for x in batch.positions[0]]
    others = batch.positions[None, 1:], torch.ones(1, 1, 4, dtype=torch.float64)
    expected = moduli_of_gaussians(*others, 0.0, 0.9, 3, carbon)
    for l, (fields, value) in enumerate(
        zip(by_degree(around.element_fields()), expected, strict=True)
    ):
        assert fields[0].norm().item() * amplitude(l) == pytest.approx(value.item(), rel=1e-8)
