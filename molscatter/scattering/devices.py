"""Where the work runs: on which torch device, and whether in forked processes."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from numbers import Integral

import torch

from molscatter.errors import MolscatterError


@dataclass(frozen=True)
class _Choice:
    device: torch.device | None = None
    n_jobs: int | None = None


_NO_CHOICE = _Choice()
_choice = ContextVar("molscatter_hardware", default=_NO_CHOICE)


@contextmanager
def computing_on(
    device: str | torch.device | None = None, *, n_jobs: int | None = None
) -> Iterator[None]:
    """Choose the hardware for the features, training and predictions inside a `with` block.

    The choice holds for the calling thread alone. `None` keeps that of an enclosing block.

    Args:
        device: `"cpu"`, `"cuda"` or `"cuda:N"`. By default, a GPU if torch can compute on one.
        n_jobs: How many cores to use, or -1 for all. It lets descriptors that threads serve
            poorly fork this process. By default there are as many threads as torch has, and
            nothing forks.

    Raises:
        MolscatterError: If torch cannot compute on that device.
    """
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise MolscatterError(f"n_jobs is a number of cores, or -1 for all, not {n_jobs!r}")
    outer = _choice.get()
    chosen = outer.device if device is None else _working_device(device)
    token = _choice.set(_Choice(device=chosen, n_jobs=n_jobs or outer.n_jobs))
    try:
        yield
    finally:
        _choice.reset(token)


def best_device() -> torch.device:
    """The device that `computing_on` chose; else a GPU that works; else the CPU."""
    chosen = _choice.get().device
    if chosen is not None:
        return chosen
    gpu = torch.device("cuda")
    if torch.cuda.is_available() and not _failure_of(gpu):
        return gpu
    return torch.device("cpu")


def requested_jobs() -> int | None:
    """The `n_jobs` that `computing_on` chose."""
    return _choice.get().n_jobs


def _working_device(name: str | torch.device) -> torch.device:
    try:
        device = torch.device(name)
    except RuntimeError:
        device = None
    # Models compute in float64, which Apple's GPUs lack.
    if device is None or device.type not in ("cpu", "cuda"):
        raise MolscatterError(f"unknown device {str(name)!r}; choose cpu, cuda or cuda:N")
    if device.type == "cpu":
        return torch.device("cpu")
    failure = _failure_of(device)
    if failure:
        raise MolscatterError(f"torch cannot compute on {device} ({failure}); use the device cpu")
    return device


@cache
def _failure_of(device: torch.device) -> str:
    """Why the device fails, or "". Torch lists even a GPU that its build has no kernels for."""
    try:
        ones = torch.ones(2, 2, device=device)
        (ones @ ones).sum().item()
    except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
        return str(error).strip().partition("\n")[0] or type(error).__name__
    return ""
