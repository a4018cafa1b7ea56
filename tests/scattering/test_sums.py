import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import eval_legendre

from molscatter.scattering.reductions import (
    manhattan,
    modulus_of_products,
    power_sums,
)
from molscatter.scattering.wavelets import evaluate_harmonics

CENTRES = torch.tensor([[[-2.0, 1, 0.5], [2, -1, 0], [0, 0.3, -0.5]]], dtype=torch.float64)


@pytest.mark.parametrize("l", range(8))
def test_harmonics_obey_the_addition_theorem(l):
    vectors = torch.tensor([[0.3, -1.2, 0.8], [1.1, 0.4, -0.2]], dtype=torch.float64)
    first, second = evaluate_harmonics(vectors, l)[:, l * l :]
    lengths = vectors.norm(dim=1).prod().item()
    expected = lengths**l * eval_legendre(l, (vectors[0] @ vectors[1]).item() / lengths)
    assert (first @ second).item() == pytest.approx(expected, rel=1e-10)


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


def test_numba_compiles_where_no_cache_can_be_written(monkeypatch):
    from numba.core import caching

    from molscatter.scattering.fused import compiled

    def refuse(self):
        raise PermissionError

    def double(values):
        return 2 * values

    # Root can write to any folder, so the permissions themselves cannot show it.
    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", refuse)
    assert compiled(double)(3.0) == 6.0
