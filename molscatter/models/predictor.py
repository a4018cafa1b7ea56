"""A fitted regressor's function, apart from how it was fitted: it needs no scikit-learn."""

import threading
from dataclasses import dataclass, field
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from molscatter.errors import unknown
from molscatter.features.batch import Batch
from molscatter.features.descriptor import Descriptor
from molscatter.features.engine import map_batches
from molscatter.features.readouts import Readouts
from molscatter.models.arrays import Floats, State
from molscatter.models.atomwise.kernel.space import KernelSpace
from molscatter.models.atomwise.neural.network import Network
from molscatter.models.matrix.formulas import FORMULAS

PREFIX = "module."

# For the regressors that work atom by atom: the module, and the parameters that shape it.
MODULES: dict[str, tuple[type[nn.Module], tuple[str, ...]]] = {
    "kernel": (KernelSpace, ("width", "rows", "charges")),
    "neural": (Network, ("width", "rows", "hidden", "charges", "shells")),
}

M = TypeVar("M", bound=nn.Module)
_building = threading.Lock()


@dataclass(frozen=True)
class Predictor:
    model: str
    parameters: dict[str, Any]
    state: State
    descriptor: Descriptor
    _modules: dict[tuple[torch.device, torch.dtype], nn.Module] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.model not in MODULES | FORMULAS:
            raise unknown("model", self.model, MODULES | FORMULAS)

    @property
    def is_atomic(self) -> bool:
        return self.model in MODULES

    def __call__(self, batch: Batch) -> Tensor:
        """The prediction without the baseline, differentiable in the positions."""
        if self.is_atomic:
            assert isinstance(self.descriptor, Readouts)
            around, fields = self.descriptor.read(batch)
            return self.module(fields)(around, fields).double()
        # Far-flung fragments count alone, so that their energies add whatever the formula.
        fragments, owners = batch.fragments(self.descriptor.reach)
        values = self.of_features(self.descriptor.compute(fragments).double())
        return values.new_zeros(len(batch.sizes)).index_add(0, owners, values)

    def of_features(self, features: Tensor) -> Tensor:
        return FORMULAS[self.model](self.state, features)

    def of_inputs(self, inputs: Any) -> Floats:
        """For what the regressor was fitted to: molecules, or a matrix."""
        if self.is_atomic:
            return map_batches(self, inputs, self.descriptor)
        return self.of_features(torch.tensor(inputs, dtype=torch.float64)).numpy()

    def module(self, like: Tensor) -> nn.Module:
        """The fitted module, on a tensor's device and in its precision."""
        with _building:
            if (key := (like.device, like.dtype)) not in self._modules:
                module = new_module(self.model, self.descriptor, self.parameters)
                self._modules[key] = restored(module, self.state).to(*key)
                if like.is_cuda:  # other streams will read it
                    torch.cuda.synchronize(like.device)
        return self._modules[key]


def new_module(model: str, readouts: Descriptor, parameters: dict[str, Any]) -> nn.Module:
    kind, names = MODULES[model]
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(parameters["random_state"])
        return kind(readouts, *(parameters[name] for name in names))


def state_of_module(module: nn.Module) -> State:
    return {PREFIX + name: value.cpu().numpy() for name, value in module.state_dict().items()}


def restored(module: M, state: State) -> M:
    for name in module.state_dict():
        # By assignment, since some shapes depend on the training data.
        owner, _, leaf = name.rpartition(".")
        getattr(module.get_submodule(owner), leaf).data = torch.from_numpy(state[PREFIX + name])
    return module.requires_grad_(False)
