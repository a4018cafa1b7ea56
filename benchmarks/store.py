"""The store with a million molecules, and after a thousand small writes.

python benchmarks/store.py qm9_train_10k.extxyz.gz [--molecules 1000000]
"""

import argparse
import subprocess
import sys
import time
from dataclasses import replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from molscatter import open_dataset
from molscatter.chem.readers import read_molecules
from molscatter.steps.export import export
from molscatter.steps.status import status
from molscatter.storage.store import Store

# A child starts out with its parent's peak memory, so a small process stands between them.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(f"CPU {usage.ru_utime + usage.ru_stime:.2f} s, peak memory {usage.ru_maxrss / 1024:.0f} MiB")
"""

# The real step without its hours of arithmetic, whose memory is that of one batch.
FEATURIZE = """
import sys, numpy
from molscatter.steps import featurize as step
step.compute_features = lambda descriptor, batch: numpy.ones((len(batch), 300))
step.featurize(step.Store(sys.argv[1]), "kymatio-qm7")
"""


def shifted(templates, start, count):
    """Distinct molecules: the templates over and over, each round moved a little further."""
    for number in range(start, start + count):
        lap, index = divmod(number, len(templates))
        yield replace(templates[index], positions=templates[index].positions + 1e-3 * lap)


def command(store, *arguments):
    measure(arguments[0], "-m", "molscatter", *arguments, "--store", store.path)


def measure(title, *arguments):
    line = [sys.executable, *map(str, arguments)]
    start = time.perf_counter()
    usage = subprocess.check_output([sys.executable, "-c", MEASURE, *line], text=True).strip()
    print(f"  {title}: {time.perf_counter() - start:.2f} s ({usage})", flush=True)


def fastest(function, repeats=10):
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        seconds.append(time.perf_counter() - start)
    return f"{1e3 * np.min(seconds):.0f} ms"


def describe(title, path):
    print(
        f"  {title}: {len(list(path.glob('segments/*')))} segments, "
        f"open_dataset {fastest(lambda: open_dataset(path))}, "
        f"status {fastest(lambda: status(Store(path)))}, "
        f"reading all {fastest(lambda: open_dataset(path).load())}"
    )


def small_writes(folder, templates):
    print("1000 molecules")
    once, often = Store(folder / "once"), Store(folder / "often")
    once.add(shifted(templates, 0, 1000))
    describe("in one write", once.path)
    start = time.perf_counter()
    for molecule in shifted(templates, 0, 1000):
        often.add([molecule])
    describe(f"in 1000 writes of {time.perf_counter() - start:.0f} ms each", often.path)


def large(folder, templates, count):
    store, extra = Store(folder / "large"), Store(folder / "extra")
    start = time.perf_counter()
    store.add(shifted(templates, 0, count))
    size = sum(path.stat().st_size for path in store.path.rglob("*")) / 2**20
    print(f"{len(store)} molecules: stored in {time.perf_counter() - start:.0f} s, {size:.0f} MiB")
    extra.add(shifted(templates, count, 100))
    export(extra, folder / "extra.extxyz")
    command(store, "status")
    command(store, "add", folder / "extra.extxyz")
    command(store, "verify")
    print(f"  open_dataset: {fastest(lambda: open_dataset(store.path))}")
    measure("featurize, with ones for features", "-c", FEATURIZE, store.path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--molecules", type=int, default=1_000_000)
    options = parser.parse_args()
    templates = list(islice(read_molecules(options.data), 2000))
    with TemporaryDirectory() as scratch:
        large(Path(scratch), templates, options.molecules)
        small_writes(Path(scratch), templates)
