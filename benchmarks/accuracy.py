"""Held-out errors from scratch on public data, through the store and `train`, beside FCHL19's.

    python benchmarks/accuracy.py DATA [ROW ...] [--peer] [--limit N]

DATA holds qm7, planar, qm9_train_10k, qm9_train_90k and qm9_test_2k, each as .extxyz.gz.
--peer needs `pip install qmllib`.
"""

import argparse
import itertools
import resource
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from molscatter import load_model
from molscatter.chem.readers import read_molecules
from molscatter.molecules.quantity import Quantity
from molscatter.steps.train import train
from molscatter.storage.store import Store


class Row(NamedTuple):
    files: tuple[str, ...]
    test: str | None = None
    """Without a test file, the stored folds are used."""
    target: str = "atomization_energy"
    preset: str | None = None
    model: str | None = None
    has_peer: bool = False


QUANTITIES = {"atomization_energy": Quantity("kcal/mol", is_energy=True)}
QM9 = ("qm9_train_10k",), "qm9_test_2k"
ROWS = {
    "qm7": Row(("qm7",), has_peer=True),
    "qm7-pls": Row(("qm7",), model="pls"),
    "qm7-sparse": Row(("qm7",), model="sparse"),
    "qm7-kymatio": Row(("qm7",), preset="kymatio-qm7", model="ridge"),
    "planar": Row(("planar",), has_peer=True),
    "qm9-10k": Row(*QM9, has_peer=True),
    "qm9-10k-neural": Row(*QM9, model="neural"),
    "qm9-100k": Row(("qm9_train_10k", "qm9_train_90k"), "qm9_test_2k"),
    "qm9-gap": Row(*QM9, target="gap"),
    "qm9-dipole": Row(*QM9, target="dipole_moment"),
    "qm9-alpha": Row(*QM9, target="alpha"),
}


def ours(row: Row, training: list, test: list) -> str:
    with TemporaryDirectory() as folder:
        store = Store(Path(folder, "store"))
        store.add(training, source="data", quantities=QUANTITIES)
        start, cpu = time.monotonic(), time.process_time()
        folds = 0 if test else "fold"
        run = train(
            store,
            row.target,
            preset=row.preset,
            model=row.model,
            folds=folds,
            smiles=False,
            from_scratch=True,
        )
        cost = f"{time.monotonic() - start:.0f} s ({time.process_time() - cpu:.0f} s of CPU)"
        model = load_model(run.model_path)
    timed = test or training[:: max(len(training) // 1000, 1)]
    start, cpu = time.monotonic(), time.process_time()
    found = model.assess(timed)
    pace = len(timed) / (time.monotonic() - start), len(timed) / (time.process_time() - cpu)
    scores = run.record.scores and vars(run.record.scores)
    if test:
        errors = np.abs(found.value - [molecule.properties[row.target] for molecule in test])
        scores = {"mae": errors.mean(), "rmse": np.sqrt(np.mean(errors**2))}
        scores["coverage"] = np.mean(errors <= found.half_width)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return (
        f"{run.record.model}: "
        + "MAE {mae:.3f}, RMSE {rmse:.3f}, coverage {coverage:.1%}".format(**scores)
        + (f", {run.record.terms} terms" if run.record.terms else "")
        + f"; trained in {cost}; peak so far {peak:.1f} GB"
        + "; predicts {:.0f}/s ({:.0f} per CPU second)".format(*pace)
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("rows", nargs="*", default=list(ROWS), help=", ".join(ROWS))
    parser.add_argument("--peer", action="store_true", help="also run FCHL19")
    parser.add_argument("--limit", type=int, help="read only this many molecules of each set")
    options = parser.parse_args()

    def read(*names: str) -> list:
        molecules = read_molecules(*(options.data / f"{name}.extxyz.gz" for name in names))
        return list(itertools.islice(molecules, options.limit))

    for name in options.rows:
        row = ROWS[name]
        training, test = read(*row.files), read(row.test) if row.test else []
        print(f"{name}  {ours(row, training, test)}", flush=True)
        if options.peer and row.has_peer:
            from fchl19 import fchl19

            print(f"{name}  {fchl19(row.target, training, test)}", flush=True)


if __name__ == "__main__":
    main()
