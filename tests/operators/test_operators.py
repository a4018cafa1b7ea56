"""Free operators, the injective ones beside them, and kernels that depend on the function."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.functional import scaled_dot_product_attention

from molscatter import MolscatterError
from molscatter.operators import (
    AttentionKernel,
    InjectiveOperator,
    KernelLayer,
    Layer,
    NetworkKernel,
    NeuralOperator,
    band_limited,
)
from molscatter.operators.cosines import centres, expand

SEEDS = st.integers(0, 10_000)


def shaken(module):
    for weight in module.requires_grad_(False).parameters():
        weight += 0.3 * torch.randn_like(weight)
    return module


def identity(v):
    return v


def test_a_layer_multiplies_by_a_function_of_space():
    """No constant W with a K of finite rank does this to rough inputs."""
    torch.manual_seed(0)
    layer, v = Layer(1, 1, (3,), identity), torch.randn(16, 1, 40)
    wanted = (1 + torch.cos(2 * torch.pi * centres(40))).float() * v
    optimizer = torch.optim.LBFGS(layer.parameters(), max_iter=40, line_search_fn="strong_wolfe")

    def loss():
        optimizer.zero_grad()
        (error := (layer(v) - wanted).square().mean()).backward()
        return error

    optimizer.step(loss)
    assert loss() < 1e-5


@pytest.mark.parametrize(
    "build",
    [
        lambda: NeuralOperator(2, 3, (3, 2), width=4, depth=2, activation=torch.tanh),
        lambda: KernelLayer(2, 3, (3, 2), AttentionKernel(2, heads=2, size=2)),
        lambda: KernelLayer(2, 3, (3, 2), NetworkKernel(2, dimensions=2, hidden=4)),
    ],
)
def test_a_finer_grid_gives_the_same_function(build):
    torch.manual_seed(0)
    operator, coefficients = shaken(build()), 0.3 * torch.randn(1, 2, 2, 2)
    coarse, fine = (operator(expand(coefficients, grid)) for grid in [(9, 8), (27, 24)])
    assert (fine[..., 1::3, 1::3] - coarse).norm() < 0.01 * coarse.norm()


@settings(max_examples=15)
@given(
    seed=SEEDS, inputs=st.integers(1, 5), outputs=st.integers(1, 3), dimensions=st.integers(1, 2)
)
def test_any_numbers_of_channels_have_a_left_inverse(seed, inputs, outputs, dimensions):
    torch.manual_seed(seed)
    band, modes = (4, 3)[:dimensions], (3, 2)[:dimensions]
    operator = InjectiveOperator(shaken(NeuralOperator(inputs, outputs, modes, width=3)), band)
    grid = [size + seed % 3 for size in operator.grid]
    v = band_limited(torch.randn(2, inputs, *grid), band)
    assert operator(v).shape == (2, outputs, *grid)
    assert (operator.inverse(operator(v)) - v).norm() < 1e-3 * v.norm()
    v = band_limited(v.double(), band)
    torch.testing.assert_close(operator.double().inverse(operator(v)), v, atol=1e-9, rtol=0)


def test_an_injective_operator_learns_a_map_that_is_not():
    torch.manual_seed(0)
    free = NeuralOperator(2, 1, (3,), width=8, depth=1)
    operator, v = InjectiveOperator(free, (3,), start=12), expand(torch.randn(64, 2, 3), [24])
    wanted = v.sum(1, keepdim=True).relu()
    optimizer = torch.optim.Adam(operator.parameters(), 0.02)
    for _ in range(150):
        optimizer.zero_grad()
        (operator(v) - wanted).square().mean().backward()
        optimizer.step()
    assert (operator(v) - wanted).norm() < 0.1 * wanted.norm()
    for given_v in (v, v.flip(1)):  # which `wanted` cannot tell apart
        assert (operator.inverse(operator(given_v)) - given_v).norm() < 1e-4 * v.norm()


@settings(max_examples=5)
@given(seed=SEEDS)
def test_the_attention_kernel_is_a_transformers(seed):
    torch.manual_seed(seed)
    kernel, u = AttentionKernel(3, heads=2), torch.randn(2, 3, 11)
    layer, tokens = KernelLayer(3, 4, (2,), kernel, activation=identity), u.mT[:, None]
    heads = scaled_dot_product_attention(
        tokens @ kernel.queries.mT, tokens @ kernel.keys.mT, tokens @ layer.values, scale=1
    )
    torch.testing.assert_close(layer(u), heads.sum(1).mT, atol=1e-5, rtol=1e-4)


def test_a_kernel_gets_each_of_its_arguments():
    layer = KernelLayer(1, 1, (1,), lambda x, y, ux, uy: x * y**2 * ux**3 * uy, activation=identity)
    x = centres(200).float()
    expected = layer.values.item() * x**4 / 5  # for u(x) = x
    torch.testing.assert_close(layer(x[None, None])[0, 0], expected, atol=1e-4, rtol=0)


def test_bad_input_is_refused():
    free = NeuralOperator(2, 1, (3,), width=2)
    operator = InjectiveOperator(free, (4,))
    for message, call in [
        ("beyond the band", lambda: operator(torch.eye(16)[None, :2])),
        (r"at least \(16,\)", lambda: operator(torch.zeros(1, 2, 15))),
        (r"\(batch, 1, \*grid\)", lambda: operator.inverse(torch.zeros(1, 2, 16))),
        (r"\(batch, 2, \*grid\)", lambda: free(torch.zeros(16))),
        ("1 positive sizes", lambda: InjectiveOperator(free, (4, 4))),
        ("strength above 0", lambda: InjectiveOperator(free, (4,), strength=0)),
        ("at least 1", lambda: NeuralOperator(2, 1, (3,), depth=0)),
        ("at least 1", lambda: Layer(2, 1, (0,))),
        ("broadcast", lambda: KernelLayer(2, 1, (1,), lambda *a: a[2])(torch.zeros(1, 2, 4))),
    ]:
        with pytest.raises(MolscatterError, match=message):
            call()
