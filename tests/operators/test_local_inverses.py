import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from molscatter import MolscatterError
from molscatter.operators import IntegralOperator, LocalInverses, NotInjectiveError
from molscatter.operators.cosines import centres, expand

POINTS = 24
ZERO = torch.zeros(1, POINTS, dtype=torch.float64)


def stiff_kernel(x, y, u):
    """Positive definite in x and y, and ku rises with u: so F is a bijection."""
    return 60 * torch.exp(-20 * (x - y) ** 2) * (0.2 + (1 + u**2).rsqrt())


STIFF = IntegralOperator(lambda x: 1 + x, stiff_kernel)


@settings(max_examples=6)
@given(seed=st.integers(0, 10_000), size=st.floats(0.1, 5))
def test_it_converges_where_fixed_point_iteration_diverges(seed, size):
    torch.manual_seed(seed)
    u = expand(size * torch.randn(1, 1, 6, dtype=torch.float64), [POINTS])
    y, guess = STIFF(u), ZERO[None]
    for _ in range(20):
        guess = guess + (y - STIFF(guess)) / (1 + centres(POINTS))
    assert (guess - u).norm() > 1e3 * u.norm()

    inverse = LocalInverses(STIFF, ZERO)
    assert (inverse(y) - u).abs().max() < 1e-8
    lengths = inverse.iterates(y[0]).diff(dim=0).flatten(1).norm(dim=1)
    assert (lengths[1:] < 0.51 * lengths[:-1]).all()


def test_anchors_serve_again_and_every_function_is_reached():
    y = 30 * torch.cos(9 * centres(POINTS))[None, None]
    inverse = LocalInverses(STIFF, ZERO)
    torch.testing.assert_close(STIFF(inverse(y)), y, atol=1e-10, rtol=0)
    laid = len(inverse.anchors)
    inverse(y)
    assert len(inverse.anchors) == laid > 1


def test_a_fold_is_reported_where_it_is():
    # On constants F(c) = c − c³/3, whose derivative vanishes at c = 1.
    folded = IntegralOperator(torch.ones_like, lambda x, y, u: -(u**2) / 3)
    with pytest.raises(NotInjectiveError) as caught:
        LocalInverses(folded, ZERO)(ZERO[None] + 0.7)
    torch.testing.assert_close(caught.value.at, ZERO + 1, atol=1e-5, rtol=0)
    torch.testing.assert_close(caught.value.direction.abs(), ZERO + 1)


def test_a_branching_that_the_steps_would_pass_is_reported():
    # Constants map to themselves, but at c = 1 the derivative takes the first cosine to zero.
    def kernel(x, y, u):
        return -torch.cos(torch.pi * x) * torch.cos(torch.pi * y) * u

    with pytest.raises(NotInjectiveError) as caught:
        LocalInverses(IntegralOperator(torch.ones_like, kernel), ZERO)(ZERO[None] + 1.7)
    torch.testing.assert_close(caught.value.at, ZERO + 1, atol=1e-5, rtol=0)
    cosine = 2**0.5 * torch.cos(torch.pi * centres(POINTS))
    assert (caught.value.direction * cosine).mean().abs() == pytest.approx(1)


def test_bad_input_is_refused():
    for message, call in [
        ("in float64", lambda: LocalInverses(STIFF, ZERO.float())),
        (r"shape \(1, 24\)", lambda: LocalInverses(STIFF, ZERO)(ZERO)),
        ("NaN", lambda: LocalInverses(STIFF, ZERO)(ZERO[None] / 0)),
        ("at most 2048", lambda: LocalInverses(STIFF, ZERO.repeat(1, 100))),
        ("keep its input's shape", lambda: LocalInverses(lambda u: u[..., 1:], ZERO)),
        ("not injective", lambda: LocalInverses(lambda u: u**3, ZERO)),
        ("above 0", lambda: IntegralOperator(lambda x: x - 0.5, stiff_kernel)(ZERO[None])),
    ]:
        with pytest.raises(MolscatterError, match=message):
            call()
