"""Write what the tests pin of a release: a store, its models' answers, and the keys of settings.

    python tests/releases/pin.py tests/releases/VERSION

Run it once for each release, with that release installed, and never rewrite its files. It uses
only the command line and the documented Python names. 0.1.0 is commit 3a08e28.
"""

import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import ase.io
import numpy as np
from ase.build import molecule
from ase.calculators.emt import EMT

from molscatter import load_model, open_dataset

DFT = "--target atomization_energy@pbe/sto-3g"
STEPS = [
    "generate --elements C,O --max-heavy 2 --count 7 --displaced 1",
    "label --xc pbe --basis sto-3g --forces --density",
    "label --xc hf --basis sto-3g",
    "add emt.extxyz",
]
MODELS = {
    "kernel": "--target atomization_energy@hf/sto-3g --model kernel",
    "ridge": f"{DFT} --model ridge --folds 0",
    "pls": "--target score --preset kymatio-qm7 --model pls --folds 0",
    "sparse": "--target score --preset kymatio-qm7 --model sparse --folds 0",
    "multilinear": "--target score --preset kymatio-qm7 --model multilinear --folds 0",
    "laplacian": f"{DFT} --preset coulomb --folds 0",
    "gap": "--target gap@pbe/sto-3g --preset order-1 --folds 0",
    "delta-dft": f"{DFT} --delta hf/sto-3g --preset order-1 --folds 0",
    "operator": "--target electron_density --folds 0",
    "promolecular": f"{DFT} --preset promolecular --folds 0",
    "learned": f"{DFT} --preset learned --folds 0",
    "scf": f"{DFT} --preset scf --folds 0",
    "neural": "--target energy --model neural --folds 0",
    "delta-imported": "--target score --delta rough --preset order-1 --folds 0",
}


def run(command, folder):
    print("molscatter", command, flush=True)
    arguments = [sys.executable, "-m", "molscatter", *shlex.split(command)]
    return subprocess.run(arguments, cwd=folder, check=True, stdout=subprocess.PIPE).stdout


def write_imported(path):
    """Displaced molecules with ASE's keys, and two properties without a unit."""
    frames = []
    for seed, name in enumerate(["H2O", "CH4", "H2CO", "CH3OH", "C2H4", "HCOOH"] * 2):
        atoms = molecule(name, calculator=EMT())
        atoms.rattle(0.03, seed)
        energy = atoms.get_potential_energy()
        atoms.info = {"name": f"{name}-{seed}", "rough": 2 * energy, "score": 2 * energy + seed / 9}
        frames.append(atoms)
    ase.io.write(path, frames)


def probes():
    return [molecule(name, info={"rough": 3.0}) for name in ("H2O2", "CH3OH")]


def answers(model):
    if not hasattr(model, "assess"):
        densities = model.predict(probes())
        return {"deformation": [float(np.abs(each.bonding).sum()) for each in densities]}
    found = model.assess(probes())
    return {"value": found.value.tolist(), "half_width": found.half_width.tolist()}


def contents(store):
    """A fingerprint of each variable: the sum of its numbers' sizes, or its texts."""
    found = {}
    for name, variable in open_dataset(store).variables.items():
        values = variable.values
        if values.dtype.kind in "fiu":
            found[name] = float(np.nansum(np.abs(values.astype(float))))
        elif variable.dims == ("molecule",):
            found[name] = values.tolist()
    return found


def main(out):
    with TemporaryDirectory(prefix="release-") as name:
        folder = Path(name)
        write_imported(folder / "emt.extxyz")
        for command in STEPS:
            run(command, folder)
        models = {}
        for model, options in MODELS.items():
            path = folder / json.loads(run(f"train {options} --json", folder))["path"]
            models[model] = {"path": str(path.relative_to(folder))} | answers(load_model(path))
        expected = {"models": models, "dataset": contents(folder / "store")}
        (out / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
        shutil.make_archive(out / "project", "zip", folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
