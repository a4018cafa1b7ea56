"""What a few wrong labels cost each regressor, and whether it names them.

python -m benchmarks.wrong_labels FILE [--model kernel] [--count 400] [--repeats 3]
"""

import argparse

import ase.io
import numpy as np

from molscatter.features.engine import compute_features
from molscatter.features.readouts import Readouts
from molscatter.models.composition import Composition
from molscatter.models.training.fitting import fit_regressor

TESTED = 500
FAULTS = {
    "none": lambda values: values[:0],
    "one is 0": lambda values: 0 * values[:1],
    "one sign, ±100, ±50, ±30": lambda values: (
        values[:7] * [-1, 1, 1, 1, 1, 1, 1] + [0, 100, -100, 50, -50, 30, -30]
    ),
}


def measure(model, training, values, test):
    """The MAE on the test molecules, and the rows that were named."""
    composition = Composition.of(training)
    test = [atoms for atoms in test if set(atoms.numbers) <= set(composition.elements)]
    readouts = Readouts(composition.elements)
    fit = fit_regressor(
        model,
        readouts,
        training,
        values,
        groups=np.arange(len(values)),
        baseline=composition.columns(training),
    )
    predictor = fit.predictor
    inputs = compute_features(readouts, test) if predictor.kind.takes_features else test
    predicted = predictor.of_inputs(inputs) + composition.columns(test) @ predictor.baseline_weights
    return np.abs(predicted - energies(test)).mean(), [suspect.row for suspect in fit.suspects]


def energies(molecules):
    return np.array([atoms.info["atomization_energy"] for atoms in molecules])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--model", default="kernel")
    parser.add_argument("--count", type=int, default=400)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    molecules = ase.io.read(options.file, ":")
    for seed in range(options.repeats):
        shuffled = [
            molecules[row] for row in np.random.default_rng(seed).permutation(len(molecules))
        ]
        training, test = shuffled[: options.count], shuffled[-TESTED:]
        for name, spoil in FAULTS.items():
            values = energies(training)
            wrong = spoil(values)
            values[: len(wrong)] = wrong
            error, named = measure(options.model, training, values, test)
            found = [row for row in named if row < len(wrong)]
            print(
                f"seed {seed}, {name}: MAE {error:.2f}; named rows {found} of the first "
                f"{len(wrong)}, and {len(named) - len(found)} others",
                flush=True,
            )


if __name__ == "__main__":
    main()
