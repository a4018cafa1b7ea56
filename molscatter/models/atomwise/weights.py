"""A module's weights as plain arrays, and back."""

from typing import TypeVar

import torch
from torch import nn

from molscatter.models.arrays import State

PREFIX = "module."

M = TypeVar("M", bound=nn.Module)


def state_of_module(module: nn.Module) -> State:
    return {PREFIX + name: value.cpu().numpy() for name, value in module.state_dict().items()}


def restored(module: M, state: State) -> M:
    """The module, with the weights in `state`, frozen."""
    for name in module.state_dict():
        # By assignment, since some shapes depend on the training data.
        owner, _, leaf = name.rpartition(".")
        getattr(module.get_submodule(owner), leaf).data = torch.from_numpy(state[PREFIX + name])
    return module.requires_grad_(False)
