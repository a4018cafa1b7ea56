"""The CPU time of each command, beside that of another version.

    python benchmarks/commands.py DATA OTHER

DATA is as for accuracy.py. OTHER is a checkout of the other version, which runs with this
environment's libraries. Each version has its own stores and models, and the two take turns.
"""

import gzip
import io
import os
import shlex
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import ase.io

from molscatter.chem.perception import smiles_of
from molscatter.chem.readers import read_molecules

REPEAT_UNDER = 5  # seconds; a quicker command that leaves the store as it was gets three runs
READ_ONLY = ("--help", "status", "verify", "predict")
COMMANDS = [
    "--help",
    "add 100.extxyz --store small",
    "add 10000.extxyz --store large",
    "add 2000.extxyz --store medium",
    "add 2000.extxyz --store plain",
    "add 300.smi --store drawn",
    "status --store large",
    "verify --store large",
    "export 10000.csv --store large",
    "export copy.extxyz --store large",
    "featurize --store large",
    "featurize --preset kymatio-qm7 --store small",
    "generate --count 1000 --store generated",
    "add 1.extxyz --store tiny",
    "label --store tiny",
    "train --store small --no-smiles",
    "report --store small",
    "train --store plain --folds 0 --no-smiles",
    "train --store medium --folds 0 --out 2000.model",
    "predict 2000.model 1.extxyz",
    "predict 2000.model 2000.extxyz",
    "predict 2000.model 300.smi",
    "run recipe.toml --store flow",
]


def write_inputs(data, folder):
    with gzip.open(data / "qm9_train_10k.extxyz.gz", "rt") as file:
        frames = ase.io.read(io.StringIO(file.read()), ":", format="extxyz")
    for count in (1, 100, 2000, 10_000):
        ase.io.write(folder / f"{count}.extxyz", frames[:count])
    molecules = list(read_molecules(folder / "2000.extxyz"))[:300]
    (folder / "300.smi").write_text("\n".join(filter(None, map(smiles_of, molecules))))
    (folder / "recipe.toml").write_text('[add]\nfiles = "100.extxyz"\n')


def cost(command, source, folder):
    """CPU seconds, with the workers that it waits for."""
    if "--no-smiles" not in (source / "molscatter/cli/train.py").read_text():
        command = command.replace("--no-smiles", "")  # 0.1.0 has no model for SMILES
    process = subprocess.Popen(
        [sys.executable, "-m", "molscatter", *shlex.split(command)],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(source)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    )
    errors = process.stderr.read().decode()
    _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 3):  # 3: some records were refused
        sys.exit(f"{command} failed in {source}:\n{errors}")
    return usage.ru_utime + usage.ru_stime


def least_cost(command, source, folder):
    first = cost(command, source, folder)
    if first > REPEAT_UNDER or not command.startswith(READ_ONLY):
        return first
    return min(first, cost(command, source, folder), cost(command, source, folder))


def main(data, other):
    sources = Path(__file__).resolve().parents[1], other
    with TemporaryDirectory() as ours, TemporaryDirectory() as theirs:
        for source, folder in zip(sources, (ours, theirs), strict=True):
            subprocess.run([sys.executable, "-m", "compileall", "-q", source / "molscatter"])
            write_inputs(data, Path(folder))
        print("| command | this version | the other |\n|---|--:|--:|")
        for command in COMMANDS:
            costs = map(least_cost, [command] * 2, sources, (ours, theirs))
            cells = " | ".join(f"{seconds:.2f} s" for seconds in costs)
            print(f"| `{command}` | {cells} |", flush=True)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
