"""Tables that are built once and used by later calls."""

from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar

import torch

R = TypeVar("R")


def cached_table(build: Callable[..., R]) -> Callable[..., R]:
    """A table built in inference mode could not serve a later call that needs gradients."""
    return lru_cache(4096)(torch.inference_mode(False)(build))
