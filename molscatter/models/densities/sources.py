"""How a model gets the electron density that its features scatter."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from molscatter.chem.methods import require_method
from molscatter.chem.methods.computing import References, compute_labels, free_densities
from molscatter.chem.methods.contract import LabelMethod
from molscatter.density import superpose
from molscatter.errors import MolscatterError
from molscatter.models.arrays import State
from molscatter.models.densities.model import DensityModel
from molscatter.molecules.molecule import Molecule


class DensitySource(ABC):
    kind: ClassVar[str]
    """What `Descriptor.density_source` and model files call it."""
    operator: DensityModel | None = None
    """The model of densities inside it, if there is one."""
    method: LabelMethod | None = None
    """The method that it runs, if it runs one."""

    @abstractmethod
    def attach(self, molecules: Sequence[Molecule]) -> list[Molecule | MolscatterError]:
        """Each molecule with its density, or why it has none."""

    @abstractmethod
    def header(self) -> dict[str, Any]:
        """Its entry in a model file, less the kind."""

    @classmethod
    @abstractmethod
    def restore(cls, header: Mapping[str, Any], arrays: State) -> Self:
        """The inverse of `header` and `arrays`."""

    def arrays(self) -> State:
        """Its arrays in a model file."""
        return {}

    def check(self, molecule: Molecule) -> None:
        """Refuse, before any work, a molecule that can get no density."""
        return


@dataclass(frozen=True)
class PromolecularDensities(DensitySource):
    """A method's free atoms, superposed."""

    kind = "promolecular"

    free_atoms: References

    def attach(self, molecules: Sequence[Molecule]) -> list[Molecule | MolscatterError]:
        atoms = free_densities(self.free_atoms)
        return [
            replace(m, density=superpose(m.numbers, m.positions, atoms).promolecule(m.charge))
            for m in molecules
        ]

    def header(self) -> dict[str, Any]:
        return {"free_atoms": self.free_atoms}

    @classmethod
    def restore(cls, header: Mapping[str, Any], arrays: State) -> Self:
        return cls(header["free_atoms"])


@dataclass(frozen=True)
class LearnedDensities(DensitySource):
    """What the density operator predicts."""

    kind = "learned"

    operator: DensityModel

    def attach(self, molecules: Sequence[Molecule]) -> list[Molecule | MolscatterError]:
        pairs = zip(molecules, self.operator.predict(molecules), strict=True)
        return [replace(molecule, density=density) for molecule, density in pairs]

    def check(self, molecule: Molecule) -> None:
        self.operator.check(molecule)

    def header(self) -> dict[str, Any]:
        return {"operator": self.operator.header()}

    def arrays(self) -> State:
        return self.operator.arrays()

    @classmethod
    def restore(cls, header: Mapping[str, Any], arrays: State) -> Self:
        return cls(DensityModel.restore(header["operator"], arrays))


@dataclass(frozen=True)
class ScfDensities(DensitySource):
    """The density that a molecule brings, or else that of an SCF.

    A model of densities from cube files has no `method`, and needs them brought.
    """

    kind = "scf"

    free_atoms: References
    method: LabelMethod | None = None

    def attach(self, molecules: Sequence[Molecule]) -> list[Molecule | MolscatterError]:
        computed = iter(self._compute([molecule for molecule in molecules if not molecule.density]))
        return [molecule if molecule.density else next(computed) for molecule in molecules]

    def header(self) -> dict[str, Any]:
        return {"free_atoms": self.free_atoms, "method": self.method and self.method.describe()}

    @classmethod
    def restore(cls, header: Mapping[str, Any], arrays: State) -> Self:
        method = require_method(header["method"]) if header["method"] else None
        return cls(header["free_atoms"], method)

    def _compute(self, molecules: list[Molecule]) -> list[Molecule | MolscatterError]:
        if not self.method or not molecules:
            error = MolscatterError("the model needs its electron density, which it does not bring")
            return [error for _ in molecules]
        labels = compute_labels(self.method, molecules, free_atoms=self.free_atoms, density=True)
        return [
            label if isinstance(label, MolscatterError) else replace(m, density=label.density)
            for m, label in zip(molecules, labels, strict=True)
        ]


DENSITY_SOURCES: dict[str, type[DensitySource]] = {
    source.kind: source for source in (PromolecularDensities, LearnedDensities, ScfDensities)
}
