"""Kinds of model that apply a formula to each molecule's row of features."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from molscatter.features.batch import Batch
from molscatter.features.descriptor import Descriptor, Labels
from molscatter.models.arrays import Floats, State
from molscatter.models.batch_function import BatchFunction
from molscatter.models.kind import Function, Kind
from molscatter.models.matrix.formulas import laplacian, linear, multilinear
from molscatter.scattering.precision import full_precision

type Formula = Callable[[State, Tensor], Tensor]


@dataclass(frozen=True, kw_only=True)
class MatrixKind(Kind):
    """A kind that works on any descriptor.

    Attributes:
        formula: From the learned arrays and (molecules, features) to (molecules,), in float64.
    """

    takes_features = True

    formula: Formula

    def function(
        self, descriptor: Descriptor, parameters: Mapping[str, Any], state: State
    ) -> Function:
        return MatrixFunction(self.formula, descriptor, state)


@dataclass(frozen=True)
class MatrixFunction(BatchFunction):
    formula: Formula
    descriptor: Descriptor
    state: State

    @full_precision()
    def __call__(self, batch: Batch) -> Tensor:
        # Distant fragments count alone, so that their energies add whatever the formula.
        fragments, owners = batch.fragments(self.descriptor.reach)
        values = self.formula(self.state, self.descriptor.compute(fragments).double())
        return values.new_zeros(len(batch.sizes)).index_add(0, owners, values)

    def of_inputs(self, inputs: Floats) -> Floats:
        return self.formula(self.state, torch.tensor(inputs, dtype=torch.float64)).numpy()

    @torch.enable_grad()
    def by_column(self, inputs: Floats) -> tuple[Floats, Labels]:
        features = torch.tensor(inputs, dtype=torch.float64, requires_grad=True)
        (gradient,) = torch.autograd.grad(self.formula(self.state, features).sum(), features)
        return gradient.numpy() * inputs, self.descriptor.labels()


RIDGE = MatrixKind(regressor="molscatter.models.matrix.linear:Ridge", formula=linear)
PLS = MatrixKind(regressor="molscatter.models.matrix.linear:PartialLeastSquares", formula=linear)
SPARSE = MatrixKind(
    regressor="molscatter.models.matrix.sparse:OrthogonalLeastSquares", formula=linear
)
MULTILINEAR = MatrixKind(
    regressor="molscatter.models.matrix.multilinear:Multilinear", formula=multilinear
)
LAPLACIAN = MatrixKind(
    regressor="molscatter.models.matrix.laplacian:Laplacian",
    formula=laplacian,
    takes_forces=False,  # its kernel is not smooth
    max_molecules=20_000,  # two matrices of this size take 6 GB
)
