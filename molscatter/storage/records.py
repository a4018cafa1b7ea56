"""What goes into the store and comes out of it, besides molecules."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from molscatter.density import Density
from molscatter.settings import Settings
from molscatter.storage.engine.segment import Arrays, DamageError, Segment
from molscatter.storage.engine.snapshot import Ids
from molscatter.storage.engine.state import Change, Versions

__all__ = [
    "Added",
    "Arrays",
    "Change",
    "ChangedRecord",
    "Conflict",
    "DamageError",
    "Failure",
    "FeatureSet",
    "ForceColumn",
    "Ids",
    "Label",
    "Property",
    "Provenance",
    "Removed",
    "Run",
    "Source",
    "Versions",
    "versions_of",
]

MODEL_FILE = "model"


def versions_of(*packages: str) -> dict[str, str]:
    """The installed versions of molscatter and of those packages."""
    return {package: version(package) for package in ("molscatter", *packages)}


@dataclass(frozen=True)
class Provenance:
    """How labels or features are computed."""

    name: str
    """What users call it: `pbe0/def2-svp`, or a preset's name."""
    settings: Settings
    versions: Mapping[str, str] = field(default_factory=versions_of)


@dataclass(frozen=True)
class Label:
    """What a label method computed for the molecule with that id."""

    id: int
    values: Mapping[str, float]
    """By property, such as `atomization_energy`. NaN stands for no value."""
    forces: NDArray[np.float64] | None = None
    """(atoms, 3), kcal/mol/Å."""
    density: Density | None = None


@dataclass(frozen=True)
class Failure:
    """Why a label method gave nothing for the molecule with that id."""

    id: int
    cause: str
    log: str = ""
    method: str = ""
    """The method's name. The store fills it in."""
    wanted: tuple[str, ...] = ()
    """What the job was asked for beyond the energy: `forces`, `density` or both."""


@dataclass(frozen=True)
class Conflict:
    """A value that differs from the one stored under the same name for the same molecule."""

    molecule: str
    """Its name."""
    column: str
    source: str
    """Of the stored value."""
    stored: float
    offered: float


@dataclass
class Added:
    """What one `Store.add` did."""

    molecules: int = 0
    """New ones."""
    known: int = 0
    """Those that were stored already, or repeated."""
    values: int = 0
    replaced: int = 0
    """Stored values that gave way to different ones, with `replace`."""
    removed: int = 0
    """Molecules and values that were left out, because the user had removed them."""
    source: str = ""
    conflicts: list[Conflict] = field(default_factory=list)
    """With the same source. The offered values were refused."""
    disagreements: list[Conflict] = field(default_factory=list)
    """With another source. Both values are kept."""


@dataclass(frozen=True)
class Removed:
    """What one removal did."""

    change: Change
    molecules: int
    values: int
    """A molecule's forces, or its density, count as one."""


@dataclass(frozen=True)
class ChangedRecord:
    """One molecule or value that a `Change` concerns."""

    id: int
    name: str
    """The molecule's."""
    what: str
    """`molecule`, or a property's spelling."""
    old: float | None = None
    """The value that was removed or replaced, where it is one number."""
    new: float | None = None
    """The number that replaced it."""


@dataclass(frozen=True)
class Property:
    """A column of one source, or of several that the user asked to merge."""

    name: str
    """The shortest spelling that finds it now."""
    qualified: str
    """`column@source`, which still finds it when other sources arrive."""
    column: str
    unit: str
    """Empty where unknown."""
    sources: tuple[str, ...]
    codes: tuple[int, ...]
    is_energy: bool = False
    """As in `Quantity`."""
    force_codes: tuple[int | None, ...] = ()
    """For each of `codes`, the `ForceColumn.code` of its forces, if it has any."""


@dataclass(frozen=True)
class ForceColumn:
    """One source's forces of one name."""

    column: str
    source: str
    code: int
    molecules: int


@dataclass(frozen=True)
class Source:
    """Where values came from: one label method, or files that were imported together."""

    name: str
    code: int
    """Its place in `Store.sources`."""
    is_computed: bool
    """By a label method; otherwise it was imported."""
    time: str
    """Of its first value: ISO 8601, UTC."""
    settings: dict[str, Any]
    """The label method's `describe()`. Empty if imported."""
    versions: tuple[Versions, ...]
    files: tuple[str, ...]
    counts: dict[str, int]
    """By column, the number of molecules that have a value."""
    forces: int
    """The number of molecules that have forces."""
    densities: int
    """The number of molecules that have a density."""


@dataclass(frozen=True)
class FeatureSet:
    """The stored features of one descriptor."""

    key: str
    name: str
    settings: dict[str, Any]
    versions: tuple[Versions, ...]
    molecules: int
    width: int


@dataclass(frozen=True)
class Run:
    """One training run. Its files are read, and checked, on first use."""

    key: str
    target: str
    time: str
    """ISO 8601, UTC."""
    segment: Segment = field(repr=False, compare=False)

    @property
    def record(self) -> dict[str, Any]:
        """Settings, versions, inputs and scores, as they were given."""
        return self.segment.attributes["record"]

    @cached_property
    def arrays(self) -> dict[str, NDArray[Any]]:
        return self.segment.read_all()

    @cached_property
    def model_path(self) -> Path:
        self.segment.read_file(MODEL_FILE)
        return self.unchecked_path

    @property
    def unchecked_path(self) -> Path:
        return self.segment.path / MODEL_FILE
