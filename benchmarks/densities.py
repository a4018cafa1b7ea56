"""Learned densities, and what each kind of density is worth to an energy model.

    python benchmarks/densities.py STORE [--count 750]

It generates and labels what the store lacks: about 40 minutes on one core. The operator trains on
a third of the molecules. Everything is measured on the others.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from molscatter import load_model
from molscatter.chem.dft import Method
from molscatter.chem.generation.space import Space
from molscatter.features.rasterizing import rasterize, rotated
from molscatter.output.tables import print_table
from molscatter.steps.generate import generate
from molscatter.steps.label import label
from molscatter.steps.train import train
from molscatter.storage.densities import density_source, read_densities
from molscatter.storage.store import Store

GOOD, CHEAP = Method(), Method("pbe", "sto-3g")
ROWS = {
    "Gaussians, read at the nuclei (the default)": ("readout", None),
    "Gaussians, integrals": ("kymatio-qm7", None),
    "promolecular": ("promolecular", None),
    "learned": ("learned", None),
    "SCF": ("scf", None),
    f"Δ from {CHEAP}, Gaussians at the nuclei": ("readout", str(CHEAP)),
    f"Δ from {CHEAP}, with its SCF density": ("scf", str(CHEAP)),
}


def turned(density, random):
    axes = Rotation.random(rng=random).as_matrix()
    bonding = rotated(torch.from_numpy(density.bonding), torch.from_numpy(axes)).numpy()
    return replace(density, positions=density.positions @ axes, bonding=bonding)


def on_a_grid(model, scf, spacing):
    """Through the layer itself: the errors as learned and of the free atoms, then two checks."""
    (values, lattice), count = rasterize(scf, spacing=spacing), scf.electrons()
    exact, volume = torch.from_numpy(values), spacing**3
    start = lattice.sample(scf.positions, torch.from_numpy(scf.coefficients("promolecular")))
    learned = (layer := model.layer(scf, lattice))(start)
    errors = [(guess - exact).abs().sum().item() * volume / count for guess in (learned, start)]
    lost = max(abs(v.double().sum().item() * volume / count - 1) for v in (exact, learned))
    return *errors, lost, ((layer.inverse(learned) - start).abs().max() / start.max()).item()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("--count", type=int, default=750)
    options = parser.parse_args()
    store, random = Store(options.store), np.random.default_rng(0)
    generate(store, Space(("C", "N", "O"), max_heavy=5, seed=7), options.count)
    for method in (GOOD, CHEAP):
        label(store, method, density=True)
    seen, others = np.split(np.sort(store.ids()), [len(store) // 3])

    run = train(store, f"electron_density@{GOOD}", folds=0, ids=seen)
    model = load_model(run.model_path)
    print(f"the operator trained on {len(seen)} molecules in {run.record.seconds:.0f} s")
    tested = list(read_densities(store, density_source(store, str(GOOD)), others))
    rows = []
    for spacing, count, turn in [(0.2, 100, 0), (0.2, 100, 1), (0.1, 20, 0), (0.05, 3, 0)]:
        some = [turned(d, random) if turn else d for d in tested[:count]]
        table = np.array([on_a_grid(model, density, spacing) for density in some])
        learned, free = table[:, :2].mean(axis=0)
        title = f"{spacing} Å, {len(some)} molecules" + ", turned" * turn
        rows.append([title, learned, free, learned / free, *table[:, 2:].max(axis=0)])
    print_table(["grid", "learned", "promolecular", "ratio", "worst count", "worst inverse"], rows)

    rows = []
    for title, (preset, delta) in ROWS.items():
        target = store.label_name(GOOD)
        run = train(store, target, preset=preset, ids=others, promote=False, delta=delta)
        model, record, timed = (
            load_model(run.model_path),
            run.record,
            list(store.molecules(others[:24])),
        )
        model.assess(timed[:1])
        start = time.perf_counter()
        model.assess(timed)
        cost = 1e3 * (time.perf_counter() - start) / len(timed)
        rows.append([title, record.model, record.scores.mae, record.scores.rmse, cost])
    print_table(["density", "model", "MAE", "RMSE", "ms a molecule"], rows)


if __name__ == "__main__":
    main()
