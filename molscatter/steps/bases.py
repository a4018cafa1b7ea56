"""The base of a Δ-model, as a store holds it."""

from collections.abc import Iterable
from dataclasses import replace

from numpy.typing import ArrayLike

from molscatter.chem.methods import find_method, is_method_name, method_from
from molscatter.chem.methods.contract import LabelMethod
from molscatter.errors import MolscatterError
from molscatter.models.bases import Base, ImportedBase, MethodBase, base_column
from molscatter.models.densities.sources import DensitySource
from molscatter.molecules.property_name import PropertyName
from molscatter.steps.label import label
from molscatter.storage.records import Property
from molscatter.storage.store import Store


def resolve_target(store: Store, target: str, *, deltas: Iterable[str | None]) -> Property:
    """A column that several sources have means that of the only one that is no base."""
    base_sources = {_source_named(store, delta) for delta in deltas if delta}
    rivals = [known for known in store.properties() if known.column == target]
    others = [known for known in rivals if known.sources[0] not in base_sources]
    return others[0] if len(rivals) > 1 and len(others) == 1 else store.resolve(target)


def _source_named(store: Store, delta: str) -> str:
    code = store.source_of(find_method(delta)) if is_method_name(delta) else None
    for source in store.sources():
        if source.code == code:
            return source.name
    return PropertyName.parse(delta).source or delta


def label_base(store: Store, target: Property, delta: str, ids: ArrayLike, *, forces: bool) -> None:
    """Compute what the molecules lack of `delta`, if it names a method that takes milliseconds."""
    if is_method_name(delta):
        method = find_method(delta)
        if method.in_process:
            _column(method, target)  # refused before any label is stored
            label(store, method, ids=ids, forces=forces and method.has_forces)


def resolve_base(store: Store, target: Property, delta: str) -> Property:
    """`delta` is a property, a label method, or a source that has the target's column."""
    name = delta
    if delta in {source.name for source in store.sources()}:
        method = method_of(store, delta)
        name = str(PropertyName(_column(method, target) if method else target.column, delta))
    elif is_method_name(delta) and all(known.name != delta for known in store.properties()):
        method = find_method(delta)
        name = store.label_name(method, _column(method, target))
    base = store.resolve(name)
    if set(base.codes) & set(target.codes):
        raise MolscatterError(f"{base.name} is the target itself; --delta names a cheaper value")
    if base.unit and target.unit and base.unit != target.unit:
        raise MolscatterError(f"{base.name} is in {base.unit}, and {target.name} in {target.unit}")
    return base


def _column(method: LabelMethod, target: Property) -> str:
    return base_column(method, target.column, is_energy=target.is_energy)


def open_base(store: Store, base: Property, target: Property) -> Base:
    """How a saved model will get the base's value for a new molecule."""
    method = method_of(store, base.sources[0]) if len(base.sources) == 1 else None
    if method:
        free_atoms = store.atom_references(method)
        return MethodBase(base.qualified, column=base.column, method=method, free_atoms=free_atoms)
    column = base.column if base.column != target.column else ""
    return ImportedBase(base.qualified, column=column, unit=base.unit)


def sharing_calculation(base: Base | None, densities: DensitySource | None) -> Base | None:
    """One calculation gives both the base and the density, where they are by one method."""
    method = densities and densities.method
    if isinstance(base, MethodBase) and method and method.key == base.method.key:
        return replace(base, with_density=True)
    return base


def method_of(store: Store, source: str) -> LabelMethod | None:
    """None for a source that molscatter cannot compute again."""
    found = store.source(source)
    return method_from(found.settings) if found.is_computed else None
