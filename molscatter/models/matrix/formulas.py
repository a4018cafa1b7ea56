"""What each fitted regressor on a feature matrix computes, differentiably and in float64."""

import torch
from torch import Tensor

from molscatter.models.arrays import State
from molscatter.scattering.reductions import manhattan

ROWS_AT_ONCE = 64  # their distances to 20,000 landmarks of 9 copies take 0.4 GB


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
    landmarks = torch.from_numpy(state["landmarks_"]).to(features.device)
    if features.requires_grad:
        landmarks = landmarks.double()
    points = features.unflatten(1, landmarks.shape[1:]).to(landmarks)
    width, weights = float(state["width_"]), features.new_tensor(state["weights_"])
    values = [
        laplacian_kernel(copy_distances(block, landmarks), width) @ weights
        for block in points.split(ROWS_AT_ONCE)
    ]
    return torch.cat(values)


def copy_distances(first: Tensor, second: Tensor) -> Tensor:
    """L¹ distances (first, copies, second, copies) between (samples, copies, columns)."""
    distances = manhattan(first.flatten(0, 1), second.flatten(0, 1))
    return distances.view(*first.shape[:2], *second.shape[:2])


def laplacian_kernel(distances: Tensor, width: float) -> Tensor:
    # The values are near 1, where float32 would round their differences away.
    return torch.expm1(distances / -width).mean((1, 3)).double() + 1
