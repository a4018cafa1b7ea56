"""HarmonicScattering3D beside Kymatio's, on a random smooth volume: agreement, time and memory.

python benchmarks/volumes.py [SIZE ...]
"""

import json
import resource
import subprocess
import sys
import time

import numpy as np


def measure(engine, size):
    import torch
    from scipy.ndimage import gaussian_filter

    from molscatter import HarmonicScattering3D
    from molscatter.features.reference.kymatio_engine import kymatio_class
    from molscatter.scattering.devices import best_device

    noise = np.random.default_rng(size).normal(size=(max(128 // size, 1),) + (size,) * 3)
    volumes = torch.tensor(gaussian_filter(noise, (0, 2, 2, 2), mode="wrap"), dtype=torch.float32)
    kind = kymatio_class() if engine == "kymatio" else HarmonicScattering3D
    scattering, times = kind(J=2, shape=(size,) * 3, L=3, sigma_0=2.0).to(best_device()), []
    for _ in range(3):
        start = time.perf_counter()
        result = scattering(volumes.to(best_device())).cpu()
        times.append((time.perf_counter() - start) / len(volumes))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(json.dumps([result.tolist(), min(times), peak]))


def main():
    for size in sys.argv[1:] or ["64", "128"]:
        # A process each, so that the peak memory is its own.
        (theirs, slow, large), (ours, fast, small) = (
            json.loads(subprocess.check_output([sys.executable, __file__, engine, size]))
            for engine in ("kymatio", "molscatter")
        )
        print(
            f"{size}³: Kymatio {slow:.3f} s, {large:.2f} GB; molscatter {fast:.3f} s, "
            f"{small:.2f} GB; {slow / fast:.1f}x; "
            f"worst relative difference {np.abs(np.divide(ours, theirs) - 1).max():.1e}"
        )


if __name__ == "__main__":
    measure(sys.argv[1], int(sys.argv[2])) if "".join(sys.argv[1:2]).isalpha() else main()
