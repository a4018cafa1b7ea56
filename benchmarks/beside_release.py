"""Wall times beside another version: a flow's cost over its plain functions, and `kymatio-qm7`.

    python -m benchmarks.beside_release DATA OTHER

OTHER is a checkout of that version, which runs with this environment's libraries.
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory, mkdtemp

import ase.io

from benchmarks.simulation import read

REPEATS = 3
PLAIN = """
import gc, sys
gc.set_threshold(100_000)  # as the command line does
from molscatter.steps import add, report, train
from molscatter.storage.store import Store
store = Store(sys.argv[1])
add.add(store, ["40.extxyz"]), train.train(store, folds=0), report.report(store)
"""
FEATURES = """
import time, ase.io
from molscatter import Scattering
molecules, features = ase.io.read("qm7.extxyz", ":"), Scattering("kymatio-qm7")
features.n_jobs = -1  # 0.1.0 has no such argument, and forks unasked
features.transform(molecules[:20])
start = time.perf_counter()
features.transform(molecules)
print(1e3 * (time.perf_counter() - start) / len(molecules))
"""


def python(source, *arguments):
    """Its seconds, and what it printed."""
    start, variables = time.perf_counter(), os.environ | {"PYTHONPATH": str(source)}
    done = subprocess.run(
        [sys.executable, *arguments], env=variables, capture_output=True, check=True
    )
    return time.perf_counter() - start, done.stdout


def flow_cost(source):
    flow, _ = python(source, "-m", "molscatter", "run", "recipe.toml", "--store", mkdtemp(dir="."))
    plain, _ = python(source, "-c", PLAIN, mkdtemp(dir="."))
    return flow - plain


def main(data, other):
    frames = read(data, "qm7")[7::40]
    ase.io.write("qm7.extxyz", frames)
    ase.io.write("40.extxyz", frames[:40])
    Path("recipe.toml").write_text('[add]\nfiles = "40.extxyz"\n[train]\nfolds = 0\n')
    sources = Path(__file__).resolve().parents[1], other
    for source in sources:
        python(source, "-m", "compileall", "-q", source / "molscatter")
    measures = {
        "a flow over its plain functions, s": flow_cost,
        "kymatio-qm7, ms a molecule": lambda source: float(python(source, "-c", FEATURES)[1]),
    }
    for name, measure in measures.items():
        rounds = [[measure(source) for source in sources] for _ in range(REPEATS)]
        ours, theirs = map(median, zip(*rounds, strict=True))
        print(f"{name}: {ours:.1f}, and the other version {theirs:.1f}", flush=True)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    folders = [Path(argument).resolve() for argument in sys.argv[1:]]
    with TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main(*folders)
