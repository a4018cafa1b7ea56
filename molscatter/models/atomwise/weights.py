"""A module's weights: drawn without torch's global generator, saved as arrays, and restored."""

import threading
from collections.abc import Callable

import torch
from torch import Tensor, nn

from molscatter.models.arrays import State

PREFIX = "module."

_building = threading.Lock()


class Linear(nn.Linear):
    """A linear layer whose weights are unset until they are drawn or restored."""

    def reset_parameters(self) -> None:
        pass


@torch.no_grad()
def draw_normal(weight: Tensor, deviation: float, generator: torch.Generator) -> None:
    """On the CPU, so that a seed gives the same weights on every device."""
    weight.copy_(deviation * torch.randn(weight.shape, generator=generator))


@torch.no_grad()
def draw_linear_layers(module: nn.Module, generator: torch.Generator) -> None:
    """Uniformly within ±1/√inputs, as torch does."""
    for layer in module.modules():
        if isinstance(layer, Linear):
            for weight in layer.parameters():
                uniform = 2 * torch.rand(weight.shape, generator=generator) - 1
                weight.copy_(uniform / layer.in_features**0.5)


def state_of_module(module: nn.Module) -> State:
    return {PREFIX + name: value.cpu().numpy() for name, value in module.state_dict().items()}


def restored[M: nn.Module](module: M, state: State) -> M:
    """The module, with the weights in `state`, frozen."""
    for name in module.state_dict():
        # By assignment, since some shapes depend on the training data.
        owner, _, leaf = name.rpartition(".")
        getattr(module.get_submodule(owner), leaf).data = torch.from_numpy(state[PREFIX + name])
    return module.requires_grad_(False)


class Copies[M: nn.Module]:
    """A fitted module on each device and in each precision, built when it is first needed."""

    def __init__(self, build: Callable[[torch.device, torch.dtype], M]) -> None:
        self._build = build
        self._modules: dict[tuple[torch.device, torch.dtype], M] = {}

    def get(self, device: torch.device, dtype: torch.dtype) -> M:
        with _building:
            if (device, dtype) not in self._modules:
                self._modules[device, dtype] = self._build(device, dtype)
                if device.type == "cuda":  # other streams will read it
                    torch.cuda.synchronize(device)
        return self._modules[device, dtype]
