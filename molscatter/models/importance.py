"""Which channels, scales and l carry a model's prediction."""

from collections import defaultdict
from typing import Any

import numpy as np
import torch

from molscatter.features.batch import Batch
from molscatter.features.descriptor import Labels
from molscatter.features.engine import runs
from molscatter.models.atomic import AtomicRegressor
from molscatter.models.linear import MatrixRegressor
from molscatter.models.model import Model
from molscatter.models.regressor import Floats


def importance(model: Model, inputs: Any) -> dict[str, dict[str, float]]:
    """A group's share is how much its Σ input × gradient varies from molecule to molecule."""
    if isinstance(model.regressor, AtomicRegressor):
        effects, labels = _field_effects(model.regressor, inputs)
    else:
        assert isinstance(model.regressor, MatrixRegressor)
        features = torch.tensor(inputs, dtype=torch.float64, requires_grad=True)
        (gradient,) = torch.autograd.grad(model.regressor.forward(features).sum(), features)
        effects, labels = gradient.numpy() * inputs, model.descriptor.labels()
    shares: dict[str, dict[str, float]] = defaultdict(dict)
    for column in ("channel", "scale", "l"):
        values = np.unique(labels[column]).tolist()
        spreads = np.array([effects[:, labels[column] == v].sum(1).std() for v in values]) + 1e-300
        names = [f"{v:.2f} Å" if column == "scale" else str(v) for v in values]
        shares[column] = dict(zip(names, (spreads / spreads.sum()).tolist(), strict=True))
    return dict(shares)


def _field_effects(regressor: AtomicRegressor, structures: Any) -> tuple[Floats, Labels]:
    blocks = []
    for run in runs([len(s.numbers) for s in structures], 100)[:40]:
        around, fields = regressor.read(Batch.of(structures[run]))
        values = regressor.module(fields)(around, fields.requires_grad_())
        (gradient,) = torch.autograd.grad(values.sum(), fields)
        blocks.append(around.total(gradient * fields.detach()).flatten(1))
    readouts = regressor.readouts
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
