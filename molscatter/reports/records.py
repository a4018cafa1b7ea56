"""What a report shows. The names of the fields are the keys of its JSON.

Values and errors are in the target's unit. Times are ISO 8601, in UTC.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, kw_only=True)
class RunSummary:
    key: str
    number: int
    """Among the target's runs, from 1."""
    time: str
    current: bool
    model: str
    preset: str
    delta: str | None
    trained_on: int
    n: int
    """The molecules that it was tested on."""
    mae: float | None
    baseline_mae: float | None
    smiles_mae: float | None
    force_mae: float | None
    """Of the force components, per Å."""
    started_from: str | None
    """A potential, such as `organic`."""
    scratch_mae: float | None
    """The error without that potential."""
    suspects: int
    folds: int
    split: str
    """The test sets, in words."""
    versions: dict[str, str]


@dataclass(frozen=True, kw_only=True)
class SourceSummary:
    name: str
    settings: dict[str, Any]
    """The label method's. Empty if the values were imported."""
    files: list[str]


@dataclass(frozen=True, kw_only=True)
class DataSet:
    """The store as it is now."""

    molecules: int
    with_target: int
    failed: int
    geometries: dict[str, int]
    """By origin, the number of molecules."""
    sources: list[SourceSummary]


@dataclass(frozen=True, kw_only=True)
class Untested:
    """Labelled molecules that no error covers, for one reason."""

    n: int
    reason: str
    """Words that follow "3 molecules"."""
    names: list[str]
    """Of the first few."""


@dataclass(frozen=True, kw_only=True)
class FailureGroup:
    method: str
    cause: str
    n: int
    names: list[str]
    """Of the first few."""


@dataclass(frozen=True, kw_only=True)
class DensitySlice:
    """A plane through one molecule's density. It is on the page, but not in the JSON."""

    molecule: str
    source: str
    image: str
    """SVG, as a data URL."""
    spacing: float
    """Å."""
    planes: dict[str, NDArray[np.float32]]
    """By kind of density: (x, y), electrons/Å³."""
