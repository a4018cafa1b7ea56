"""Interrupts the real commands at random moments, and compares the outcome with an unbroken run.

python -m benchmarks.interruptions [--count 50] [--kind kill|ctrl-c|full-disk]
"""

import argparse
import os
import random
import resource
import signal
import sys
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from molscatter import open_dataset
from molscatter.output.progress import console
from molscatter.storage.store import Store
from molscatter.storage.upkeep import find_damage
from tests.commands import Command

KINDS = ("kill", "ctrl-c", "full-disk")
COMMANDS = (
    "add first.xyz",
    "add second.xyz",
    "label --xc pbe --basis sto-3g --workers 2",
    "featurize --preset kymatio-qm7",
    "train --preset kymatio-qm7 --model ridge --folds 0 --from-scratch --no-smiles",
    "compact",
)


def write_inputs(folder, count):
    frames = [f"2\nname=m{n} n={n}\nH 0 0 0\nH 0 0 {0.6 + 0.3 * n / count}\n" for n in range(count)]
    (folder / "first.xyz").write_text("".join(frames[::2]))
    (folder / "second.xyz").write_text("".join(frames[1::2]))


def run(folder, store, command, kind=None, moment=None):
    """Returns the exit status, and the seconds that passed from the command's first write on.

    The interruption comes `moment` seconds after that write, since imports take longer than the
    work. On a full disk `moment` is the most bytes that a file may have.
    """

    def stamp():
        return [path.stat().st_mtime_ns for path in store.path.glob("segments")]

    before, most_bytes = stamp(), int(moment) if kind == "full-disk" else None
    line = [*command.split(), "--store", store.path]
    started = Command(line, folder, prepare=partial(prepare, most_bytes))
    process = started.process
    while process.is_alive() and stamp() == before:
        time.sleep(0.002)
    start, family = time.monotonic(), []
    if kind in ("kill", "ctrl-c"):
        time.sleep(moment)
        with suppress(psutil.NoSuchProcess, ProcessLookupError):
            family = psutil.Process(process.pid).children(recursive=True)
            if kind == "kill":
                process.kill()  # it alone: its workers have to notice by themselves
            else:
                os.killpg(process.pid, signal.SIGINT)  # as a terminal does
    done = started.finished()
    seconds = time.monotonic() - start
    assert "Traceback" not in done.stderr, done.stderr
    assert kind or done.returncode == 0, done.stderr
    deadline = time.monotonic() + 30
    while any(map(is_alive, family)):
        assert time.monotonic() < deadline, f"{command} left a process behind"
        time.sleep(0.05)
    return done.returncode, seconds


def prepare(most_bytes):
    os.setsid()
    if most_bytes is not None:
        sys.dont_write_bytecode = True
        resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def assert_same(store, unbroken):
    found, expected = open_dataset(store.path), open_dataset(unbroken.path)
    assert set(found.variables) == set(expected.variables)
    assert found.sizes == expected.sizes
    for name, variable in expected.variables.items():
        if variable.dtype.kind == "f" and name != "dft_seconds":
            np.testing.assert_allclose(found[name], variable, rtol=1e-5, atol=1e-6, err_msg=name)
    assert found.id.equals(expected.id)


def stress(folder, count, kinds=KINDS, molecules=30, seed=0):
    """Runs the pipeline on new stores until `count` interruptions. Returns them by command."""
    write_inputs(folder, molecules)
    unbroken, chance, interrupted = Store(folder / "unbroken"), random.Random(seed), Counter()
    seconds = {command: run(folder, unbroken, command)[1] for command in COMMANDS}
    while interrupted.total() < count:
        store = Store(folder / f"store-{chance.getrandbits(32)}")
        for command in COMMANDS:
            for _ in range(1 + count // 25):
                kind, labelled = chance.choice(kinds), store.labelled()
                span = 2500 if kind == "full-disk" else seconds[command]
                if run(folder, store, command, kind, span * chance.random() ** 2)[0] == 0:
                    break
                interrupted[command.split()[0]] += 1
                assert not find_damage(store)
                assert np.isin(labelled, Store(store.path).labelled()).all()
            run(folder, store, command)
        assert_same(store, unbroken)
    return interrupted


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=50)
    parser.add_argument("--kind", choices=KINDS, default="kill")
    options = parser.parse_args()
    console.quiet = True
    with TemporaryDirectory() as scratch:
        interrupted = stress(Path(scratch), options.count, [options.kind])
    print(
        f"{interrupted.total()} of {options.kind} {dict(interrupted)}: nothing lost, no worker left"
    )
