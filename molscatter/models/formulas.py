"""What each fitted regressor on a feature matrix computes, differentiably and in float64."""

import torch
from torch import Tensor

from molscatter.models.arrays import State


def linear(state: State, features: Tensor) -> Tensor:
    return features @ features.new_tensor(state["coef_"])


def multilinear(state: State, features: Tensor) -> Tensor:
    return linear(state, torch.cat([features, bilinear_terms(state, features)], dim=1))


def bilinear_terms(state: State, features: Tensor) -> Tensor:
    first, second = features @ features.new_tensor(state["factors_"])
    return first * second / row_norms(features * features.new_tensor(state["metric_"]))


def row_norms(rows: Tensor) -> Tensor:
    return (rows.square().sum(1, keepdim=True) + 1e-100).sqrt()


def laplacian(state: State, features: Tensor) -> Tensor:
    landmarks = torch.from_numpy(state["landmarks_"]).to(features)
    weights = features.new_tensor(state["weights_"])
    blocks = features.unflatten(1, landmarks.shape[1:]).split(200)
    gaps = (copy_distances(block, landmarks) for block in blocks)
    return torch.cat([torch.exp(-gap / float(state["width_"])).mean(0) @ weights for gap in gaps])


def copy_distances(first: Tensor, second: Tensor) -> Tensor:
    """L¹ distances (pairings, first, second) between (samples, copies, columns).

    Each sample's leading copy meets each further copy of the other, if there are any.
    """
    pairings = [pair for copy in range(1, first.shape[1]) for pair in ((0, copy), (copy, 0))]
    return torch.stack(
        [torch.cdist(first[:, a], second[:, b], p=1) for a, b in pairings or [(0, 0)]]
    )


FORMULAS = {
    "ridge": linear,
    "pls": linear,
    "sparse": linear,
    "multilinear": multilinear,
    "laplacian": laplacian,
}
