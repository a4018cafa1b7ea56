"""The base of a Δ-model: a cheaper value, which the regressor learns to correct."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Container, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from molscatter.chem.methods import require_method
from molscatter.chem.methods.computing import References, compute_labels
from molscatter.chem.methods.contract import Computed, LabelMethod
from molscatter.errors import MolscatterError
from molscatter.features.presets import descriptor_from
from molscatter.models.arrays import Floats, State, least_squares
from molscatter.models.composition import Composition
from molscatter.models.potential.kind import potential_of
from molscatter.models.predictor import Predictor
from molscatter.molecules.molecule import Molecule
from molscatter.molecules.quantity import ENERGY_UNIT


@dataclass(frozen=True)
class Base(ABC):
    """Where a molecule's base value comes from.

    Attributes:
        name: The property, as `column@source`.
    """

    kind: ClassVar[str]
    """What model files call the class."""
    share = 1.0
    """What its value is multiplied by in a prediction."""

    name: str

    @property
    def has_forces(self) -> bool:
        return False

    @property
    def is_cheap(self) -> bool:
        """Whether `attach` takes milliseconds at most."""
        return True

    @abstractmethod
    def attach(
        self, molecules: Sequence[Molecule], *, forces: bool = False
    ) -> list[Molecule | MolscatterError]:
        """Each molecule with its value, and forces if asked, under `name`; or why it has none."""

    def check_units(self, molecule: Molecule, declared: Container[str]) -> None:
        """Refuse a value from a file, unless its column is among those with a `declared` unit."""
        return

    def fitted(self, columns: Floats, values: Floats) -> Self:
        """With what `doubt` needs of the training set's composition columns and base values."""
        return self

    def doubt(self, columns: Floats, value: float) -> str:
        """Why a molecule's base value is unlike the training set's, or ""."""
        return ""

    def header(self) -> dict[str, Any]:
        """Its entry in a model file."""
        return {"kind": self.kind} | asdict(self)

    def arrays(self) -> State:
        """Its arrays in a model file."""
        return {}

    @classmethod
    def restore(cls, fields: Mapping[str, Any], arrays: State) -> Self:
        """The inverse of `header`, less the kind, and `arrays`."""
        return cls(**fields)


@dataclass(frozen=True)
class ImportedBase(Base):
    """A property that each molecule brings along.

    Attributes:
        column: A plain name that it may also go by; never one that the target has too.
        unit: That of the training values.
        weights: Their fit to the composition. A model of format 1 has none.
        largest_misfit: Of that fit.
    """

    kind = "imported"

    column: str = ""
    unit: str = ""
    weights: Sequence[float] = ()
    largest_misfit: float = 0.0

    def attach(
        self, molecules: Sequence[Molecule], *, forces: bool = False
    ) -> list[Molecule | MolscatterError]:
        return [self._attach(molecule) for molecule in molecules]

    def check_units(self, molecule: Molecule, declared: Container[str]) -> None:
        name = self._name_in(molecule)
        if name and self.unit == ENERGY_UNIT and name not in declared:
            raise MolscatterError(
                f"the unit of {name} is unknown; declare it with --energy-unit, as for `add`"
            )

    def fitted(self, columns: Floats, values: Floats) -> Self:
        weights = least_squares(columns, values)
        misfit = float(np.abs(columns @ weights - values).max())
        return replace(self, weights=weights.tolist(), largest_misfit=misfit)

    def doubt(self, columns: Floats, value: float) -> str:
        if not self.weights:
            return ""
        expected = float(columns @ self.weights)
        # The nearest other unit, kJ/mol, is a factor of four away.
        if abs(value - expected) <= max(3 * self.largest_misfit, abs(expected) / 2):
            return ""
        usual = f"{expected:.6g} {self.unit}".rstrip()
        return (
            f"its {self.column or self.name} is {value:.6g}, where the training set suggests "
            f"{usual}; it may be in another unit"
        )

    def _attach(self, molecule: Molecule) -> Molecule | MolscatterError:
        name = self._name_in(molecule)
        if not name:
            return MolscatterError(
                f"the model needs its value of {self.column or self.name}, which it does not bring"
            )
        return replace(molecule, properties={self.name: molecule.properties[name]})

    def _name_in(self, molecule: Molecule) -> str:
        return next((name for name in (self.name, self.column) if name in molecule.properties), "")


