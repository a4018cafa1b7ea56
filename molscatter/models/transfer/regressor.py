"""Fitting the kernel to a potential's invariants."""

from collections.abc import Sequence
from typing import Any

import torch

from molscatter.models.arrays import Floats
from molscatter.models.atomwise.kernel.embedding import Embedding
from molscatter.models.atomwise.kernel.regressor import Kernel
from molscatter.models.atomwise.regressor import sample_of
from molscatter.models.atomwise.weights import PREFIX, state_of_module
from molscatter.models.file import shipped_model
from molscatter.models.potential.kind import potential_of
from molscatter.models.potential.regressor import ARCHITECTURE
from molscatter.models.regressor import RandomState
from molscatter.models.solvers.threads import Threads
from molscatter.models.transfer.embedding import TransferEmbedding, invariants_of
from molscatter.models.transfer.kind import TRANSFER
from molscatter.molecules.geometry import Structure
from molscatter.scattering.devices import best_device


class Transfer(Kernel):
    """`Kernel`, on the invariants in which a trained potential describes each atom's surroundings.

    Its metric is fixed. Learning one gained nothing on 1000 molecules, and doubled the time.

    Args:
        start: The potential, a `neural` model. By default, `load_model("organic")`.
        tolerance: The variance of an atom's coordinates that the solve may ignore, for speed.
        drop_outliers: Whether to leave out labels that the others contradict.
        random_state: As in scikit-learn.
    """

    kind = TRANSFER
    readouts = None  # they are the potential's
    algorithm_version = 4
    steps = 0

    def __init__(
        self,
        start: Any = None,
        tolerance: float = 7e-4,
        drop_outliers: bool = True,
        random_state: RandomState = 0,
    ) -> None:
        self.start = start
        self.tolerance = tolerance
        self.drop_outliers = drop_outliers
        self.random_state = random_state

    def parameters(self) -> dict[str, Any]:
        found = super().parameters()
        del found["start"]
        return found | {name: self._start().predictor.parameters[name] for name in ARCHITECTURE}

    def _start(self) -> Any:
        return self.start or shipped_model()

    def _validate_training(self, X: Any, y: Any) -> tuple[Sequence[Structure], Floats]:
        checked = super()._validate_training(X, y)
        self.readouts_ = potential_of(self._start()).readouts
        return checked

    def _embedding(self, structures: Sequence[Structure], threads: Threads, seed: int) -> Embedding:
        space = self._new_module().space.to(best_device())
        potential = potential_of(self._start())
        space.initialise(invariants_of(potential, sample_of(structures, seed)).points)
        return TransferEmbedding(space, threads, potential)

    def _keep(self, module: torch.nn.Module) -> None:
        """The fitted space, beside a copy of the potential's network."""
        network = self._new_module()
        network.space = module
        theirs = self._start().predictor.state
        self.weights_ = {
            name: array if name.startswith(f"{PREFIX}space.") else theirs[name]
            for name, array in state_of_module(network).items()
        }
