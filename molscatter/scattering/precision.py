"""Torch's floating-point modes, set for the length of a block and then put back."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

_GRAIN = 1 << 15  # ATen's GRAIN_SIZE: the fewest elements that it gives a thread


@contextmanager
def full_precision() -> Iterator[None]:
    """Multiply float32 matrices in float32, whatever TF32, bfloat16 or autocast the user chose.

    It also works as a decorator, and nests. Torch keeps one matmul precision for the process, so
    a reduced one is raised for every thread until the last block ends. A full one is not touched.
    """
    with ExitStack() as stack:
        for device_type in ("cpu", "cuda"):
            if torch.is_autocast_enabled(device_type):
                stack.enter_context(torch.autocast(device_type, enabled=False))
        stack.enter_context(_MATMUL_PRECISION)
        yield


@contextmanager
def flushing_denormals() -> Iterator[None]:
    """Flush denormals to zero in this thread. Gaussian tails underflow, which is slow on many CPUs.

    Keep SciPy's KDTree outside: in this mode it recurses until it crashes.
    """
    if _flushes_denormals():
        yield
        return
    threads = torch.get_num_threads()
    if threads > 1:
        # A thread inherits the mode for good, so torch's own must be started before it is set.
        torch.ones(threads * _GRAIN + 1, dtype=torch.uint8, device="cpu")
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def _flushes_denormals() -> bool:
    """Torch can set the mode, but not read it."""
    return sys.float_info.min / 2 == 0


class _MatmulPrecision:
    """Counts the open blocks of all threads. The last to close restores the user's precision."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._blocks = 0
        self._undo = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            self._raise_precision()
            self._blocks += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._blocks -= 1
            if not self._blocks:
                self._undo.close()

    def _raise_precision(self) -> None:
        # Besides the overall setting, torch 2.9 has one for each back end. They must agree.
        backends = _matmul_backends()
        reduced = [each for each in backends if each.fp32_precision not in ("none", "ieee")]
        try:
            overall = torch.get_float32_matmul_precision()
        except RuntimeError:  # the user has set only the newer ones
            overall = "highest"
        if overall == "highest" and not reduced:
            return
        for backend in backends:
            self._undo.callback(_restore, backend, backend.fp32_precision)
        if overall != "highest":
            self._undo.callback(torch.set_float32_matmul_precision, overall)
            torch.set_float32_matmul_precision("highest")
        for backend in reduced:
            backend.fp32_precision = "ieee"


def _matmul_backends() -> list[Any]:
    if not hasattr(torch.backends, "fp32_precision"):
        return []
    return [torch.backends.cuda.matmul, torch.backends.mkldnn.matmul]  # type: ignore[attr-defined]


def _restore(backend: Any, precision: str) -> None:
    backend.fp32_precision = "none"  # it follows `torch.backends` again, if that is what it did
    if backend.fp32_precision != precision:
        backend.fp32_precision = precision


_MATMUL_PRECISION = _MatmulPrecision()
