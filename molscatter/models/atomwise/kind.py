"""Kinds of model that add up a function of each atom's read-outs."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from molscatter.features.batch import Batch, chunks
from molscatter.features.descriptor import Descriptor, Labels
from molscatter.features.readouts import Readouts
from molscatter.models.arrays import Floats, State
from molscatter.models.atomwise.weights import Copies, restored
from molscatter.models.batch_function import BatchFunction
from molscatter.models.kind import Function, Kind
from molscatter.molecules.geometry import Structure
from molscatter.scattering.precision import full_precision

# Gradients through a large kernel are slow, so attributions take 40 batches of 100 atoms at most.
ATTRIBUTION_ATOMS = 100
ATTRIBUTION_BATCHES = 40


@dataclass(frozen=True, kw_only=True)
class AtomwiseKind(Kind):
    """A kind whose function is a torch module.

    Attributes:
        module: It is built from the read-outs and those parameters of the estimator that it names,
            and maps a neighbour list and its fields to (molecules,). Its defaults are what a file
            without that parameter means.
    """

    takes_features = False

    module: Callable[..., nn.Module]

    def new_module(self, readouts: Readouts, parameters: Mapping[str, Any]) -> Any:
        names = inspect.signature(self.module).parameters.keys() & parameters.keys()
        return self.module(readouts, **{name: parameters[name] for name in names})

    def fitted_module(
        self,
        readouts: Readouts,
        parameters: Mapping[str, Any],
        state: State,
        device: torch.device,
        dtype: torch.dtype,
    ) -> Any:
        return restored(self.new_module(readouts, parameters), state).to(device, dtype)

    def function(
        self, descriptor: Descriptor, parameters: Mapping[str, Any], state: State
    ) -> Function:
        assert isinstance(descriptor, Readouts)
        return AtomwiseFunction(self, descriptor, parameters, state)


class AtomwiseFunction(BatchFunction):
    descriptor: Readouts

    def __init__(
        self, kind: AtomwiseKind, readouts: Readouts, parameters: Mapping[str, Any], state: State
    ) -> None:
        self.descriptor = readouts
        self._copies = Copies(partial(kind.fitted_module, readouts, parameters, state))

    def __call__(self, batch: Batch) -> Tensor:
        with full_precision():
            neighbours, fields = self.descriptor.read(batch)
            return self._module_like(fields)(neighbours, fields).double()

    def of_inputs(self, inputs: Sequence[Structure]) -> Floats:
        return self.of_molecules(inputs)

    @full_precision()
    @torch.enable_grad()
    def by_column(self, inputs: Sequence[Structure]) -> tuple[Floats, Labels]:
        blocks = []
        parts = chunks([len(structure.numbers) for structure in inputs], ATTRIBUTION_ATOMS)
        for part in parts[:ATTRIBUTION_BATCHES]:
            neighbours, fields = self.descriptor.read(Batch.of(inputs[part]))
            values = self._module_like(fields)(neighbours, fields.requires_grad_())
            (gradient,) = torch.autograd.grad(values.sum(), fields)
            blocks.append(neighbours.total(gradient * fields.detach()).flatten(1))
        columns = [
            (channel, scale, l)
            for l in range(self.descriptor.L + 1)
            for _ in range(2 * l + 1)
            for channel, scale in self.descriptor.field_labels()
        ]
        channels, scales, degrees = map(np.array, zip(*columns, strict=True))
        labels = {"channel": channels, "scale": scales, "l": degrees}
        return torch.cat(blocks).double().cpu().numpy(), labels

    def _module_like(self, tensor: Tensor) -> nn.Module:
        """The fitted module, on a tensor's device and in its precision."""
        return self._copies.get(tensor.device, tensor.dtype)
