"""The GPU beside the CPU, on made-up molecules. It needs only torch, numpy and scipy.

python -m benchmarks.gpu
"""

import time
from types import SimpleNamespace

import numpy as np
import torch

from molscatter.features.engine import compute_features
from molscatter.features.presets import PRESETS
from molscatter.features.readouts import Readouts
from molscatter.models.potential.evaluation import evaluate
from molscatter.models.potential.frames import Frames
from molscatter.models.potential.network import Network


def made_up(random):
    """Seven heavy atoms and nine hydrogens, as in QM7, each bonded to an earlier heavy one."""
    points = [np.zeros(3)]
    while len(points) < 16:
        step = random.normal(size=3)
        length = 1.5 if len(points) < 7 else 1.1
        new = points[random.integers(min(len(points), 7))] + length * step / np.linalg.norm(step)
        if np.sort(np.linalg.norm(new - points, axis=1))[1:2].min(initial=9) > 1.6:
            points.append(new)
    numbers = np.concatenate([random.choice([6, 6, 6, 7, 8], 7), np.ones(9, int)])
    return SimpleNamespace(numbers=numbers, positions=np.array(points))


def potential(molecules, devices):
    """`neural` at the size of `organic`. Its speed does not depend on its weights."""
    network = Network(Readouts(elements=(1, 6, 7, 8)), quantity="energy")
    network.initialise(unit=16.0, seed=0)
    torch.nn.init.normal_(network.output, std=0.1)
    expected = evaluate(network, Frames.of(molecules), forces=True)
    for device, repeats in devices.items():
        frames = Frames.of(molecules * repeats * 4)
        for forces in (True, False):
            evaluate(network.to(device), frames.take(np.arange(len(frames) // 10)), forces=forces)
            start = time.perf_counter()
            found = evaluate(network, frames, forces=forces)
            pace = len(frames) / (time.perf_counter() - start)
            error = np.abs(found.values[: len(molecules)] - expected.values).max()
            what = "energies and forces" if forces else "energies"
            print(
                f"{what} on {device}: {pace:.0f} molecules/s, {error:.1e} kcal/mol from the CPU's"
            )


def main():
    random, cpu = np.random.default_rng(0), torch.device("cpu")
    molecules = [made_up(random) for _ in range(200)]
    devices = {cpu: 1} | ({torch.device("cuda"): 50} if torch.cuda.is_available() else {})
    for name in ("kymatio-qm7", "readout"):
        expected = compute_features(PRESETS[name], molecules, device=cpu)
        for device, repeats in devices.items():
            compute_features(PRESETS[name], molecules, device=device)
            start = time.perf_counter()
            found = compute_features(PRESETS[name], molecules * repeats, device=device)
            pace = len(found) / (time.perf_counter() - start)
            error = np.abs(found[: len(expected)] - expected) / (
                np.abs(expected).max(axis=0) + 1e-6
            )
            print(f"{name} on {device}: {pace:.0f} molecules/s, {error.max():.1e} from the CPU's")
    potential(molecules, devices)


if __name__ == "__main__":
    main()
