import numpy as np
import pytest
import torch

from molscatter.features.batch import Batch
from molscatter.features.fields import moduli_of_gaussians
from molscatter.features.neighbours import NeighbourList
from molscatter.features.readouts import MANY_ATOMS, Readouts
from molscatter.scattering import convolution
from molscatter.scattering.grid import Grid, box_of
from molscatter.scattering.reductions import (
    by_degree,
)
from molscatter.scattering.wavelets import amplitude
from tests.samples import displaced

CENTRES = torch.tensor([[[-2.0, 1, 0.5], [2, -1, 0], [0, 0.3, -0.5]]], dtype=torch.float64)
WEIGHTS = torch.tensor([[[1.0, 6, 8]]], dtype=torch.float64)


def test_closed_form_equals_convolution_on_a_grid():
    box, scales = box_of(CENTRES, 0.5), [3.0, 5.0]
    source, *targets = (Grid.around(box, *form, CENTRES) for form in [(4, 0.1), (3, 0.8), (4, 0.8)])
    (modes,) = moduli_of_gaussians(
        CENTRES, WEIGHTS, sigma=2.0, scale=0.0, max_degree=0, nodes=source.nodes
    )
    banks = convolution.Wavelets.chain(source, targets, scales, 4)
    for wavelets, target, scale in zip(banks, targets, scales, strict=True):
        modes = wavelets.reduce(modes)
        for l, exact in enumerate(
            moduli_of_gaussians(
                CENTRES, WEIGHTS, sigma=2, scale=scale, max_degree=4, nodes=target.nodes
            )
        ):
            error = wavelets.modulus(modes, l) - exact
            assert error.abs().max() < convolution.TOLERANCE * exact.max()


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


def test_read_outs_are_the_wavelet_fields_at_the_nuclei():
    batch = Batch.of([displaced("CH4", 0)], torch.device("cpu"), torch.float64)
    around = NeighbourList.of(batch, np.zeros(5, int), 1, [0.9], 3, cutoff=100.0)
    carbon = [x.view(1, 1) for x in batch.positions[0]]
    others = batch.positions[None, 1:], torch.ones(1, 1, 4, dtype=torch.float64)
    expected = moduli_of_gaussians(*others, sigma=0.0, scale=0.9, max_degree=3, nodes=carbon)
    for l, (fields, value) in enumerate(
        zip(by_degree(around.element_fields()), expected, strict=True)
    ):
        assert fields[0].norm().item() * amplitude(l) == pytest.approx(value.item(), rel=1e-8)


def test_the_fields_of_many_atoms_are_summed_in_parts(monkeypatch):
    batch = Batch.of([displaced("CH3CONH2", 0)], torch.device("cpu"))
    _, whole = Readouts().read(batch)
    monkeypatch.setattr("molscatter.features.invariants.VALUES_AT_ONCE", 1500)
    torch.testing.assert_close(Readouts().read(batch)[1], whole)
