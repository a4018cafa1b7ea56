"""A function of features that torch can differentiate in a batch's positions."""

import re
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from molscatter.features.batch import Batch
from molscatter.features.descriptor import Descriptor, Labels
from molscatter.features.engine import map_batches
from molscatter.models.arrays import Floats
from molscatter.models.kind import Attributions, Function
from molscatter.molecules.geometry import Structure
from molscatter.scattering.precision import full_precision


class BatchFunction(Function):
    descriptor: Descriptor

    @abstractmethod
    def __call__(self, batch: Batch) -> Tensor:
        """(molecules,), in float64, differentiable in the positions."""

    @abstractmethod
    def by_column(self, inputs: Any) -> tuple[Floats, Labels]:
        """Input × gradient, (molecules, columns), with each column's channel, scale and l."""

    def of_molecules(self, molecules: Sequence[Structure]) -> Floats:
        return map_batches(self, molecules, self.descriptor)

    @full_precision()
    @torch.enable_grad()
    def with_forces(self, molecules: Sequence[Structure]) -> tuple[Floats, list[Floats]]:
        values, forces = [], []
        for molecule in molecules:
            self.descriptor.check_gradient(molecule)
            batch = Batch.of([molecule], dtype=torch.float64)
            batch.positions.requires_grad_()
            value = self(batch).sum()
            values.append(value.item())
            forces.append(-torch.autograd.grad(value, batch.positions)[0].numpy())
        return np.array(values), forces

    def attributions(self, inputs: Any) -> Attributions:
        columns, labels = self.by_column(inputs)
        # A product of fields counts towards each channel in it.
        factors = [set(re.sub(r"\(.*?\)", "", name).split("*")) for name in labels["channel"]]
        channels = sorted(set().union(*factors))
        groups: dict[str, dict[str, Any]] = {
            "channel": {channel: [channel in own for own in factors] for channel in channels},
            "scale": {scale_name(s): labels["scale"] == s for s in np.unique(labels["scale"])},
            "l": {str(l): labels["l"] == l for l in np.unique(labels["l"])},
        }
        return {
            name: {value: columns[:, mask].sum(1) for value, mask in masks.items()}
            for name, masks in groups.items()
        }


def scale_name(scale: float) -> str:
    return f"{scale:.2f} Å"
