from functools import partial

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from molscatter import MolscatterError
from molscatter.operators import (
    ContractiveLayer,
    CouplingLayer,
    InjectiveLayer,
    InjectiveReLULayer,
    MonotoneLayer,
    Stack,
)

MODES = (3, 2)
COUPLING = partial(CouplingLayer, reads=[0, 3, 7, 8], writes=[1, 2, 6, 11])
BIJECTIVE = [ContractiveLayer, MonotoneLayer, COUPLING]
LAYERS = [InjectiveLayer, InjectiveReLULayer, *BIJECTIVE]


def seeds(test):
    return settings(max_examples=6)(given(seed=st.integers(0, 10_000))(test))


def shaken(kind, seed):
    """With weights far from where they start: the guarantees must hold for any."""
    torch.manual_seed(seed)
    layer = kind(2, 4, MODES).double().requires_grad_(False)
    for weight in layer.parameters():
        weight += 0.5 * torch.randn_like(weight)
    return layer, *torch.randn(2, 3, 2, 7, 5, dtype=torch.float64)


def smooth(size):
    x, y = torch.meshgrid(*[(torch.arange(size) + 0.5) / size] * 2, indexing="ij")
    return torch.stack([torch.sin(3 * x + y), x * y - 0.3])[None]


@pytest.mark.parametrize("kind", LAYERS)
@seeds
def test_the_inverse_undoes_the_layer(kind, seed):
    layer, v, _ = shaken(kind, seed)
    torch.testing.assert_close(layer.inverse(layer(v)), v)


@pytest.mark.parametrize("kind", BIJECTIVE)
@seeds
def test_a_bijective_layer_reaches_every_function(kind, seed):
    layer, y, _ = shaken(kind, seed)
    torch.testing.assert_close(layer(layer.inverse(y)), y)


@seeds
def test_the_contraction_and_the_monotonicity_hold_in_every_direction(seed):
    def derivative(kind):
        layer, v, _ = shaken(kind, seed)
        return torch.func.jacrev(layer.change())(0.1 * v[:1]).view(70, 70)

    assert torch.linalg.matrix_norm(derivative(ContractiveLayer), 2) <= 0.9
    assert torch.linalg.eigvalsh(derivative(MonotoneLayer)).min() > -1e-9


@seeds
def test_the_active_relu_channels_span_at_every_input(seed):
    layer, v, _ = shaken(InjectiveReLULayer, seed)
    assert (layer(v) == 0).double().mean() == 0.5
    assert torch.linalg.matrix_rank(torch.func.jacrev(layer)(v[:1]).view(-1, 70)) == 70


def test_a_trained_stack_inverts_and_works_on_a_finer_grid():
    def wanted(v):
        return torch.cat([v + v.mean((2, 3), keepdim=True), v.tanh() + 1], 1)

    torch.manual_seed(0)
    stack = Stack(
        *(kind(2, 4, MODES) for kind in (MonotoneLayer, ContractiveLayer, InjectiveLayer))
    )
    optimizer, coarse, fine = torch.optim.Adam(stack.parameters(), 0.02), smooth(12), smooth(36)
    before = (stack(fine) - wanted(fine)).abs().mean()
    for _ in range(100):
        optimizer.zero_grad()
        (stack(coarse) - wanted(coarse)).square().mean().backward()
        optimizer.step()
    with torch.no_grad():
        assert (stack(fine) - wanted(fine)).abs().mean() < 0.1 * before
        torch.testing.assert_close(stack(fine)[..., 1::3, 1::3], stack(coarse), atol=0.01, rtol=0)
        torch.testing.assert_close(stack.inverse(stack(fine)), fine, atol=1e-4, rtol=0)


def test_what_cannot_be_injective_is_refused():
    with pytest.raises(MolscatterError, match="from 3 channels to 2"):
        InjectiveLayer(3, 2, MODES)
    with pytest.raises(MolscatterError, match="at least 6"):
        InjectiveReLULayer(3, 4, MODES)
    with pytest.raises(MolscatterError, match=r"a grid of at least \(3, 2\)"):
        ContractiveLayer(1, 1, MODES)(torch.zeros(1, 1, 2, 2))
    with pytest.raises(MolscatterError, match="distinct indices below 6"):
        CouplingLayer(1, 4, MODES, reads=[0, 1], writes=[1, 2])
