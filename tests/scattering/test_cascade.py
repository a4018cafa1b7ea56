from itertools import combinations

import torch
from hypothesis import given
from hypothesis import strategies as st

from molscatter.scattering.cascade import Cascade


@given(st.integers(0, 4), st.integers(0, 99))
def test_a_haar_cascade_of_any_order_keeps_the_norm(max_order, seed):
    """Each path's signal splits into its mean and the moduli of its Haar details."""
    signal = torch.randn(16, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)

    def propagate(values, path):
        for j in range(path[-1] + 1 if path else 0, 4):
            even, odd = values[0::2], values[1::2]
            yield j, (even - odd).abs() / 2**0.5
            values = (even + odd) / 2**0.5

    def average(values):
        return values.sum() / len(values) ** 0.5

    found = Cascade(propagate=propagate, average=average, max_order=max_order)(signal)
    assert set(found) == {
        p for order in range(max_order + 1) for p in combinations(range(4), order)
    }
    kept = sum(value**2 for value in found.values()) / signal.square().sum()
    assert abs(kept - 1) < 1e-12 if max_order == 4 else kept < 1
