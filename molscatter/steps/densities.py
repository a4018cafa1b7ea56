"""Where in a store each source of densities comes from.

A descriptor's `density_source` says which kind it scatters, and its `density_origin` which of the
store's methods or runs gave them.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from molscatter.chem.dft import Method
from molscatter.density import DENSITY
from molscatter.errors import MolscatterError
from molscatter.features.descriptor import Descriptor
from molscatter.models.arrays import Rows
from molscatter.models.densities.sources import (
    DensitySource,
    LearnedDensities,
    PromolecularDensities,
    ScfDensities,
)
from molscatter.models.file import load_model
from molscatter.molecules.molecule import Molecule, naming
from molscatter.molecules.property_name import PropertyName
from molscatter.output.progress import say
from molscatter.steps.bases import method_of
from molscatter.steps.label import atom_references
from molscatter.storage.densities import density_source, read_densities
from molscatter.storage.records import Run
from molscatter.storage.store import Store


@dataclass(frozen=True)
class StoredDensities(ABC):
    store: Store
    origin: str

    @staticmethod
    @abstractmethod
    def choose_origin(store: Store, preferred: Sequence[str], elements: Sequence[int]) -> str:
        """Of densities for those elements; if possible, from one of the `preferred` sources."""

    @abstractmethod
    def source(self) -> DensitySource:
        """What a saved model needs to get them for new molecules."""

    def attach(self, molecules: list[Molecule]) -> list[Molecule]:
        """The store's molecules with their densities."""
        source = self.source()
        for molecule in molecules:
            with naming(molecule):
                source.check(molecule)
        return [result for result in source.attach(molecules) if isinstance(result, Molecule)]

    def fair_tests(self, ids: np.ndarray, groups: np.ndarray, tests: list[Rows]) -> list[Rows]:
        """The test sets, less any molecules whose labels went into the densities."""
        return tests


class _Promolecular(StoredDensities):
    @staticmethod
    def choose_origin(store: Store, preferred: Sequence[str], elements: Sequence[int]) -> str:
        methods = (method_of(store, name) for name in preferred)
        method = next((each for each in methods if each and each.has_density), Method())
        atom_references(store, method, elements)
        return store.sources()[store.source_of(method)].name

    def source(self) -> DensitySource:
        method = method_of(self.store, self.origin)
        return PromolecularDensities(self.store.atom_references(method or Method()))


class _Scf(StoredDensities):
    @staticmethod
    def choose_origin(store: Store, preferred: Sequence[str], elements: Sequence[int]) -> str:
        # Another method's density would cost a second calculation for each prediction.
        def can_have_densities(name: str) -> bool:
            method = method_of(store, name)
            return bool(store.source(name).densities or (method and method.has_density))

        named = next(filter(can_have_densities, preferred), None)
        return store.sources()[density_source(store, named)].name

    def source(self) -> DensitySource:
        method = method_of(self.store, self.origin)
        return ScfDensities(self.store.atom_references(method) if method else {}, method)

    def attach(self, molecules: list[Molecule]) -> list[Molecule]:
        code = density_source(self.store, self.origin)
        densities = read_densities(self.store, code, [molecule.id for molecule in molecules])
        return [replace(m, density=d) for m, d in zip(molecules, densities, strict=True)]


class _Learned(StoredDensities):
    @staticmethod
    def choose_origin(store: Store, preferred: Sequence[str], elements: Sequence[int]) -> str:
        current = store.current_runs().values()
        operators = [run for run in store.runs() if run in current and is_density(run.target)]
        if not operators:
            raise MolscatterError(
                f"the preset 'learned' needs an operator: run `molscatter train --target {DENSITY}`"
            )
        by_source = {PropertyName.parse(run.target).source: run for run in operators}
        return next((by_source[s] for s in preferred if s in by_source), operators[-1]).key

    def source(self) -> DensitySource:
        return LearnedDensities(load_model(self._run().model_path))

    def fair_tests(self, ids: np.ndarray, groups: np.ndarray, tests: list[Rows]) -> list[Rows]:
        seen = np.isin(groups, groups[np.isin(ids, self._run().arrays["ids"])])
        seen_graphs = self.store.including_removed().column("graph", self._run().arrays["ids"])
        seen |= np.isin(groups, seen_graphs)
        fair = [test[~seen[test]] for test in tests if not seen[test].all()]
        if tests and not fair:
            raise MolscatterError(
                "the operator was trained on all the test molecules, which would flatter the "
                "errors; label more molecules, or use --folds 0"
            )
        dropped = sum(map(len, tests)) - sum(map(len, fair))
        if dropped:
            say(f"not tested: {dropped} molecules that the operator was trained on")
        return fair

    def _run(self) -> Run:
        run = self.store.run(self.origin)
        if run is None:
            raise MolscatterError(
                f"the operator's run is gone; run `molscatter train --target {DENSITY}`"
            )
        return run


_BY_KIND: dict[str, type[StoredDensities]] = {
    PromolecularDensities.kind: _Promolecular,
    ScfDensities.kind: _Scf,
    LearnedDensities.kind: _Learned,
}


def is_density(target: str) -> bool:
    return PropertyName.parse(target).column == DENSITY


def with_origin(
    store: Store, descriptor: Descriptor, elements: Sequence[int], preferred: Sequence[str] = ()
) -> Descriptor:
    """The descriptor, with the origin of its densities chosen if it scatters any."""
    if not descriptor.density_source:
        return descriptor
    kind = _BY_KIND[descriptor.density_source]
    return descriptor.with_origin(kind.choose_origin(store, preferred, elements))


def stored_densities(store: Store, descriptor: Descriptor) -> StoredDensities | None:
    """None if the descriptor scatters no densities."""
    if not descriptor.density_source:
        return None
    return _BY_KIND[descriptor.density_source](store, descriptor.density_origin)


def with_densities(
    store: Store, descriptor: Descriptor, molecules: list[Molecule]
) -> list[Molecule]:
    """The store's molecules, with the densities that the descriptor scatters, if any."""
    densities = stored_densities(store, descriptor)
    return densities.attach(molecules) if densities else molecules
