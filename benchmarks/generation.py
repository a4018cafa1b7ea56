"""The generator's reach over QM7's small molecules, and its speed.

python benchmarks/generation.py qm7.extxyz.gz
"""

import os
import sys
import tempfile
import time

import ase.io
import numpy as np

from molscatter.chem.generation.space import Space
from molscatter.molecules.bonds import graph_keys
from molscatter.steps.generate import generate
from molscatter.storage.store import Store

small = [atoms for atoms in ase.io.iread(sys.argv[1]) if np.sum(atoms.numbers > 1) <= 5]
with tempfile.TemporaryDirectory() as folder:
    store = Store(folder)
    print(generate(store, Space(("C", "N", "O", "S"), max_heavy=5), 100_000))
    reached = np.isin(graph_keys(small), graph_keys(list(store.molecules())))
    print(f"reached {reached.sum()} of QM7's {len(small)} molecules with up to 5 heavy atoms")

with tempfile.TemporaryDirectory() as folder:
    store, wall, cpu = Store(folder), time.perf_counter(), sum(os.times()[:4])
    generate(store, Space(max_heavy=9), 10_000)
    wall, cpu = time.perf_counter() - wall, sum(os.times()[:4]) - cpu
    distinct = len(set(graph_keys(list(store.molecules()))))
    print(f"{distinct} distinct molecules of up to 9 heavy atoms: {wall:.0f} s, {cpu:.0f} s of CPU")
