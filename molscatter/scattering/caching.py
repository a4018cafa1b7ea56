"""Tables that are built once and used by later calls."""

from collections.abc import Callable
from functools import lru_cache

import torch


def cached_table[R](build: Callable[..., R]) -> Callable[..., R]:
    """A table built in inference mode could not serve a later call that needs gradients."""
    return lru_cache(4096)(torch.inference_mode(False)(build))
