"""Which channels, scales and l carry a model's prediction."""

import re
from typing import Any

import numpy as np

from molscatter.features.reference.coulomb_matrix import CoulombMatrix
from molscatter.models.predictor import Predictor


def importance(model: Any, inputs: Any) -> dict[str, dict[str, float]]:
    """A group's share is how much its Σ input × gradient varies from molecule to molecule."""
    predictor: Predictor = getattr(model, "learned", model)
    if isinstance(predictor.descriptor, CoulombMatrix):  # its entries have no channel or scale
        return {}
    effects, labels = predictor.function.attributions(inputs)
    # A product of fields counts towards each channel in it.
    factors = [set(re.sub(r"\(.*?\)", "", channel).split("*")) for channel in labels["channel"]]
    groups: dict[str, dict[str, Any]] = {
        "channel": {c: [c in own for own in factors] for c in sorted(set().union(*factors))},
        "scale": {f"{s:.2f} Å": labels["scale"] == s for s in np.unique(labels["scale"])},
        "l": {str(l): labels["l"] == l for l in np.unique(labels["l"])},
    }
    shares = {}
    for kind, masks in groups.items():
        spreads = np.array([effects[:, mask].sum(1).std() for mask in masks.values()]) + 1e-300
        shares[kind] = dict(zip(masks, (spreads / spreads.sum()).tolist(), strict=True))
    return shares
