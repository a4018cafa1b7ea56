"""The engine beside Kymatio on its QM7 example: speed, agreement, and invariance.

python benchmarks/scattering.py QM7_FILE [--molecules N]
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from molscatter import Scattering
from molscatter.chem.readers import read_molecules
from molscatter.features.batch import Batch
from molscatter.features.presets import PRESETS
from molscatter.features.reference.kymatio_engine import ByKymatio
from molscatter.scattering.devices import best_device

EXAMPLE_GRID = (192, 128, 96)


def timed(function, molecules):
    start = time.perf_counter()
    features = function(molecules)
    return features, (time.perf_counter() - start) / len(molecules)


def compare(title, first, second, labels):
    errors, q, order = np.abs(first / second - 1), labels["q"], labels["order"]
    groups = {
        "q = 0.5": q == 0.5,
        "q = 1": q == 1,
        "q >= 2, orders 0 and 1": (q >= 2) & (order < 2),
        "q >= 2, order 2": (q >= 2) & (order == 2),
    }
    print(f"{title}, relative difference (worst, rms):")
    for name, columns in groups.items():
        part = errors[:, columns]
        print(f"  {name:24} {part.max():.1e}  {np.sqrt(np.mean(part**2)):.1e}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--molecules", type=int, default=6, help="how many both engines compute")
    options = parser.parse_args()
    random = np.random.default_rng(0)
    everything = list(read_molecules(options.file))
    many = [everything[row] for row in random.permutation(len(everything))[:300]]
    few, descriptor = many[: options.molecules], PRESETS["kymatio-qm7"]
    scattering, labels = Scattering("kymatio-qm7", n_jobs=-1), descriptor.labels()
    print(f"{best_device()}, {torch.get_num_threads()} threads; building filters is not timed")

    reference = ByKymatio.of(descriptor)
    module = reference.kymatio_module(EXAMPLE_GRID).to(best_device())

    def by_kymatio(molecules):
        return np.array([reference.scatter(Batch.of([m]), module).cpu().numpy() for m in molecules])

    theirs, their_time = timed(by_kymatio, few)
    scattering.transform(few)
    ours, our_time = timed(scattering.transform, few * 10)
    features, usual_time = timed(scattering.transform, many)
    print(f"Kymatio     {their_time * 1e3:8.1f} ms a molecule, on {len(few)}")
    print(f"molscatter  {our_time * 1e3:8.1f} ms on the same: {their_time / our_time:.0f}x")
    print(f"molscatter  {usual_time * 1e3:8.1f} ms on {len(many)}: {their_time / usual_time:.0f}x")

    fine = replace(descriptor, spacing=0.2)
    exact = np.concatenate([fine.compute(Batch.of([m], dtype=torch.float64)).cpu() for m in few])
    compare("molscatter against Kymatio", ours[: len(few)], theirs, labels)
    compare("molscatter against float64 on a fine grid", ours[: len(few)], exact, labels)
    compare("Kymatio against float64 on a fine grid", theirs, exact, labels)

    moved = [m.to_atoms()[random.permutation(len(m.numbers))] for m in many]
    for atoms in moved:
        atoms.positions = Rotation.random(rng=random).apply(atoms.positions) + random.normal(
            0, 9, 3
        )
    change = np.abs(scattering.transform(moved) / features - 1).max()
    print(f"worst change under rotation, translation and permutation: {change:.1e}")


if __name__ == "__main__":
    main()
