"""Regressors that add up a function of each atom's read-outs."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from sklearn.utils import Tags, check_array, check_consistent_length, column_or_1d
from torch import Tensor

from molscatter.errors import MolscatterError
from molscatter.features.batch import Batch
from molscatter.features.descriptor import Descriptor
from molscatter.features.engine import check_all
from molscatter.features.neighbours import NeighbourList
from molscatter.features.readouts import Readouts
from molscatter.models.arrays import Floats, Forces, Rows, State
from molscatter.models.atomwise.kind import AtomwiseKind
from molscatter.models.atomwise.weights import state_of_module
from molscatter.models.regressor import Regressor, Samples
from molscatter.molecules.geometry import Structure, elements_of
from molscatter.molecules.spool import Selection
from molscatter.scattering.devices import best_device

SAMPLE_ATOMS = 6000  # enough to estimate the second moments of a hundred fields

type Molecules = Samples[Sequence[Structure], Forces]


class AtomwiseRegressor(Regressor[Sequence[Structure], Forces]):
    """X is a sequence of molecules, not a matrix.

    Attributes:
        readouts_: The read-outs: those given, or the default ones for the elements of the data.
        weights_: The arrays of the fitted module.
    """

    kind: ClassVar[AtomwiseKind]

    readouts: Readouts | None
    readouts_: Readouts
    weights_: State

    def encode_forces(
        self, descriptor: Descriptor, structures: Sequence[Structure], forces: Forces
    ) -> Forces:
        return forces

    def state(self) -> State:
        return {**super().state(), **self.weights_}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        return tags

    def _validate_training(self, X: Any, y: Any) -> tuple[Sequence[Structure], Floats]:
        structures = self._validate_inputs(X)
        values = column_or_1d(y, warn=True)
        values = check_array(values, dtype=np.float64, ensure_2d=False, input_name="y")
        check_consistent_length(structures, values)
        self.readouts_ = self.readouts or Readouts().for_elements(elements_of(structures))
        return structures, values

    def _validate_inputs(self, X: Any) -> Sequence[Structure]:
        structures = X if isinstance(X, Sequence) else list(X)
        if not structures:
            raise MolscatterError("expected a list of ase.Atoms, and it is empty")
        check_all(structures)
        return structures

    def _default_baseline(self, inputs: Sequence[Structure]) -> Floats:
        elements = len(self.readouts_.elements)
        species = (self.readouts_.species(np.asarray(each.numbers)) for each in inputs)
        return np.array([np.bincount(own, minlength=elements) for own in species], float)

    def _function(self, inputs: Sequence[Structure], rows: Rows) -> Floats:
        function = self.kind.function(self.readouts_, self.parameters(), self.weights_)
        return function.of_inputs([inputs[row] for row in rows])

    def _new_module(self) -> Any:
        return self.kind.new_module(self.readouts_, self.parameters()).to(best_device())

    def _keep(self, module: torch.nn.Module) -> None:
        self.weights_ = state_of_module(module)


def sample_of(structures: Sequence[Structure], seed: int) -> list[Structure]:
    """Some random molecules, to initialise a module from."""
    rows = np.random.default_rng(seed).permutation(len(structures))[:SAMPLE_ATOMS]
    atoms = np.cumsum([len(structures[row].numbers) for row in rows])
    return [structures[row] for row in rows[: np.searchsorted(atoms, SAMPLE_ATOMS) + 1]]


def read_sample(
    readouts: Readouts, structures: Sequence[Structure], seed: int
) -> tuple[NeighbourList, Tensor]:
    """The neighbour list and fields of `sample_of`."""
    return readouts.read(Batch.of(sample_of(structures, seed)))


def checked_forces(samples: Molecules) -> Forces:
    """An entry for each molecule, which is None if it has no forces."""
    if samples.forces is None or not len(samples.forces):
        return [None] * len(samples.inputs)
    if len(samples.forces) != len(samples.inputs):
        raise MolscatterError(
            f"there are {len(samples.inputs)} molecules, and forces for {len(samples.forces)}"
        )
    forces = samples.forces
    if not isinstance(forces, Selection):  # those in a file are a store's arrays
        forces = [None if own is None else np.asarray(own, np.float64) for own in forces]
    for number, (structure, own) in enumerate(zip(samples.inputs, forces, strict=True), start=1):
        shape = (len(structure.numbers), 3)
        if own is not None and (own.shape != shape or not np.isfinite(own).all()):
            raise MolscatterError(f"molecule {number}: its forces must be finite, of shape {shape}")
    return forces
