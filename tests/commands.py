"""Commands in processes of their own, forked from one that has imported what they need.

A fresh interpreter would spend most of each test on those imports.
"""

import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

PATIENCE = 600  # seconds; only a hang gets near it

processes = multiprocessing.get_context("forkserver")
LIBRARIES = ["ase.io", "pyscf.dft", "torch._dynamo", "xarray"]
processes.set_forkserver_preload(["molscatter.steps.train", "molscatter.steps.report", *LIBRARIES])


class Command:
    """`molscatter`, under way. Its `process` calls `prepare` first."""

    def __init__(self, arguments, folder, environment=os.environ, prepare=None):
        self.arguments = ["molscatter", *map(str, arguments)]
        ours, theirs = zip(*(processes.Pipe(duplex=False) for _ in range(2)), strict=True)
        given = self.arguments, folder, dict(environment), theirs, prepare
        self.process = processes.Process(target=_main, args=given)
        self.process.start()
        for pipe in theirs:
            pipe.close()
        readers = ThreadPoolExecutor(2)
        self._outputs = readers.map(_text_of, ours, timeout=PATIENCE)
        readers.shutdown(wait=False)

    def finished(self):
        """As `subprocess.run`."""
        try:
            outputs = list(self._outputs)
            self.process.join(PATIENCE)
            assert not self.process.is_alive(), f"{self.arguments} hangs"
        finally:
            self.process.kill()
        return subprocess.CompletedProcess(self.arguments, self.process.exitcode, *outputs)


def _text_of(pipe):
    with pipe, open(pipe.fileno(), encoding="utf-8", closefd=False) as file:
        return file.read()


def _main(arguments, folder, environment, outputs, prepare):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None  # it is read from the environment once
    for descriptor, pipe in enumerate(outputs, start=1):
        os.dup2(pipe.fileno(), descriptor)
        pipe.close()
    # The inherited streams remember that they were files.
    sys.stdout, sys.stderr = (os.fdopen(each, "w", buffering=1, closefd=False) for each in (1, 2))
    sys.argv = arguments
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores Ctrl-C
    if prepare:
        prepare()
    from molscatter.cli import main

    try:
        main()
    finally:  # a late Ctrl-C would land in `multiprocessing`, which is no part of the command
        signal.signal(signal.SIGINT, signal.SIG_IGN)
