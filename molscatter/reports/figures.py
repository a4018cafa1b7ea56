"""The report's numbers, as JSON holds them. Every error is on held-out molecules."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from ase.data import chemical_symbols
from numpy.typing import NDArray

from molscatter.models.validation.evaluation import Evaluation
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.units import KCAL_PER_EV
from molscatter.reports.drawings import charged_formula

# Chosen by eye, to fit the page.
WORST = 12
SIZE_BINS = 24
SHARES = 12
CALIBRATION_BINS = 10

CALIBRATION_GROUP = 30  # molecules at least, so that three lie above the 90th percentile
MAX_NAME = 300  # characters
CHEMICAL_ACCURACY = {"kcal/mol": 1.0, "eV": 1 / KCAL_PER_EV}

type Figures = dict[str, Any]
"""Part of the report's JSON. The manual lists the keys."""


@dataclass(frozen=True)
class Contents:
    """What the tested molecules are made of."""

    sizes: NDArray[np.intp]
    """Atoms in each molecule."""
    holders: dict[int, list[int]]
    """By atomic number, the rows of the molecules that hold the element."""

    @classmethod
    def of(cls, molecules: Iterable[Molecule]) -> "Contents":
        sizes: list[int] = []
        holders: dict[int, list[int]] = {}
        for row, molecule in enumerate(molecules):
            sizes.append(len(molecule.numbers))
            for number in set(molecule.numbers.tolist()):
                holders.setdefault(number, []).append(row)
        return cls(np.array(sizes), dict(sorted(holders.items())))


def worst_rows(evaluation: Evaluation, count: int = WORST) -> NDArray[np.intp]:
    """The rows with the largest absolute errors, the largest first."""
    return np.argsort(-np.abs(evaluation.errors), kind="stable")[:count]


def held_out_figures(
    evaluation: Evaluation, *, contents: Contents, worst: Sequence[Molecule], unit: str
) -> Figures:
    """The scores, and the data of each plot.

    Args:
        evaluation: The predictions.
        contents: Of its molecules, in its order.
        worst: Its molecules at `worst_rows`.
        unit: Of its values.
    """
    errors = np.abs(evaluation.errors)
    baseline = np.abs(evaluation.baseline - evaluation.reference)
    accuracy = CHEMICAL_ACCURACY.get(unit)

    def group(rows: NDArray[np.bool_] | list[int]) -> Figures:
        return {
            "n": len(errors[rows]),
            "mae": float(errors[rows].mean()),
            "baseline_mae": float(baseline[rows].mean()),
        }

    sizes = contents.sizes
    bins = (sizes - sizes.min()) // (np.ptp(sizes) // SIZE_BINS + 1)
    shares = np.arange(1, 101) / 100
    quantiles = zip(shares, np.quantile(errors, shares), np.quantile(baseline, shares), strict=True)
    return {
        "n": len(errors),
        **vars(evaluation.scores()),
        "bias": float(evaluation.errors.mean()),
        "chemical_accuracy": accuracy,
        "within_chemical_accuracy": float(np.mean(errors <= accuracy)) if accuracy else None,
        "atoms": [int(sizes.min()), int(sizes.max())],
        "reference_range": [float(evaluation.reference.min()), float(evaluation.reference.max())],
        "distribution": [
            {"share": float(share), "error": float(error), "baseline": float(plain)}
            for share, error, plain in quantiles
        ],
        "by_size": [
            {"atoms": float(sizes[bins == index].mean())} | group(bins == index)
            for index in np.unique(bins)
        ],
        "by_element": [
            {"element": chemical_symbols[number]} | group(rows)
            for number, rows in contents.holders.items()
        ],
        "learning_curve": [{"n": int(n), "mae": float(e)} for n, e in evaluation.learning_curve],
        "terms_curve": [{"terms": int(n), "mae": float(e)} for n, e in evaluation.terms_curve],
        "importance": {axis: _largest(part) for axis, part in evaluation.importance.items()},
        "unbounded": int(np.isinf(evaluation.half_width).sum()),
        "calibration": _calibration(errors, evaluation.half_width),
        "worst": [
            {
                "name": molecule.name[:MAX_NAME],
                "formula": charged_formula(molecule),
                "reference": float(evaluation.reference[row]),
                "predicted": float(evaluation.predicted[row]),
                "error": float(evaluation.errors[row]),
                "half_width": float(evaluation.half_width[row]),
            }
            for row, molecule in zip(worst_rows(evaluation), worst, strict=True)
        ],
    }


def _largest(shares: dict[str, float]) -> dict[str, float]:
    """A short list keeps its order. A long one is ranked, and its tail is summed."""
    if len(shares) <= SHARES + 1:
        return shares
    ranked = sorted(shares.items(), key=lambda item: -item[1])
    rest = [share for _, share in ranked[SHARES:]]
    return dict(ranked[:SHARES]) | {f"{len(rest)} others": sum(rest)}


def _calibration(errors: NDArray[np.float64], half_widths: NDArray[np.float64]) -> list[Figures]:
    """Molecules grouped by their interval's width, each group with the width that it needed."""
    order = np.argsort(half_widths, kind="stable")
    order = order[np.isfinite(half_widths[order])]
    groups = np.array_split(order, np.clip(len(order) // CALIBRATION_GROUP, 1, CALIBRATION_BINS))
    return [
        {
            "n": len(rows),
            "half_width": float(half_widths[rows].mean()),
            "error_90": float(np.quantile(errors[rows], 0.9)),
            "coverage": float(np.mean(errors[rows] <= half_widths[rows])),
        }
        for rows in groups
        if len(rows)
    ]
