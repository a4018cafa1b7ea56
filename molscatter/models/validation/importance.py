"""Which channels, scales and l carry a model's prediction."""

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
    shares = {}
    for name, parts in predictor.function.attributions(inputs).items():
        spreads = np.array([part.std() for part in parts.values()]) + 1e-300
        shares[name] = dict(zip(parts, (spreads / spreads.sum()).tolist(), strict=True))
    return shares