@dataclass(frozen=True)
class MethodBase(Base):
    """A value that a label method computes for each prediction.

    Attributes:
        column: Which of the method's values.
        method: Such as GFN2-xTB.
        free_atoms: The method's, by symbol.
        with_density: Whether the same calculation also gives the density for the features.
    """

    kind = "method"

    column: str
    method: LabelMethod
    free_atoms: References
    with_density: bool = False

    @property
    def has_forces(self) -> bool:
        quantity = self.method.quantities.get(self.column)
        return self.method.has_forces and quantity is not None and quantity.is_energy

    @property
    def is_cheap(self) -> bool:
        return self.method.in_process

    def attach(
        self, molecules: Sequence[Molecule], *, forces: bool = False
    ) -> list[Molecule | MolscatterError]:
        labels = compute_labels(
            self.method,
            molecules,
            free_atoms=self.free_atoms,
            forces=forces,
            density=self.with_density,
        )
        return [self._attach(*pair) for pair in zip(molecules, labels, strict=True)]

    def header(self) -> dict[str, Any]:
        return super().header() | {"method": self.method.describe()}

    @classmethod
    def restore(cls, fields: Mapping[str, Any], arrays: State) -> Self:
        return cls(**{**fields, "method": require_method(fields["method"])})

    def _attach(
        self, molecule: Molecule, label: Computed | MolscatterError
    ) -> Molecule | MolscatterError:
        if isinstance(label, MolscatterError):
            return label
        return replace(
            molecule,
            properties={self.name: label.values[self.column]},
            forces={} if label.forces is None else {self.name: label.forces},
            density=label.density or molecule.density,
        )


@dataclass(frozen=True, eq=False)
class ModelBase(Base):
    """The energy by another model's potential, of which the file keeps a whole copy.

    Attributes:
        share: Below 1, a model of many minima takes on less of the potential's noise.
    """

    kind = "model"

    predictor: Predictor
    composition: Composition
    share: float = 1.0

    @property
    def has_forces(self) -> bool:
        return True

    @property
    def digest(self) -> str:
        """It changes with any weight."""
        content = b"".join(array.tobytes() for array in self.arrays().values())
        return hashlib.blake2b(content, digest_size=8).hexdigest()

    def surface(self, molecules: Sequence[Molecule]) -> tuple[Floats, list[Floats]]:
        """As `Model.surface`."""
        energies, forces = self.predictor.function.with_forces(molecules)
        return energies + self._baseline(molecules), forces

    def attach(
        self, molecules: Sequence[Molecule], *, forces: bool = False
    ) -> list[Molecule | MolscatterError]:
        if not forces:
            return [*self._attached(molecules, self.predictor.function.of_molecules(molecules))]
        return [
            replace(molecule, properties={self.name: float(value)}, forces={self.name: own})
            for molecule, value, own in zip(molecules, *self.surface(molecules), strict=True)
        ]

    def attach_with_invariants(
        self, molecules: Sequence[Molecule]
    ) -> tuple[list[Molecule], NDArray[np.floating]]:
        """`attach`, and the invariants of all the atoms from the same pass."""
        found = potential_of(self).with_invariants(molecules)
        return self._attached(molecules, found.values), found.invariants

    def header(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "name": self.name,
            "share": self.share,
            "features": self.predictor.descriptor.describe(),
            **self.predictor.header(),
            "composition": vars(self.composition),
        }

    def arrays(self) -> State:
        return self.predictor.arrays()

    @classmethod
    def restore(cls, fields: Mapping[str, Any], arrays: State) -> Self:
        predictor = Predictor.restore(fields, arrays, descriptor_from(fields["features"]))
        return cls(
            fields["name"], predictor, Composition.restore(fields["composition"]), fields["share"]
        )

    def unweighted_part(self, molecules: Sequence[Molecule]) -> Floats:
        """What `share` takes from the attached values, up to a constant for each composition."""
        values = np.array([molecule.properties[self.name] for molecule in molecules])
        return (1 - self.share) * (values - self._baseline(molecules))

    def _attached(self, molecules: Sequence[Molecule], learned: Floats) -> list[Molecule]:
        pairs = zip(molecules, (learned + self._baseline(molecules)).tolist(), strict=True)
        return [replace(molecule, properties={self.name: value}) for molecule, value in pairs]

    def _baseline(self, molecules: Sequence[Molecule]) -> Floats:
        return self.composition.columns(molecules) @ self.predictor.baseline_weights


BASES: dict[str, type[Base]] = {base.kind: base for base in (ImportedBase, MethodBase, ModelBase)}


def base_column(method: LabelMethod, column: str, *, is_energy: bool) -> str:
    """Which of a method's values suits a target's column as its base."""
    if column not in method.quantities and is_energy:
        # Any energy will do, since the model's baseline takes up what each element adds.
        column = next(name for name, quantity in method.quantities.items() if quantity.is_energy)
    if column not in method.quantities:
        raise MolscatterError(
            f"{method} gives no {column}, and {column} is not known to be an energy; "
            "declare its unit if it is one"
        )
    return column
