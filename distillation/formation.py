"""Fit the numbers that turn the shipped model's enthalpies into heats of formation.

python -m distillation.formation DATA

Run it after every change of the model, since the numbers serve no other. Each molecule is built
from its SMILES, and the errors that are printed come from ten-fold cross-validation.
"""

import argparse
import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from ase.data import atomic_numbers

from molscatter.chem.readers import Record, read_molecules, read_records
from molscatter.models.arrays import Floats
from molscatter.models.model import Model
from molscatter.models.relaxing import model_with_forces
from molscatter.models.thermo.formation import (
    CLOSED_SHELL,
    OTHER,
    SHIPPED,
    Formation,
    family_of,
    fingerprint,
)
from molscatter.models.thermo.ideal_gas import STANDARD
from molscatter.models.thermo.oxygen import is_oxygen
from molscatter.models.thermo.species import Species, check_species, species_of
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.units import BOLTZMANN
from molscatter.steps.relax import streamed

MEASURED = "transfer/heats_of_formation.extxyz.gz"
FOLDS = 10
COVERAGE = 0.9
# In kcal/mol: each free atom's heat of formation at 298.15 K (CODATA), and how far spin-orbit
# coupling, which the model's level of theory lacks, lowers its ground state.
ATOMS = {
    "H": (52.10, 0.0),
    "B": (135.0, 0.03),
    "C": (171.29, 0.08),
    "N": (112.97, 0.0),
    "O": (59.56, 0.22),
    "F": (18.97, 0.39),
    "Si": (107.6, 0.43),
    "P": (75.65, 0.0),
    "S": (66.25, 0.56),
    "Cl": (28.99, 0.84),
    "Br": (26.74, 3.51),
    "I": (25.52, 7.25),
}
PULL = 0.1  # of an offset towards its free atom's, as a share of one molecule's


class Sample(NamedTuple):
    species: Species
    measured: float
    enthalpy: float
    """The model's, at 298.15 K."""
    family: str


def samples_of(model: Model, measured: Sequence[Molecule]) -> list[Sample]:
    """Those that the model can answer. The others are counted on stdout."""
    records = map(_with_spin, read_records((), [given.smiles for given in measured]), measured)
    results = streamed(records, partial(check_species, model), partial(species_of, model))
    samples, refused = [], {CLOSED_SHELL: [], OTHER: []}
    for given, (_, species) in zip(measured, results, strict=True):
        if not isinstance(species, Species):
            refused[family_of(given)].append(given.smiles)
        elif not is_oxygen(given):
            heat = given.properties["hf298_kcal"]
            samples.append(Sample(species, heat, species.thermal().enthalpy, family_of(given)))
    print(f"no answer for {len(refused[OTHER])} {OTHER}")
    print(f"no answer for {len(refused[CLOSED_SHELL])} {CLOSED_SHELL}", *refused[CLOSED_SHELL])
    return samples


def _with_spin(record: Record, given: Molecule) -> Record:
    built = record.molecule and replace(record.molecule, multiplicity=given.multiplicity)
    return replace(record, molecule=built)


def fitted(samples: Sequence[Sample], model: str) -> Formation:
    """The offsets fit the neutral closed shells, and each family's errors set its intervals."""
    closed = [sample for sample in samples if sample.family == CLOSED_SHELL]
    elements = [atomic_numbers[symbol] for symbol in ATOMS]
    counts = np.array(
        [(s.species.minimum.molecule.numbers[:, None] == elements).sum(0) for s in closed]
    )
    # The model counts from atoms at rest, and a heat of formation from atoms as a gas.
    free = np.sum(list(ATOMS.values()), axis=1) - 2.5 * BOLTZMANN * STANDARD.temperature
    gaps = np.array([sample.measured - sample.enthalpy for sample in closed]) - counts @ free
    formation = Formation(
        model=model,
        offsets=dict(zip(ATOMS, (free + _robust_fit(counts, gaps)).round(4).tolist(), strict=True)),
        unfitted=[symbol for symbol, seen in zip(ATOMS, counts.any(0), strict=True) if not seen],
        widths={},
        typical_width=float(np.median([s.species.minimum.answer.half_width for s in closed])),
    )
    scores = {CLOSED_SHELL: [], OTHER: []}
    for species, measured, enthalpy, family in samples:
        error = enthalpy + formation.offset(species.minimum.molecule) - measured
        scores[family].append(abs(error) / formation.spread(species))
    return replace(formation, widths={name: _quantile(own) for name, own in scores.items()})


def _robust_fit(counts: Floats, gaps: Floats) -> Floats:
    """Huber's, so that a few molecules that the model gets wrong move no offset."""
    weights = np.ones(len(gaps))
    for _ in range(50):
        weighted = counts.T * weights
        shifts = np.linalg.solve(weighted @ counts + PULL * np.eye(len(weighted)), weighted @ gaps)
        weights = 1 / np.abs(counts @ shifts - gaps).clip(1)
    return shifts


def _quantile(scores: Sequence[float]) -> float:
    """The conformal one, which is infinite for too few."""
    rank = int(np.ceil(COVERAGE * (len(scores) + 1)))
    return float([*sorted(scores), np.inf][rank - 1])


def cross_validated(samples: Sequence[Sample]) -> tuple[Floats, Floats]:
    """Each sample's error and half-width, by numbers that were fitted without it."""
    folds = np.random.default_rng(0).permutation(len(samples)) % FOLDS
    errors, half_widths = np.empty((2, len(samples)))
    for fold in range(FOLDS):
        formation = fitted([samples[row] for row in np.flatnonzero(folds != fold)], "")
        for row in np.flatnonzero(folds == fold):
            value, half_widths[row], _ = formation.heat(samples[row].species)
            errors[row] = abs(value - samples[row].measured)
    return errors, half_widths


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data")
    data = parser.parse_args().data
    model = model_with_forces("organic")
    samples = samples_of(model, list(read_molecules(data / MEASURED)))
    errors, half_widths = cross_validated(samples)
    for family in (CLOSED_SHELL, OTHER):
        if rows := [row for row, sample in enumerate(samples) if sample.family == family]:
            print(
                f"{len(rows)} {family}: MAE {errors[rows].mean():.2f} kcal/mol, "
                f"median {np.median(errors[rows]):.2f}; "
                f"intervals of ±{np.median(half_widths[rows]):.1f} (median) "
                f"cover {np.mean(errors[rows] <= half_widths[rows]):.1%}"
            )
    SHIPPED.write_text(json.dumps(asdict(fitted(samples, fingerprint(model))), indent=2) + "\n")
    print(f"wrote {SHIPPED}")


if __name__ == "__main__":
    main()
