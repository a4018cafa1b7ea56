"""Every feature through each interface, with its peak memory, and each peer in the same run.

    python benchmarks/speed.py DATA [SECTION ...]

DATA is as for accuracy.py. Each case is a process of its own. A command's time is that of the whole
process; Python's leaves out the imports and the reading of the input.
"""

import itertools
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import ase.io
import numpy as np
from ase import Atoms

from molscatter.chem.readers import read_molecules

HERE = Path(__file__).resolve().parent
COMMAND = str(Path(sys.executable).with_name("molscatter"))
PRELUDE = """
import sys, time
from pathlib import Path
from molscatter import *
from molscatter.chem.readers import read_molecules
from molscatter.steps import add, export, featurize, report, train
from molscatter.storage.store import Store
"""


def measure(title, *command):
    """Prints and returns the seconds: those on the last line of the output, if it starts with #."""
    start = time.perf_counter()
    process = subprocess.Popen(map(str, command), stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    output = process.stdout.read().decode()
    _, status, usage = os.wait4(process.pid, 0)
    seconds, last = time.perf_counter() - start, ["", *output.splitlines()][-1]
    seconds, _, remark = last[1:].partition(" ") if last.startswith("#") else (seconds, "", "")
    remark = f"FAILED: {last}" if status else remark
    print(f"{title:52}{float(seconds):9.3f} s{usage.ru_maxrss / 1e6:6.2f} GB  {remark}", flush=True)
    return float(seconds)


def python(title, code, setup="", remark="''"):
    timed = (
        f"start = time.perf_counter()\n{code}\nprint(f'#{{time.perf_counter() - start}}', {remark})"
    )
    return measure(f"Python   {title}", sys.executable, "-c", f"{PRELUDE}\n{setup}\n{timed}")


def command(title, *arguments):
    return measure(f"command  {title}", COMMAND, *arguments)


def reading(file):
    return f"molecules = list(read_molecules('{file}'))"


def write_inputs(data):
    """Nothing was tuned to the molecules that come from the second training file."""
    others = list(
        itertools.islice(read_molecules(data / "qm9_train_90k.extxyz.gz"), 20_000, 20_200)
    )
    frames = [molecule.to_atoms() for molecule in others]
    for atoms, molecule in zip(frames, others, strict=True):
        atoms.info["atomization_energy"] = molecule.properties["atomization_energy"]
    ase.io.write("1.extxyz", frames[:1])
    ase.io.write("100.extxyz", frames[:100])
    Path("10000.extxyz.gz").symlink_to(data / "qm9_train_10k.extxyz.gz")
    for size in (100, 1000):
        ase.io.write(f"{size}-atoms.xyz", cluster(frames, size))


def cluster(frames, size):
    """Molecules packed about as a liquid's are, each pushed in from a random side."""
    random, whole = np.random.default_rng(0), Atoms()
    for atoms in frames:
        if len(whole) >= size:
            break
        points, side = atoms.positions - atoms.positions.mean(0), random.normal(size=3)
        while len(whole) and np.linalg.norm(points[:, None] - whole.positions, axis=2).min() < 2.3:
            points = points + 0.3 * side / np.linalg.norm(side)
        whole += Atoms(atoms.numbers, points)
    return whole


def interfaces(data):
    for count in (1, 100, 10_000):
        file, model = f"{count}.extxyz{'.gz' * (count > 100)}", f"{count}.model"
        steps = {
            "add": (["add", file], f"add.add(store, ['{file}'])"),
            "featurize": (["featurize"], "featurize.featurize(store)"),
            "export": (["export", f"{count}.csv"], f"export.export(store, Path('{count}.csv'))"),
        }
        if count > 1:
            folds = 5 * (count == 100)
            steps["train"] = (
                ["train", "--folds", folds, "--out", model],
                f"train.train(store, folds={folds})",
            )
            steps["report"] = ["report"], "report.report(store)"
        plain = 0
        for name, (arguments, code) in steps.items():
            command(f"{name}, {count}", *arguments, "--store", f"command-{count}")
            seconds = python(f"{name}, {count}", code, f"store = Store('python-{count}')")
            plain += seconds * (name in ("add", "train", "report"))
        if count > 1:
            Path("recipe.toml").write_text(f'[add]\nfiles = "{file}"\n[train]\nfolds = {folds}\n')
            run = COMMAND, "run", "recipe.toml", "--store", f"flow-{count}"
            seconds = measure(f"flow     add, train and report, {count}", *run)
            print(
                f"the flow takes {seconds / plain - 1:+.1%} over the plain functions' {plain:.1f} s"
            )
    for file in ("1.extxyz", "100.extxyz", "10000.extxyz.gz", "100-atoms.xyz", "1000-atoms.xyz"):
        command(f"predict, {file}", "predict", model, file)
        setup = f"{reading(file)}\nmodel = load_model('{model}')"
        python(f"predict, {file}", "model.assess(molecules)", setup)
    test = data / "qm9_test_2k.extxyz.gz"
    error = "abs(found - [m.properties['atomization_energy'] for m in molecules]).mean()"
    setup = f"{reading(test)}\nmodel = load_model('{model}')"
    python("predict, QM9's 2000", "found = model.assess(molecules).value", setup, f"'MAE', {error}")


def startup(data):
    if not Path(model := "10000.model").exists():
        command("add, 100", "add", "100.extxyz")
        command("train, 100", "train", "--folds", 0, "--out", model := "small.model")
    for _ in range(3):
        command("--help", "--help")
        bare = measure("peer     import torch", sys.executable, "-c", "import torch")
        print(
            f"ratio {command(f'predict with {model}, 1', 'predict', model, '1.extxyz') / bare:.2f}"
        )


def presets(data):
    for preset in ("readout", "kymatio-qm7", "elements", "order-1", "fourier", "coulomb", "soap"):
        for file in ("1.extxyz", "100.extxyz", "100-atoms.xyz", "1000-atoms.xyz"):
            setup = f"{reading(file)}\nfeatures = Scattering('{preset}').fit(molecules).transform"
            if file.startswith("1000") and preset not in ("readout", "soap"):
                continue  # past their limits
            if not (file.startswith("100-") and preset == "coulomb"):
                python(f"{preset}, {file}", "features(molecules)", f"{setup}\nfeatures(molecules)")


def soap(data):
    setup = f"""{reading(data / "qm9_test_2k.extxyz.gz")}
from dscribe.descriptors import SOAP
atoms, ours = [m.to_atoms() for m in molecules], Scattering().fit(molecules)
theirs = SOAP(5.0, 5, 3, 0.3, species=sorted(ours.elements_))"""
    cases = {
        "read-outs": ("ours.transform(atoms)", "len(ours.labels()['l']) // len(ours.elements_)")
    }
    for jobs in (1, len(os.sched_getaffinity(0))):
        cases[f"DScribe, n_jobs={jobs}"] = (
            f"theirs.create(atoms, n_jobs={jobs})",
            "theirs.get_number_of_features()",
        )
    ours, *theirs = (
        python(f"{title}, 2000", code, f"{setup}\n{code}", f"{width}, 'invariants of each atom'")
        for title, (code, width) in cases.items()
    )
    print(f"the read-outs are {min(theirs) / ours:.1f}x as fast as DScribe at its best")


def fchl19(data):
    setup = f"""sys.path.insert(0, '{HERE}')
from fchl19 import fchl19
sets = [list(read_molecules(f'{data}/qm9_{{n}}.extxyz.gz')) for n in ('train_10k', 'test_2k')]"""
    python("FCHL19, 10,000 and 2000", "found = fchl19('atomization_energy', *sets)", setup, "found")


def script(name, *arguments):
    return lambda data: subprocess.run(
        [sys.executable, HERE / name, *(a.format(data) for a in arguments)]
    )


SECTIONS = {
    "interfaces": interfaces,
    "startup": startup,
    "presets": presets,
    "soap": soap,
    "fchl19": fchl19,
    "kymatio": script("scattering.py", "{}/qm7.extxyz.gz"),
    "volumes": script("volumes.py"),
    "dft": script("dft_speed.py", "{}"),
    "generation": script("generation.py", "{}/qm7.extxyz.gz"),
}


if __name__ == "__main__":
    data, *chosen = Path(sys.argv[1]).resolve(), *sys.argv[2:]
    with TemporaryDirectory() as folder:
        os.chdir(folder)
        write_inputs(data)
        for name in chosen or SECTIONS:
            print(f"\n{name}", flush=True)
            SECTIONS[name](data)
