"""`neural` as a potential, with default settings and from scratch.

python -m benchmarks.potential DATA [ROW ...] [--with-organic] [--picoseconds 100]
"""

import argparse
import time
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.simulation import MEV_PER_KCAL, call_times, dynamics, force_errors, read
from molscatter import Calculator, UnfamiliarWarning, fit
from molscatter.chem.methods.contract import TOTAL_ENERGY, Request
from molscatter.chem.xtb import XTB
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.units import KCAL_PER_EV


def timed_fit(options, *arguments, **settings):
    start, cpu = time.monotonic(), time.process_time()
    model = fit(*arguments, from_scratch=not options.with_organic, smiles=False, **settings)
    minutes = (time.monotonic() - start) / 60, (time.process_time() - cpu) / 60
    print("  {} in {:.1f} minutes, {:.1f} of CPU".format(model.predictor.model, *minutes))
    return model


def forces(training, test, count, options, *, simulate=False):
    frames, tests = (
        read(options.data, f"forces/{training}", count),
        read(options.data, f"forces/{test}"),
    )
    model = timed_fit(options, frames, target="energy")
    errors = force_errors(model, tests)
    reference = [atoms.get_potential_energy() * KCAL_PER_EV for atoms in tests]
    found = model.assess(tests)
    misses = np.abs(found.value - reference)
    print(
        f"  forces: MAE {np.abs(errors).mean():.1f}, RMSE {np.sqrt(np.mean(errors**2)):.1f} meV/Å; "
        f"energies: MAE {misses.mean() * MEV_PER_KCAL:.1f} meV, "
        f"coverage {np.mean(misses <= found.half_width):.0%}"
    )
    if not simulate:
        return
    calculator, length = Calculator(model), options.picoseconds
    calls = {
        "Calculator": calculator.get_forces,
        "GFN2-xTB": lambda atoms: XTB().compute(Molecule.from_atoms(atoms), Request(forces=True)),
    }
    print(f"  a force call: {call_times(tests[0], calls)}")
    _, energies = dynamics(tests[0], calculator, length / 10, 500, thermostat=False)
    drift = 1000 * np.polyfit(np.linspace(0, 1, len(energies)), energies, 1)[0]
    print(f"  {length / 10:g} ps without a thermostat: the energy drifts by {drift:.2f} meV")
    is_intact, _ = dynamics(tests[0], calculator, length, 500)
    print(f"  {length:g} ps at 500 K: {'intact' if is_intact else 'broken'}")


def qm9(files, target, options):
    training = [atoms for name in files for atoms in read(options.data, name)]
    model = timed_fit(options, training, target=target, model="neural")
    test = read(options.data, "qm9_test_2k")
    found = model.assess(test)
    errors = np.abs(found.value - [atoms.info[target] for atoms in test])
    print(f"  MAE {errors.mean():.3f}, coverage {np.mean(errors <= found.half_width):.0%}")


def ions(options):
    """Vertical ionization energies by GFN2-xTB: 1000 molecules of QM9, and 200 others."""
    neutral = [Molecule.from_atoms(atoms) for atoms in read(options.data, "qm9_train_10k", 1200)]
    both = [replace(molecule, charge=charge) for molecule in neutral for charge in (0, 1)]
    energies = np.array([XTB().compute(each, Request()).values[TOTAL_ENERGY] for each in both])
    model = timed_fit(options, both[:2000], energies[:2000])
    gaps = np.diff(energies.reshape(-1, 2)).ravel()
    found = np.diff(model.assess(both[2000:]).value.reshape(-1, 2)).ravel()
    constant = np.abs(gaps[1000:] - np.median(gaps[:1000])).mean()
    print(f"  MAE {np.abs(found - gaps[1000:]).mean():.2f} kcal/mol; a constant has {constant:.2f}")


ASPIRIN = "rmd17_aspirin_train", "rmd17_aspirin_test"
ROWS = {
    "aspirin-50": partial(forces, *ASPIRIN, 50),
    "aspirin": partial(forces, *ASPIRIN, 1000, simulate=True),
    "ethanol": partial(forces, "rmd17_ethanol_train", "rmd17_ethanol_test", 1000),
    "acetylacetone": partial(forces, "acac_train_300K", "acac_test_600K", 500, simulate=True),
    "ions": ions,
    "qm9-10k": partial(qm9, ["qm9_train_10k"], "atomization_energy"),
    "qm9-dipole": partial(qm9, ["qm9_train_10k"], "dipole_moment"),
    "qm9-100k": partial(qm9, ["qm9_train_10k", "qm9_train_90k"], "atomization_energy"),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("rows", nargs="*", default=list(ROWS), help=", ".join(ROWS))
    parser.add_argument("--with-organic", action="store_true", help="start from the shipped model")
    parser.add_argument("--picoseconds", type=float, default=100, help="of dynamics")
    options = parser.parse_args()
    warnings.simplefilter("ignore", UnfamiliarWarning)
    for name in options.rows:
        print(name, flush=True)
        ROWS[name](options)


if __name__ == "__main__":
    main()
