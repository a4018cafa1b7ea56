"""Commands in processes of their own, forked from one that has imported what they need.

A fresh interpreter would spend most of each test on those imports.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

PATIENCE = 600  # seconds; only a hang gets near it

processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(
    ["molscatter.steps.train", "molscatter.steps.report", "ase.io", "pyscf.dft", "torch._dynamo"]
)


def run_command(arguments, folder, environment=os.environ, prepare=None):
    """As `subprocess.run` of `molscatter`. The process calls `prepare` first."""
    arguments = ["molscatter", *map(str, arguments)]
    with tempfile.TemporaryDirectory() as scratch:
        outputs = Path(scratch, "stdout"), Path(scratch, "stderr")
        given = arguments, folder, dict(environment), outputs, prepare
        process = processes.Process(target=_main, args=given)
        process.start()
        try:
            process.join(PATIENCE)
            assert not process.is_alive(), f"{arguments} hangs"
        finally:
            process.kill()
        return subprocess.CompletedProcess(
            arguments, process.exitcode, *map(Path.read_text, outputs)
        )


def _main(arguments, folder, environment, outputs, prepare):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None  # it is read from the environment once
    for descriptor, path in enumerate(outputs, start=1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    sys.argv = arguments
    if prepare:
        prepare()
    from molscatter.cli import main

    main()
