"""Scattering1D and Scattering2D beside Kymatio's torch front end: agreement and time.

python benchmarks/signals_speed.py [--device cuda] [--cpu-time]
"""

import argparse
import time

import numpy as np
import torch
from kymatio.scattering1d.frontend.torch_frontend import ScatteringTorch1D
from kymatio.scattering2d.frontend.torch_frontend import ScatteringTorch2D

from molscatter.scattering import Scattering1D, Scattering2D

CASES = [  # the batch, and the arguments
    (64, {"J": 2, "shape": (32, 32)}),
    (1, {"J": 2, "shape": (32, 32)}),
    (8, {"J": 4, "shape": (256, 256)}),
    (1, {"J": 3, "shape": (256, 256)}),
    (64, {"J": 6, "shape": (1024,), "Q": 8}),
    (16, {"J": 8, "shape": (8192,), "Q": 12}),
    (1, {"J": 6, "shape": (8192,), "Q": 8}),
    (16, {"J": 6, "shape": (8192,), "Q": 1}),
    (1, {"J": 6, "shape": (8192,), "Q": 1}),
    (8, {"J": 10, "shape": (65536,), "Q": 8}),
    (1, {"J": 12, "shape": (262144,), "Q": 16}),
]


def seconds(work, clock):
    """The best of at least two runs, and of as many as fit in a fifth of a second."""
    times = []
    while len(times) < 2 or sum(times) < 0.2:
        start = clock()
        work().flatten()[0].item()  # waits for a GPU
        times.append(clock() - start)
    return min(times)


def times(scattering, signals, clock):
    """Forward, and forward with backward."""

    def gradient():
        inputs = signals.clone().requires_grad_()
        return torch.autograd.grad(scattering(inputs).sum(), inputs)[0]

    return np.array([seconds(lambda: scattering(signals), clock), seconds(gradient, clock)])


def corrected(kymatio, signals):
    """In 1D, Kymatio 0.3 makes each path too small by 2^j for each of its wavelets."""
    found = kymatio(signals)
    if isinstance(kymatio, ScatteringTorch2D):
        return found
    octaves = np.nansum(np.minimum(kymatio.meta()["j"], kymatio.log2_T), axis=1, keepdims=True)
    return found * torch.from_numpy(2**octaves).to(found)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine, on one thread")
    arguments = parser.parse_args()
    clock = time.process_time if arguments.cpu_time else time.perf_counter
    print("| signals | settings | difference | forward | with backward |\n|---|---|---|---|---|")
    for batch, settings in CASES:
        is_image = len(settings["shape"]) == 2
        ours = (Scattering2D if is_image else Scattering1D)(**settings)
        theirs = (ScatteringTorch2D if is_image else ScatteringTorch1D)(**settings)
        theirs.to(arguments.device)
        generator = torch.Generator().manual_seed(0)
        signals = torch.randn(batch, *settings["shape"], generator=generator).to(arguments.device)
        expected = corrected(theirs, signals)
        difference = (ours(signals) - expected).norm() / expected.norm()
        pairs = zip(times(ours, signals, clock), times(theirs, signals, clock), strict=True)
        cells = [
            " × ".join(map(str, signals.shape)),
            ", ".join(f"{name} = {value}" for name, value in settings.items() if name != "shape"),
            f"{difference:.0e}",
            *(f"{fast * 1e3:.1f} ms, {slow / fast:.1f}x" for fast, slow in pairs),
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
