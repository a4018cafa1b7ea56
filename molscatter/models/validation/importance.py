"""Which channels, scales and l carry a model's prediction."""

import re
from typing import Any

import numpy as np
import torch

from molscatter.features.batch import Batch, chunks
from molscatter.features.descriptor import Labels
from molscatter.features.readouts import Readouts
from molscatter.features.reference.coulomb_matrix import CoulombMatrix
from molscatter.models.arrays import Floats
from molscatter.models.model import Model
from molscatter.models.predictor import Predictor


def importance(model: Model, inputs: Any) -> dict[str, dict[str, float]]:
    """A group's share is how much its Σ input × gradient varies from molecule to molecule."""
    if (learned := model.learned).is_atomic:
        effects, labels = _field_effects(learned, inputs)
    elif isinstance(learned.descriptor, CoulombMatrix):  # its entries have no channel or scale
        return {}
    else:
        features = torch.tensor(inputs, dtype=torch.float64, requires_grad=True)
        (gradient,) = torch.autograd.grad(learned.of_features(features).sum(), features)
        effects, labels = gradient.numpy() * inputs, learned.descriptor.labels()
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


def _field_effects(learned: Predictor, structures: Any) -> tuple[Floats, Labels]:
    blocks, readouts = [], learned.descriptor
    assert isinstance(readouts, Readouts)
    for run in chunks([len(s.numbers) for s in structures], 100)[:40]:
        around, fields = readouts.read(Batch.of(structures[run]))
        values = learned.module(fields)(around, fields.requires_grad_())
        (gradient,) = torch.autograd.grad(values.sum(), fields)
        blocks.append(around.total(gradient * fields.detach()).flatten(1))
    rows = [
        (channel, scale, l)
        for l in range(readouts.L + 1)
        for _ in range(2 * l + 1)
        for channel, scale in readouts.field_labels()
    ]
    labels = dict(
        zip(("channel", "scale", "l"), map(np.array, zip(*rows, strict=True)), strict=True)
    )
    return torch.cat(blocks).double().cpu().numpy(), labels
