"""Which channels, scales and l carry a model's prediction."""

import re
from typing import Any

import numpy as np

from molscatter.models.predictor import Predictor


def importance(predictor: Predictor, inputs: Any) -> dict[str, dict[str, float]]:
    """A group's share is how much its Σ input × gradient varies from molecule to molecule.

    Args:
        predictor: The fitted regressor.
        inputs: Molecules or their features, whichever it was fitted to.

    Returns:
        For `channel`, `scale` and `l`, each value's share. It is empty for features without those.
    """
    if not predictor.descriptor.has_feature_groups:
        return {}
    attributions, labels = predictor.function.attributions(inputs)
    # A product of fields counts towards each channel in it.
    factors = [set(re.sub(r"\(.*?\)", "", channel).split("*")) for channel in labels["channel"]]
    channels = sorted(set().union(*factors))
    groups: dict[str, dict[str, Any]] = {
        "channel": {channel: [channel in own for own in factors] for channel in channels},
        "scale": {f"{s:.2f} Å": labels["scale"] == s for s in np.unique(labels["scale"])},
        "l": {str(l): labels["l"] == l for l in np.unique(labels["l"])},
    }
    shares = {}
    for name, masks in groups.items():
        spreads = np.array([attributions[:, mask].sum(1).std() for mask in masks.values()]) + 1e-300
        shares[name] = dict(zip(masks, (spreads / spreads.sum()).tolist(), strict=True))
    return shares
