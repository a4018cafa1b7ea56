"""Active learning beside random choice at the same budget, on QM7 with its labels hidden.

python benchmarks/active_learning.py qm7.extxyz.gz

Both start from the same molecules, see pools of the same size, and train the default model on
only what they have chosen. The figures are means over the seeds, on the fixed test set.
"""

import sys
import tempfile

import numpy as np

from molscatter import load_model
from molscatter.steps import active
from molscatter.steps.add import add
from molscatter.steps.train import train
from molscatter.storage.store import Store

TARGET = "atomization_energy"
START, BUDGET, ROUNDS, POOL, SEEDS = 100, 100, 4, 1000, 3


def errors_after_learning(store, seed, by_uncertainty):
    hidden, test = active.split(store, TARGET)
    random = np.random.default_rng(seed)
    known = random.choice(hidden, START, replace=False)
    for done in range(ROUNDS + 1):
        if by_uncertainty or done == ROUNDS:
            result = train(store, TARGET, folds=0, ids=known, promote=False, smiles=False)
            model = load_model(result.model_path)
        if done < ROUNDS:
            pool = random.choice(np.setdiff1d(hidden, known), POOL, replace=False)
            if by_uncertainty:
                widths = active.uncertainty(model, list(store.molecules(pool)))
                pool = pool[np.argsort(-widths, kind="stable")]
            known = np.concatenate([known, pool[:BUDGET]])
    return np.abs(model.assess(store.molecules(test)).value - store.values_of(TARGET, test))


with tempfile.TemporaryDirectory() as folder:
    store = Store(folder)
    add(store, [sys.argv[1]])
    print(f"{START} + {ROUNDS} x {BUDGET} labels, {len(active.split(store, TARGET)[1])} tested")
    print("choice | MAE (each seed) | RMSE | 99th percentile | worst (each seed)")
    for name, by_uncertainty in {"random": False, "active": True}.items():
        errors = np.array([errors_after_learning(store, s, by_uncertainty) for s in range(SEEDS)])
        maes, worst = errors.mean(axis=1), errors.max(axis=1)
        rmse = np.sqrt(np.mean(errors**2, axis=1)).mean()
        tail = np.quantile(errors, 0.99, axis=1).mean()
        print(
            f"{name} | {maes.mean():.2f} {maes.round(2)} | {rmse:.2f} | {tail:.1f} | "
            f"{worst.mean():.1f} {worst.round(1)}",
            flush=True,
        )
