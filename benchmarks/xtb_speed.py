"""What labelling with xTB costs beyond tblite's own time: python benchmarks/xtb_speed.py FILE"""

import os
import sys
import tempfile
import time
from pathlib import Path

from molscatter.chem.methods.contract import Request
from molscatter.chem.xtb import XTB
from molscatter.steps.add import add
from molscatter.steps.label import label
from molscatter.storage.store import Store

SAMPLE = 500


def cpu_seconds() -> float:
    """Of this process and of its workers that have ended."""
    return sum(os.times()[:4])


with tempfile.TemporaryDirectory() as folder:
    store = Store(Path(folder) / "store")
    add(store, [sys.argv[1]])
    sample = list(store.molecules(store.ids()[:: max(len(store) // SAMPLE, 1)]))
    start = cpu_seconds()
    for molecule in sample:
        XTB().compute(molecule, Request(forces=True))
    alone = (cpu_seconds() - start) / len(sample)

    start, wall = cpu_seconds(), time.monotonic()
    done = label(store, XTB(), forces=True)
    each = (cpu_seconds() - start) / len(store)
    print(done.summary(XTB()), f"in {time.monotonic() - wall:.1f} s")
    print(f"CPU time a molecule: {1e3 * each:.2f} ms stored, {1e3 * alone:.2f} ms computed alone")
